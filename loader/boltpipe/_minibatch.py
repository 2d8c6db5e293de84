"""What a pipe yields."""

import copy
import dataclasses
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import torch

from boltpipe._kernels.draws import derive


@dataclass(eq=False)
class CSCFormatBase:
    """Edges by target: `indices[indptr[i] : indptr[i + 1]]` are the rows with an edge into column `i`."""

    indptr: torch.Tensor
    indices: torch.Tensor


class PyGLayerData(NamedTuple):
    """The arguments of a PyG layer on a bipartite graph."""

    x: tuple[torch.Tensor, torch.Tensor]
    edge_index: torch.Tensor
    size: tuple[int, int]


@dataclass(eq=False)
class SampledSubgraph:
    """One layer. Messages flow from its rows to its columns, and the rows begin with the columns."""

    sampled_csc: CSCFormatBase
    original_column_node_ids: torch.Tensor
    original_row_node_ids: torch.Tensor
    original_edge_ids: torch.Tensor

    def to_pyg(self, x: torch.Tensor) -> PyGLayerData:
        """Pair this layer with `x`, which has a row for each of the layer's rows."""
        rows, columns = len(self.original_row_node_ids), len(self.original_column_node_ids)
        if len(x) != rows:
            raise ValueError(f"x has {len(x)} rows, but this layer reads from {rows} nodes")
        csc = self.sampled_csc
        targets = torch.repeat_interleave(csc.indptr.diff(), output_size=len(csc.indices))
        return PyGLayerData((x, x[:columns]), torch.stack([csc.indices.long(), targets]), (rows, columns))


@dataclass(eq=False)
class MiniBatch:
    """A batch, which each stage adds to. Layers are in the model's order: the last one ends in the seeds."""

    seeds: torch.Tensor | None = None
    labels: torch.Tensor | None = None
    indexes: torch.Tensor | None = None
    compacted_seeds: torch.Tensor | None = None
    input_nodes: torch.Tensor | None = None
    sampled_subgraphs: list[SampledSubgraph] | None = None
    node_features: dict[str, torch.Tensor] | None = None
    edge_features: list[dict[str, torch.Tensor]] | None = None
    _key: int | None = field(default=None, repr=False, kw_only=True)

    def node_ids(self) -> torch.Tensor | None:
        """The nodes whose features the first layer reads."""
        return self.input_nodes

    def num_layers(self) -> int:
        return len(self.sampled_subgraphs or ())

    def edge_ids(self, layer_id: int) -> torch.Tensor:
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
