"""What a pipe yields."""

import copy
import dataclasses
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeAlias

import torch

from boltpipe._kernels.draws import derive

# One value for a graph without types, and else a dict of them by node or edge type.
ByType: TypeAlias = Any


@dataclass(eq=False)
class CSCFormatBase:
    """Edges by target: `indices[indptr[i] : indptr[i + 1]]` are the rows with an edge into column `i`."""

    indptr: torch.Tensor
    indices: torch.Tensor


class PyGLayerData(NamedTuple):
    """The arguments of a PyG layer on a bipartite graph."""

    x: tuple[ByType, ByType]
    edge_index: ByType
    size: ByType


@dataclass(eq=False)
class SampledSubgraph:
    """One layer. Messages flow from its rows to its columns, and the rows begin with the columns."""

    sampled_csc: ByType
    original_column_node_ids: ByType
    original_row_node_ids: ByType
    original_edge_ids: ByType

    def to_pyg(self, x: ByType, *, layout: torch.layout = torch.strided) -> PyGLayerData:
        """Pair this layer with `x`, which has a row for each of the layer's rows.

        With `layout=torch.sparse_csr`, the edges come as the matrix that PyG calls `adj_t`.
        """
        if layout not in (torch.strided, torch.sparse_csr):
            raise ValueError(f"layout must be torch.strided or torch.sparse_csr, not {layout!r}")
        rows, columns = self.original_row_node_ids, self.original_column_node_ids
        if isinstance(x, Mapping) != isinstance(rows, dict):
            raise TypeError("x must be a dict by node type if the layer has types, and else a tensor")
        if not isinstance(rows, dict):
            _check_rows("x", x, rows)
            size = len(rows), len(columns)
            return PyGLayerData((x, x[: size[1]]), _edges_for_pyg(self.sampled_csc, size, x, layout), size)
        for name, part in x.items():
            _check_rows(f"x[{name!r}]", part, rows[name])
        edges, sizes = {}, {}
        for name, csc in self.sampled_csc.items():
            source, _, target = name.split(":")
            sizes[name] = len(rows[source]), len(columns[target])
            edges[name] = _edges_for_pyg(csc, sizes[name], x.get(source), layout)
        return PyGLayerData((x, {name: part[: len(columns[name])] for name, part in x.items()}), edges, sizes)


def _check_rows(label: str, x: torch.Tensor, rows: torch.Tensor) -> None:
    if len(x) != len(rows):
        raise ValueError(f"{label} has {len(x)} rows, but this layer reads from {len(rows)} nodes")


def _edges_for_pyg(
    csc: CSCFormatBase, size: tuple[int, int], x: torch.Tensor | None, layout: torch.layout
) -> torch.Tensor:
    sources = csc.indices.long()
    if layout == torch.strided:
        return torch.stack([sources, torch.repeat_interleave(csc.indptr.diff(), output_size=len(sources))])
    dtype = x.dtype if x is not None and x.is_floating_point() else None
    ones = torch.ones(len(sources), dtype=dtype, device=sources.device)
    return torch.sparse_csr_tensor(csc.indptr, sources, ones, size[::-1], check_invariants=False)


@dataclass(eq=False)
class MiniBatch:
    """A batch, which each stage adds to. Layers are in the model's order: the last one ends in the seeds."""

    seeds: ByType = None
    labels: ByType = None
    indexes: ByType = None
    compacted_seeds: ByType = None
    input_nodes: ByType = None
    sampled_subgraphs: list[SampledSubgraph] | None = None
    node_features: dict[Any, torch.Tensor] | None = None
    edge_features: list[dict[Any, torch.Tensor]] | None = None
    _key: int | None = field(default=None, repr=False, kw_only=True)

    def node_ids(self) -> ByType:
        """The nodes whose features the first layer reads."""
        return self.input_nodes

    def num_layers(self) -> int:
        return len(self.sampled_subgraphs or ())

    def edge_ids(self, layer_id: int) -> ByType:
        return (self.sampled_subgraphs or [])[layer_id].original_edge_ids

    def to(self, device: torch.device | str | int, non_blocking: bool = False) -> "MiniBatch":
        """A batch with every tensor on `device`."""
        moved: MiniBatch = map_tensors(self, lambda tensor: tensor.to(device, non_blocking=non_blocking))
        return moved


def take_key(batch: MiniBatch) -> int:
    """The key for one random stage. The next such stage gets another."""
    key = batch._key
    if key is None:
        raise ValueError("this MiniBatch has no place in an epoch: pass it on instead of building a new one")
    batch._key = derive(key, -1)
    return key


def surely_on_cpu(value: Any) -> bool:
    """A look that costs far less than `map_tensors`. False also where it cannot tell."""
    kind = type(value)
    if kind is dict:
        value = value.values()
    elif kind is MiniBatch or kind is SampledSubgraph or kind is CSCFormatBase:
        value = vars(value).values()
    elif kind is not list and kind is not tuple:
        return kind is int
    for part in value:
        if part is not None and not (part.is_cpu if type(part) is torch.Tensor else surely_on_cpu(part)):
            return False
    return True


def map_tensors(value: Any, change: Callable[[Any], Any]) -> Any:
    """A copy of `value` with each tensor changed, and each other object that has a `to`, such as PyG's Data.

    What appears twice is changed once.
    """
    changed: dict[int, Any] = {}

    def visit(part: Any) -> Any:
        if isinstance(part, dict):
            mapping = copy.copy(part)
            mapping.update((name, visit(item)) for name, item in part.items())
            return mapping
        if isinstance(part, list | tuple):
            return getattr(type(part), "_make", type(part))([visit(item) for item in part])
        if dataclasses.is_dataclass(part) and not isinstance(part, type):
            record = copy.copy(part)
            for name in getattr(part, "__dict__", None) or [each.name for each in dataclasses.fields(part)]:
                object.__setattr__(record, name, visit(getattr(part, name)))
            return record
        if not hasattr(part, "to"):
            return part
        if id(part) not in changed:
            changed[id(part)] = change(part)
        return changed[id(part)]

    try:
        return visit(value)
    finally:
        # `visit` refers to itself, and that cycle would hold the tensors until the next collection.
        changed.clear()


def tensors_in(value: Any) -> list[torch.Tensor]:
    """The tensors in `value`, in its containers, and in the attributes of its records and movable objects."""
    found, seen, waiting = [], set(), [value]
    while waiting:
        if id(part := waiting.pop()) in seen:
            continue
        seen.add(id(part))
        if isinstance(part, torch.Tensor):
            found.append(part)
        elif isinstance(part, dict | list | tuple):
            waiting += part.values() if isinstance(part, dict) else part
        elif dataclasses.is_dataclass(part) or hasattr(part, "to"):
            waiting += getattr(part, "__dict__", {}).values()
            waiting += [getattr(part, name, None) for name in getattr(type(part), "__slots__", ())]
    return found


def dense_parts(tensor: Any) -> list[Any]:
    """The tensors that hold a sparse tensor's memory. Anything else is its own only part."""
    layout = getattr(tensor, "layout", None)
    if layout == torch.sparse_coo:
        return [tensor._indices(), tensor._values()]
    if layout in (torch.sparse_csr, torch.sparse_bsr):
        return [tensor.crow_indices(), tensor.col_indices(), tensor.values()]
    if layout in (torch.sparse_csc, torch.sparse_bsc):
        return [tensor.ccol_indices(), tensor.row_indices(), tensor.values()]
    return [tensor]
