"""Pairs of nodes that are no edge, for link prediction."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch

from boltpipe import _checks
from boltpipe._graph import FusedCSCSamplingGraph
from boltpipe._kernels import bans
from boltpipe._kernels.draws import derive, fill_below
from boltpipe._minibatch import MiniBatch, take_key
from boltpipe._pipe import MiniBatchTransformer, Step
from boltpipe._sampling.pickers import NO_EDGES, Int64s
from boltpipe._sampling.seeds import Ids, check_typed_alike, pair_codes, seed_pairs
from boltpipe._torch_pipes import IterDataPipe
from boltpipe._types import Relation

_ROUNDS = 1000


def draw_below(key: int, bound: int, count: int) -> Int64s:
    drawn = np.empty(count, np.int64)
    fill_below(key, bound, drawn)
    return drawn


class Positives:
    """The pairs that must not be labelled 0: the edges of one type, a batch's own pairs, and loops."""

    def __init__(self, graph: FusedCSCSamplingGraph, relation: Relation, own: Int64s) -> None:
        types = graph._types()
        own.sort()
        columns = types.bounds[relation.target][relation.slot :], len(types.incoming[relation.target])
        loops = relation.source == relation.target
        self._known = *columns, graph._indices.array(), types.offsets[relation.source], loops, own

    def among(self, sources: Int64s, targets: Int64s, places: Int64s) -> Int64s:
        """Those of `places` that hold a positive. `places` is spoiled."""
        return places[: bans.find_positives(*self._known, sources, targets, places)]

    def avoid(self, sources: Int64s, targets: Int64s, draw: Callable[[int, Int64s], None]) -> Int64s:
        """Call `draw(turn, places)` while any places hold a positive. Returns those that always did."""
        places, turn = np.arange(len(targets), dtype=np.int64), 0
        while len(places := self.among(sources, targets, places)) and turn < _ROUNDS:
            draw(turn := turn + 1, places)
        return places


class UniformNegativeSampler(MiniBatchTransformer):
    """The stage behind `.sample_uniform_negative`."""

    def __init__(
        self,
        datapipe: IterDataPipe[Any],
        graph: FusedCSCSamplingGraph,
        negative_ratio: int,
        *,
        allow_edges: bool = False,
    ) -> None:
        _checks.instance("graph", graph, FusedCSCSamplingGraph)
        ratio = _checks.integer("negative_ratio", negative_ratio, 1, _checks.MAX_BATCH)
        super().__init__(datapipe, _AddNegatives(graph, ratio, bool(allow_edges)))


class _AddNegatives(Step):
    def __init__(self, graph: FusedCSCSamplingGraph, ratio: int, allow_edges: bool) -> None:
        self._graph, self._ratio, self._allow_edges = graph, ratio, allow_edges

    def load_kernels(self) -> None:
        self._extend(0, next(iter(self._graph._types().relations.values())), NO_EDGES.reshape(0, 2))

    def __call__(self, batch: MiniBatch) -> MiniBatch:
        pairs = seed_pairs("sample_uniform_negative", batch)
        check_typed_alike(batch, self._graph)
        if batch.sampled_subgraphs is not None:
            raise ValueError("sample_uniform_negative must come before sample_neighbor")
        if batch.labels is not None or batch.indexes is not None:
            raise ValueError(
                "sample_uniform_negative would overwrite the batch's labels and indexes: rename them"
            )
        total = sum(part.size for part in pairs.values()) * (self._ratio + 1)
        _checks.integer("the number of seeds with negatives", total, 0, _checks.MAX_BATCH)
        types, key = self._graph._types(), take_key(batch)
        made = {name: self._extend(key, types.relation(name), part) for name, part in pairs.items()}
        batch.seeds, batch.labels, batch.indexes = made.get("") or (
            {name: parts[at] for name, parts in made.items()} for at in range(3)
        )
        return batch

    def _extend(self, key: int, relation: Relation, pairs: Ids) -> list[torch.Tensor]:
        types, count = self._graph._types(), len(pairs)
        label = f"seeds[{relation.name!r}]" if relation.name else "seeds"
        _checks.ids_below(label, pairs[:, 0], types.count(relation.source))
        _checks.ids_below(label, pairs[:, 1], types.count(relation.target))
        own = np.arange(count, dtype=np.int64)
        indexes = np.concatenate([own, own.repeat(self._ratio)])
        seeds = pairs[indexes]
        seeds[count:, 1] = self._targets(
            derive(key, relation.number), relation, pairs, seeds[count:, 0].astype(np.int64)
        )
        labels = np.zeros(len(seeds), np.float32)
        labels[:count] = 1
        return [torch.from_numpy(each) for each in (seeds, labels, indexes)]

    def _targets(self, key: int, relation: Relation, pairs: Ids, sources: Int64s) -> Int64s:
        num_targets = self._graph._types().count(relation.target)
        targets = draw_below(key, num_targets, len(sources))
        if self._allow_edges:
            return targets

        def draw(turn: int, places: Int64s) -> None:
            targets[places] = draw_below(derive(key, turn), num_targets, len(places))

        positives = Positives(self._graph, relation, pair_codes(pairs[:, 0], pairs[:, 1]))
        left = positives.avoid(sources, targets, draw)
        # A source that is joined to nearly every node gets a list of the others.
        for source in set(sources[left].tolist()):
            everyone = np.arange(num_targets, dtype=np.int64)
            taken = positives.among(np.full_like(everyone, source), everyone, everyone.copy())
            if not len(free := np.delete(everyone, taken)):
                by = f" by {relation.name!r}" if relation.name else ""
                raise ValueError(
                    f"node {source} is joined to every possible target{by}, so it has no negative: "
                    "leave its pairs out of the items, or give allow_edges=True"
                )
            places = left[sources[left] == source]
            targets[places] = free[draw_below(derive(key, -1 - source), len(free), len(places))]
        return targets
