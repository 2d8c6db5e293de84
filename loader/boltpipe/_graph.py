"""The graph that neighbours are sampled from."""

from collections import OrderedDict
from collections.abc import Iterator, Mapping
from typing import Any, NoReturn

import numpy as np
import torch

from boltpipe import _checks
from boltpipe._storage import Stored, as_tensor
from boltpipe._types import Types, by_edge_type, one_type, read_types

# The edge attribute that, where present, names each edge in subgraphs and in edge features.
ORIGINAL_EDGE_ID = "_ORIGINAL_EDGE_ID"


class FusedCSCSamplingGraph:
    """A directed graph in compressed columns: `indices[indptr[v] : indptr[v + 1]]` have edges into `v`.

    With types, the nodes are numbered type after type, and each column's edges are sorted by type.
    """

    # What `_describe` needs: the offsets, `type_per_edge`, and the ids of the node and of the edge types.
    _typing: tuple[list[int], Stored, dict[str, int], dict[str, int]] | None = None
    _described: Types | None = None
    # Whether the user gave the edges as a list, and so gives their attributes in its order.
    # The first format of a saved graph does not say.
    _listed: bool | None = None
    # Whether that list was sorted by target, so that no edge's id needs looking up.
    _ids_are_places = False

    def __init__(
        self,
        csc_indptr: Any,
        indices: Any,
        *,
        edge_attributes: Mapping[str, Any] | None = None,
        node_type_offset: Any = None,
        type_per_edge: Any = None,
        node_type_to_id: Mapping[str, int] | None = None,
        edge_type_to_id: Mapping[str, int] | None = None,
    ) -> None:
        self._indptr = Stored(id_vector("csc_indptr", csc_indptr).long(), fixed=True)
        self._indices = Stored(id_vector("indices", indices).as_subclass(torch.Tensor), fixed=True)
        self._check_structure()
        typing = {
            "node_type_offset": node_type_offset,
            "type_per_edge": type_per_edge,
            "node_type_to_id": node_type_to_id,
            "edge_type_to_id": edge_type_to_id,
        }
        if len(missing := [name for name, value in typing.items() if value is None]) < len(typing):
            if missing:
                raise ValueError(f"a graph with types also needs {' and '.join(missing)}")
            self._set_types(*typing.values())
        self._listed = False
        self._attributes: dict[str, Stored] = {}
        for name, values in (edge_attributes or {}).items():
            self.add_edge_attribute(name, values)

    def _check_structure(self) -> None:
        indptr = self._indptr.array()
        if len(indptr) == 0:
            raise ValueError("csc_indptr is empty: it needs one more entry than there are nodes")
        _checks.integer("the number of nodes", self.total_num_nodes, 0, _checks.MAX_NODES)
        if indptr[0] != 0 or indptr[-1] != self.total_num_edges:
            raise ValueError(
                f"csc_indptr must run from 0 to the number of edges, {self.total_num_edges}, "
                f"but runs from {indptr[0]} to {indptr[-1]}"
            )
        falls = indptr[1:] < indptr[:-1]
        if falls.any():
            raise ValueError(f"csc_indptr must not decrease, but does after entry {falls.argmax()}")
        _checks.ids_below("indices", self._indices.array(), self.total_num_nodes)

    def _set_types(self, offsets: Any, type_per_edge: Any, node_ids: Any, edge_ids: Any) -> None:
        _checks.instance("node_type_to_id", node_ids, Mapping)
        edge_ids = by_edge_type("edge_type_to_id", edge_ids)
        kinds = _per_edge("type_per_edge", type_per_edge, self.total_num_edges)
        if kinds.ndim != 1 or (len(kinds) and (kinds.is_floating_point() or kinds.is_complex())):
            raise TypeError("type_per_edge must hold one integer for each edge")
        if len(kinds) and not 0 <= int(kinds.min()) <= int(kinds.max()) < len(edge_ids):
            raise IndexError(
                f"type_per_edge runs from {int(kinds.min())} to {int(kinds.max())}, "
                f"but there are {len(edge_ids)} edge types"
            )
        offsets = id_vector("node_type_offset", offsets).tolist()
        self._typing = offsets, Stored(kinds, fixed=True), dict(node_ids), edge_ids
        self._types()

    def _types(self) -> Types:
        if self._typing is None:
            # The view changes if the tensor moves to shared memory.
            if self._described is None or self._described.all_bounds is not self._indptr.array():
                self._described = one_type(self._indptr.array())
        elif self._described is None:
            offsets, kinds, node_ids, edge_ids = self._typing
            indptr, indices = self._indptr.array(), self._indices.array()
            self._described = read_types(
                indptr, indices, offsets, kinds.array().astype(np.int32), node_ids, edge_ids
            )
        return self._described

    def __getstate__(self) -> dict[str, Any]:
        # What is saved holds only what the user gave.
        return {name: value for name, value in vars(self).items() if name != "_described"}

    @property
    def csc_indptr(self) -> torch.Tensor:
        return self._indptr.tensor.detach()

    @property
    def indices(self) -> torch.Tensor:
        return self._indices.tensor.detach().as_subclass(self._kind_of_columns)

    @property
    def node_type_offset(self) -> torch.Tensor | None:
        return None if self._typing is None else torch.tensor(self._typing[0])

    @property
    def type_per_edge(self) -> torch.Tensor | None:
        return None if self._typing is None else self._typing[1].tensor.detach()

    @property
    def node_type_to_id(self) -> dict[str, int] | None:
        return None if self._typing is None else dict(self._typing[2])

    @property
    def edge_type_to_id(self) -> dict[str, int] | None:
        return None if self._typing is None else dict(self._typing[3])

    @property
    def total_num_nodes(self) -> int:
        return len(self._indptr.array()) - 1

    @property
    def total_num_edges(self) -> int:
        return len(self._indices.array())

    @property
    def num_nodes(self) -> Any:
        """A number, or a dict of them by node type."""
        if self._typing is None:
            return self.total_num_nodes
        types = self._types()
        return {name: types.count(number) for number, name in enumerate(types.nodes)}

    @property
    def num_edges(self) -> Any:
        """A number, or a dict of them by edge type."""
        if self._typing is None:
            return self.total_num_edges
        _, kinds, _, edge_ids = self._typing
        counts = torch.bincount(kinds.tensor.int(), minlength=len(edge_ids)).tolist()
        return {name: counts[number] for name, number in edge_ids.items()}

    @property
    def _is_reordered(self) -> bool:
        return bool(self._listed) and ORIGINAL_EDGE_ID in self._attributes and not self._ids_are_places

    @property
    def _kind_of_columns(self) -> type[torch.Tensor]:
        return _InColumnOrder if self._is_reordered else torch.Tensor

    @property
    def edge_attributes(self) -> Mapping[str, torch.Tensor]:
        """Each attribute, in the order of `indices`."""
        return _Attributes(self._attributes, self._kind_of_columns)

    def add_edge_attribute(self, name: str, values: Any) -> None:
        """Attach or replace one value per edge, in the order in which the edges were given.

        That is the order of the list for `from_edges`, and else that of `indices`. With types, `values` is a
        dict by edge type; a graph that was given as columns also takes one array for all edges.
        """
        label = f"edge attribute {name!r}"
        if self._listed is None and ORIGINAL_EDGE_ID in self._attributes:
            raise ValueError(
                f"this saved graph does not say in which order it takes {label}: make it anew with "
                "from_edges, or with fused_csc_sampling_graph(graph.csc_indptr, graph.indices, ...)"
            )
        listed = self._listed and ORIGINAL_EDGE_ID in self._attributes
        if listed and name == ORIGINAL_EDGE_ID:
            raise ValueError(
                "the id of an edge from from_edges is its place in the list, and cannot be replaced"
            )
        given = values.values() if isinstance(values, Mapping) else [values]
        if self._is_reordered and any(isinstance(each, _InColumnOrder) for each in given):
            raise ValueError(
                f"{label} must be in the order of the edge list, but comes from the graph's columns, "
                "which are in another: compute it from your own arrays, or write it over an attribute "
                "with graph.edge_attributes[name].copy_(values)"
            )
        places = self._attributes[ORIGINAL_EDGE_ID].tensor if listed else None
        if self._typing is not None and (listed or isinstance(values, Mapping)):
            tensor = self._join_types(label, by_edge_type(label, values), places)
        else:
            tensor = _per_edge(label, values, self.total_num_edges)
            tensor = tensor[places] if self._is_reordered else tensor
        if isinstance(tensor, _InColumnOrder):
            tensor = tensor.as_subclass(torch.Tensor)
        if name == ORIGINAL_EDGE_ID:
            self._attributes[name] = Stored(id_vector(label, tensor).long(), fixed=True)
        else:
            self._attributes[name] = Stored(tensor)

    def _join_types(self, label: str, values: dict[str, Any], places: torch.Tensor | None) -> torch.Tensor:
        types, counts = self._types(), self.num_edges
        for name in values:
            types.relation(name)
        if missing := [name for name, count in counts.items() if count and name not in values]:
            raise ValueError(f"{label} lacks the edge types {missing}")
        names = sorted(values, key=lambda name: types.relations[name].number)
        parts = [_per_edge(f"{label} of {name!r}", values[name], counts[name]) for name in names]
        parts = [part for part in parts if len(part)] or [torch.empty(0)]
        if len({part.shape[1:] for part in parts}) > 1:
            raise ValueError(f"{label} must have rows of one shape for all edge types")
        assert self.type_per_edge is not None
        kinds = self.type_per_edge.long()
        if places is None:
            return torch.cat(parts)[kinds.argsort(stable=True).argsort()]
        sizes = torch.bincount(kinds)
        return torch.cat(parts)[(sizes.cumsum(0) - sizes)[kinds] + places]

    def __repr__(self) -> str:
        return f"FusedCSCSamplingGraph(num_nodes={self.num_nodes}, num_edges={self.num_edges})"


class _InColumnOrder(torch.Tensor):
    """Marks `indices` or an attribute, and all that torch computes from it, as not in the list's order."""

    def __repr__(self, *, tensor_contents: Any = None) -> str:  # type: ignore[override]
        return repr(self.as_subclass(torch.Tensor))

    def __reduce_ex__(self, protocol: Any) -> Any:
        return self.as_subclass(torch.Tensor).__reduce_ex__(protocol)  # type: ignore[no-untyped-call]

    def __deepcopy__(self, memo: Any) -> torch.Tensor:
        return self.clone()


class _Attributes(Mapping[str, torch.Tensor]):
    def __init__(self, stored: dict[str, Stored], kind: type[torch.Tensor]) -> None:
        self._stored, self._kind = stored, kind

    def __getitem__(self, name: str) -> torch.Tensor:
        return self._stored[name].tensor.detach().as_subclass(self._kind)

    def __setitem__(self, name: str, values: Any) -> NoReturn:
        raise TypeError(
            f"edge_attributes cannot be assigned to: use graph.add_edge_attribute({name!r}, values), or "
            f"graph.edge_attributes[{name!r}].copy_(values) for values in the order of graph.indices"
        )

    def __iter__(self) -> Iterator[str]:
        return iter(self._stored)

    def __len__(self) -> int:
        return len(self._stored)

    def __repr__(self) -> str:
        return repr(dict(self))

    def __reduce__(self) -> tuple[Any, ...]:
        # As a kind of dict that `torch.load` accepts by default.
        return OrderedDict, (), None, None, iter(self.items())


def fused_csc_sampling_graph(
    csc_indptr: Any,
    indices: Any,
    *,
    edge_attributes: Mapping[str, Any] | None = None,
    node_type_offset: Any = None,
    type_per_edge: Any = None,
    node_type_to_id: Mapping[str, int] | None = None,
    edge_type_to_id: Mapping[str, int] | None = None,
) -> FusedCSCSamplingGraph:
    """Check a graph in compressed columns and wrap it. `indices` is not copied."""
    return FusedCSCSamplingGraph(
        csc_indptr,
        indices,
        edge_attributes=edge_attributes,
        node_type_offset=node_type_offset,
        type_per_edge=type_per_edge,
        node_type_to_id=node_type_to_id,
        edge_type_to_id=edge_type_to_id,
    )


def id_vector(name: str, data: Any) -> torch.Tensor:
    tensor = as_tensor(name, data).cpu().contiguous()
    if tensor.numel() == 0 and tensor.is_floating_point():  # as `torch.tensor([])` is
        tensor = tensor.long()
    _checks.id_array(name, tensor)
    if tensor.ndim != 1:
        raise ValueError(f"{name} must have one dimension, not the shape {tuple(tensor.shape)}")
    return tensor


def _per_edge(name: str, values: Any, num_edges: int) -> torch.Tensor:
    tensor = as_tensor(name, values).detach().cpu()
    if len(tensor) != num_edges:
        raise ValueError(f"{name} has {len(tensor)} values, but the graph has {num_edges} edges")
    return tensor
