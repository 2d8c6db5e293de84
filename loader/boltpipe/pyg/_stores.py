"""PyG's stores of attributes: their edges, and a batch's share of the rest.

A store keeps its attributes in the dict `_mapping`. Going through its methods would cost more than sampling a
small batch does.
"""

import weakref
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import torch
from torch_geometric.loader.utils import index_select

from boltpipe import _checks
from boltpipe._features import TorchBasedFeature
from boltpipe._sampling.pickers import Int64s
from boltpipe._storage import as_tensor
from boltpipe._torch_pipes import clone

_STRUCTURE = ("num_nodes", "num_edges", "edge_index", "adj_t")


def shallow_copy(data: Any) -> Any:
    """`copy.copy(data)`, in a third of the time."""

    def adopt(store: Any) -> Any:
        twin = clone(store)
        vars(twin).update(_mapping=dict(store._mapping), _parent=parent)
        vars(twin).pop("_cached_attr", None)
        return twin

    batch = clone(data)
    own, parent = vars(batch), weakref.ref(batch)
    if "_store" in own:
        own["_store"] = adopt(own["_store"])
    else:
        own["_global_store"] = adopt(own["_global_store"])
        for name in ("_node_store_dict", "_edge_store_dict"):
            own[name] = {key: adopt(store) for key, store in own[name].items()}
    return batch


def edge_list(store: Any) -> torch.Tensor:
    """A store's edges as sources above targets, in the order of their ids."""
    if "adj" in store:
        raise ValueError("boltpipe.pyg does not support data.adj: give edge_index or adj_t")
    if "adj_t" not in store:
        return pairs_of("edge_index", store.get("edge_index", torch.empty(2, 0, dtype=torch.int64)))
    matrix = store["adj_t"]
    if not isinstance(matrix, torch.Tensor) or matrix.layout != torch.sparse_csr or "edge_index" in store:
        raise ValueError(
            "adj_t must be a CSR tensor of torch's, in place of edge_index: "
            "use ToSparseTensor(layout=torch.sparse_csr)"
        )
    return torch.stack(
        [matrix.col_indices().cpu(), torch.repeat_interleave(matrix.crow_indices().diff().cpu())]
    )


def pairs_of(label: str, given: Any) -> torch.Tensor:
    tensor = as_tensor(
        label, given.as_tensor() if hasattr(given, "as_tensor") else given
    ).cpu()  # an EdgeIndex
    if tensor.ndim != 2 or len(tensor) != 2:
        raise ValueError(f"{label} must have the shape (2, N), not {tuple(tensor.shape)}")
    return torch.from_numpy(_checks.id_array(label, tensor))


def put_edges(held: dict[str, Any], ends: Int64s, ids: Int64s, size: tuple[int, int]) -> None:
    """Put the sampled edges, which are sorted by target, in place of the graph's, and in their form."""
    if "adj_t" in held:
        values = held["adj_t"].values()
        indptr = np.append(0, np.bincount(ends[1], minlength=size[0]).cumsum())
        rows, columns, places = (torch.from_numpy(each).to(values.device) for each in (indptr, ends[0], ids))
        shape = (*size, *values.shape[1:])
        held["adj_t"] = torch.sparse_csr_tensor(rows, columns, values[places], shape, check_invariants=False)
    else:
        whole, edges = held.get("edge_index"), torch.from_numpy(ends)
        held["edge_index"] = edges if getattr(whole, "is_cpu", True) else edges.to(held["edge_index"].device)
    if "num_edges" in held:
        held["num_edges"] = len(ids)


class _Reader(NamedTuple):
    value: Any
    memory: Any
    of_nodes: bool
    read: Callable[[Int64s, bool], Any] | None


class Attributes:
    """Looks at a store for each batch, because scripts add and delete attributes after making a loader."""

    def __init__(self) -> None:
        self._readers: dict[str, _Reader] = {}

    def select(self, store: Any, nodes: Int64s, edges: Int64s, pinned: bool, into: dict[str, Any]) -> None:
        for key, reader in self._refresh(store).items():
            if reader.read is not None:
                into[key] = reader.read(nodes if reader.of_nodes else edges, pinned)

    def _refresh(self, store: Any) -> dict[str, _Reader]:
        readers, known = {}, self._readers
        for key, value in list(store._mapping.items()):
            if key not in _STRUCTURE:
                reader, memory = known.get(key), _memory(value)
                if reader is None or reader.value is not value or reader.memory != memory:
                    reader = _reader(store, key, value, memory)
                readers[key] = reader
        self._readers = readers
        return readers

    def __reduce__(self) -> tuple[Any, ...]:
        return Attributes, ()


def _memory(value: Any) -> Any:
    """Where a tensor lies, if our kernels can read it there."""
    plain = type(value) is torch.Tensor and value.layout is torch.strided and value.is_cpu
    if plain and not value.requires_grad and value.is_contiguous():
        return value.data_ptr(), value.shape
    return None


def _reader(store: Any, key: str, value: Any, memory: Any) -> _Reader:
    of_nodes = store.is_node_attr(key)
    if not of_nodes and not store.is_edge_attr(key):
        return _Reader(value, memory, False, None)
    if isinstance(value, list | tuple):
        return _Reader(value, memory, of_nodes, lambda ids, _: [value[each] for each in ids.tolist()])
    dim = store._parent().__cat_dim__(key, value, store)
    if memory is not None and dim % value.ndim == 0:
        return _Reader(value, memory, of_nodes, TorchBasedFeature(value)._gather)
    device = value.device if isinstance(value, torch.Tensor) else "cpu"
    return _Reader(
        value, memory, of_nodes, lambda ids, _: index_select(value, torch.from_numpy(ids).to(device), dim)
    )
