"""A batch's seeds, checked against the graph."""

from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from boltpipe import _checks
from boltpipe._buffers import BufferPool
from boltpipe._graph import FusedCSCSamplingGraph
from boltpipe._kernels import compaction
from boltpipe._minibatch import MiniBatch
from boltpipe._types import Types

Ids = NDArray[Any]


def narrowed(label: str, seeds: Ids, num_nodes: int, dtype: np.dtype[Any]) -> Ids:
    """A flat copy of `seeds` in the graph's dtype."""
    if seeds.size > _checks.MAX_BATCH:
        raise ValueError(f"the batch has {seeds.size} seed nodes, past the limit of {_checks.MAX_BATCH}")
    ids = np.empty(seeds.size, dtype)
    if (bad := compaction.copy_below(seeds.ravel(), num_nodes, ids)) >= 0:
        raise IndexError(f"{label} holds id {seeds.flat[bad]}, which is out of range for {num_nodes} nodes")
    return ids


def check_typed_alike(batch: MiniBatch, graph: FusedCSCSamplingGraph) -> None:
    if isinstance(batch.seeds, dict) != (graph._typing is not None):
        raise TypeError(
            "the seeds have types, but the graph has none"
            if graph._typing is None
            else "the graph has types, so the seeds need them too: use a HeteroItemSet"
        )


def _array(seeds: Any) -> Ids:
    array = _checks.id_array("the batch's seeds", seeds)
    if array.ndim not in (1, 2):
        raise ValueError(f"seeds must be nodes, or rows of nodes, not of the shape {array.shape}")
    return array


def first_nodes(batch: MiniBatch, num_nodes: int, dtype: np.dtype[Any], pool: BufferPool) -> Ids:
    """Seed nodes keep their repeats, so that they line up with the labels. Pairs are compacted."""
    seeds = _array(batch.seeds)
    ids = narrowed("seeds", seeds, num_nodes, dtype)
    if seeds.ndim == 1:
        return ids
    nodes = compaction.compact(np.empty(0, dtype), ids, num_nodes, pool)
    batch.compacted_seeds = torch.from_numpy(ids.reshape(seeds.shape))
    return nodes


def first_nodes_by_type(batch: MiniBatch, types: Types, dtype: np.dtype[Any], pool: BufferPool) -> list[Ids]:
    seeds = {name: _array(part) for name, part in batch.seeds.items()}
    nodes = [np.empty(0, dtype)] * len(types.nodes)
    if all(part.ndim == 1 for part in seeds.values()):
        for name, part in seeds.items():
            kind = types.node_type(name)
            nodes[kind] = narrowed(f"seeds[{name!r}]", part, types.count(kind), dtype)
        return nodes

    # Column by column, as GraphBolt numbers them.
    compacted = {name: np.empty(part.shape, dtype) for name, part in seeds.items()}
    for name, part in seeds.items():
        ends = name.split(":")[::2]
        if part.shape[1:] != (len(ends),):
            raise ValueError(f"seeds[{name!r}] must have the shape (N, {len(ends)}), not {part.shape}")
        for column, kind in enumerate(map(types.node_type, ends)):
            ids = narrowed(f"seeds[{name!r}]", part[:, column], types.count(kind), dtype)
            nodes[kind] = compaction.compact(nodes[kind], ids, types.count(kind), pool)
            compacted[name][:, column] = ids
    batch.compacted_seeds = {name: torch.from_numpy(part) for name, part in compacted.items()}
    return nodes


def seed_pairs(stage: str, batch: MiniBatch, attribute: str = "seeds") -> dict[str, Ids]:
    """By edge type, which is "" in a batch without types."""
    _checks.instance(f"the input of {stage}", batch, MiniBatch)
    pairs = {
        name: _checks.id_array(f"the batch's {attribute}", part)
        for name, part in by_type(getattr(batch, attribute)).items()
    }
    for part in pairs.values():
        if part.ndim != 2 or part.shape[1] != 2:
            raise ValueError(f"{stage} needs seeds of the shape (N, 2), not {part.shape}")
    return pairs


def by_type(value: Any) -> dict[str, Any]:
    return value if isinstance(value, dict) else {"": value}


def pair_codes(sources: Ids, targets: Ids) -> NDArray[np.int64]:
    """Each pair as one integer, as the kernels in `bans` take them."""
    codes: NDArray[np.int64] = (targets.astype(np.int64) << 32) | sources
    return codes
