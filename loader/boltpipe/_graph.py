"""The graph that neighbours are sampled from."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch

from boltpipe import _checks
from boltpipe._kernels.transpose import order_by_target
from boltpipe._storage import Stored, as_tensor

# The edge attribute that, where present, names each edge in subgraphs and in edge features.
ORIGINAL_EDGE_ID = "_ORIGINAL_EDGE_ID"


class FusedCSCSamplingGraph:
    """A directed graph in compressed columns: `indices[indptr[v] : indptr[v + 1]]` have edges into `v`."""

    def __init__(
        self, csc_indptr: Any, indices: Any, *, edge_attributes: Mapping[str, Any] | None = None
    ) -> None:
        self._indptr = Stored(_id_vector("csc_indptr", csc_indptr).long())
        self._indices = Stored(_id_vector("indices", indices))
        self._check_structure()
        self._attributes: dict[str, Stored] = {}
        for name, values in (edge_attributes or {}).items():
            self.add_edge_attribute(name, values)

    def _check_structure(self) -> None:
        indptr = self._indptr.array()
        if len(indptr) == 0:
            raise ValueError("csc_indptr is empty: it needs one more entry than there are nodes")
        _checks.integer("the number of nodes", self.num_nodes, 0, _checks.MAX_NODES)
        if indptr[0] != 0 or indptr[-1] != self.num_edges:
            raise ValueError(
                f"csc_indptr must run from 0 to the number of edges, {self.num_edges}, "
                f"but runs from {indptr[0]} to {indptr[-1]}"
            )
        falls = indptr[1:] < indptr[:-1]
        if falls.any():
            raise ValueError(f"csc_indptr must not decrease, but does after entry {falls.argmax()}")
        _checks.ids_below("indices", self._indices.array(), self.num_nodes)

    @property
    def csc_indptr(self) -> torch.Tensor:
        return self._indptr.tensor.detach()

    @property
    def indices(self) -> torch.Tensor:
        return self._indices.tensor.detach()

    @property
    def num_nodes(self) -> int:
        return len(self._indptr.array()) - 1

    @property
    def num_edges(self) -> int:
        return len(self._indices.array())

    total_num_nodes = num_nodes
    total_num_edges = num_edges

    @property
    def edge_attributes(self) -> dict[str, torch.Tensor]:
        """Each attribute, in the order of `indices`."""
        return {name: stored.tensor.detach() for name, stored in self._attributes.items()}

    def add_edge_attribute(self, name: str, values: Any) -> None:
        """Attach one value per edge, in the order of `indices`."""
        label = f"edge attribute {name!r}"
        if name == ORIGINAL_EDGE_ID:
            values = _id_vector(label, values).long()
        self._attributes[name] = Stored(_per_edge(label, values, self.num_edges))

    def __repr__(self) -> str:
        return f"FusedCSCSamplingGraph(num_nodes={self.num_nodes}, num_edges={self.num_edges})"


def fused_csc_sampling_graph(
    csc_indptr: Any, indices: Any, *, edge_attributes: Mapping[str, Any] | None = None
) -> FusedCSCSamplingGraph:
    """Check a graph in compressed columns and wrap it. `indices` is not copied."""
    return FusedCSCSamplingGraph(csc_indptr, indices, edge_attributes=edge_attributes)


def from_edges(
    src: Any, dst: Any, num_nodes: int | None = None, *, edge_attributes: Mapping[str, Any] | None = None
) -> FusedCSCSamplingGraph:
    """Build a graph with an edge from each `src[i]` to `dst[i]`, whose id is `i`.

    Give `num_nodes` if the highest nodes may have no edges. Attributes are in the order of the list.
    """
    sources, targets = _id_vector("src", src), _id_vector("dst", dst)
    if len(sources) != len(targets):
        raise ValueError(f"src has {len(sources)} entries, but dst has {len(targets)}")
    if num_nodes is None:
        num_nodes = max(int(sources.max()), int(targets.max()), 0) + 1 if len(sources) else 0
    num_nodes = _checks.integer("the number of nodes", num_nodes, 0, _checks.MAX_NODES)
    _checks.ids_below("src", sources.numpy(), num_nodes)
    _checks.ids_below("dst", targets.numpy(), num_nodes)

    indptr, order = np.zeros(num_nodes + 2, np.int64), np.empty(len(targets), np.int64)
    order_by_target(targets.numpy(), indptr, order)
    attributes = {ORIGINAL_EDGE_ID: torch.from_numpy(order)}
    for name, values in (edge_attributes or {}).items():
        attributes[name] = _per_edge(f"edge attribute {name!r}", values, len(order))[torch.from_numpy(order)]
    return FusedCSCSamplingGraph(indptr[:-1], sources.numpy()[order], edge_attributes=attributes)


def _id_vector(name: str, data: Any) -> torch.Tensor:
    tensor = as_tensor(name, data).cpu().contiguous()
    _checks.id_array(name, tensor)
    if tensor.ndim != 1:
        raise ValueError(f"{name} must have one dimension, not the shape {tuple(tensor.shape)}")
    return tensor


def _per_edge(name: str, values: Any, num_edges: int) -> torch.Tensor:
    tensor = as_tensor(name, values).cpu()
    if len(tensor) != num_edges:
        raise ValueError(f"{name} has {len(tensor)} values, but the graph has {num_edges} edges")
    return tensor
