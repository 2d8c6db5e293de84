"""Batches around the ends of seed edges."""

import math
import warnings
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch_geometric.sampler import NegativeSampling

from boltpipe import _checks
from boltpipe._kernels.draws import derive
from boltpipe._sampling.negatives import Positives, draw_below
from boltpipe._sampling.pickers import Int64s
from boltpipe._storage import as_tensor
from boltpipe.pyg._loader import Loader
from boltpipe.pyg._subgraphs import NO_NODES, NODE_DTYPE, edge_list, pairs_of


class LinkNeighborLoader(Loader):
    """PyG's `LinkNeighborLoader`, but for one thing: a negative is no edge, no seed edge and no loop."""

    def __init__(
        self,
        data: Any,
        num_neighbors: Any,
        edge_label_index: Any = None,
        edge_label: Any = None,
        *,
        neg_sampling: Any = None,
        neg_sampling_ratio: float | None = None,
        **options: Any,
    ) -> None:
        super().__init__(data, num_neighbors, **options)
        number, pairs = (
            self._edge_type(edge_label_index) if self._subgraphs.is_typed else (0, edge_label_index)
        )
        self._relation = self._subgraphs.relations[number]
        counts = [self._subgraphs.counts[kind] for kind in (self._relation.source, self._relation.target)]
        pairs = edge_list(data.edge_stores[number]) if pairs is None else pairs_of("edge_label_index", pairs)
        self._pairs = pairs.long().numpy()
        for ids, count in zip(self._pairs, counts, strict=True):
            _checks.ids_below("edge_label_index", ids, count)
        self._count_inputs(self._pairs.shape[1])

        given = NegativeSampling("binary", neg_sampling_ratio) if neg_sampling_ratio else neg_sampling
        self.neg_sampling = negatives = NegativeSampling.cast(given)
        self._labels = (
            None if edge_label is None else self._checked_labels(as_tensor("edge_label", edge_label))
        )
        if negatives is not None:
            size = math.ceil(min(self.batch_size, len(self.dataset)) * (2 + 2 * negatives.amount))
            _checks.integer("the number of seeds with negatives", size, 0, _checks.MAX_BATCH)
            self._sources = _Nodes("src_weight", counts[0], negatives.src_weight)
            self._targets = _Nodes("dst_weight", counts[1], negatives.dst_weight)

    def _edge_type(self, given: Any) -> tuple[int, Any]:
        if not isinstance(given, list | tuple) or len(given) not in (2, 3):
            raise TypeError("edge_label_index must be an edge type, or (edge type, edges), for a HeteroData")
        name, pairs = (given, None) if all(isinstance(part, str) for part in given) else given
        name, known = (
            self.data._to_canonical(tuple(name) if isinstance(name, list) else name),
            self._subgraphs.edge_types,
        )
        if name not in known:
            raise KeyError(f"the data has no edge type {name!r}; it has {known}")
        return known.index(name), pairs

    def _checked_labels(self, labels: torch.Tensor) -> torch.Tensor:
        if len(labels) != len(self.dataset):
            raise ValueError(
                f"edge_label has {len(labels)} entries, but there are {len(self.dataset)} seed edges"
            )
        if self.neg_sampling is None:
            return labels
        if self.neg_sampling.is_triplet():
            raise ValueError("edge_label cannot be given with triplet negatives, which have no labels")
        # As in PyG, the classes move up to leave 0 to the negatives.
        return labels + 1 if labels.numel() and labels.min() == 0 else labels

    def _sample(self, key: int, places: NDArray[np.int64]) -> Any:
        (sources, targets), count, negatives = self._pairs[:, places], len(places), self.neg_sampling
        labels = None if self._labels is None else self._labels[torch.from_numpy(places)]
        triplet = negatives is not None and negatives.is_triplet()
        if negatives is not None:
            more_sources, more_targets = self._negatives(derive(key, -1), sources, targets)
            targets = np.concatenate([targets, more_targets])
            if not triplet:
                sources = np.concatenate([sources, more_sources])
                labels = torch.ones(count) if labels is None else labels
                labels = torch.cat([labels, labels.new_zeros(len(more_sources), *labels.shape[1:])])

        source, target, number = self._relation.source, self._relation.target, self._relation.number
        seeds = [NO_NODES] * len(self._subgraphs.counts)
        if source == target:
            seeds[source], both = _unique(np.concatenate([sources, targets]))
            sources, targets = both[: len(sources)], both[len(sources) :]
        else:
            (seeds[source], sources), (seeds[target], targets) = _unique(sources), _unique(targets)

        batch = self._subgraphs.sample(self.data, key, seeds)
        store = batch.edge_stores[number]
        store["input_id"], store["edge_label_time"] = self._input_ids(places), None
        if triplet:
            store["edge_label_index"] = None
            batch.node_stores[source]["src_index"] = torch.from_numpy(sources)
            batch.node_stores[target]["dst_pos_index"] = torch.from_numpy(targets[:count])
            batch.node_stores[target]["dst_neg_index"] = (
                torch.from_numpy(targets[count:]).view(count, -1).squeeze(-1)
            )
        else:
            store["edge_label_index"], store["edge_label"] = (
                torch.from_numpy(np.stack([sources, targets])),
                labels,
            )
        return batch

    def _negatives(self, key: int, sources: Int64s, targets: Int64s) -> tuple[Int64s, Int64s]:
        """A binary negative has two random ends. A triplet's keeps the source of its positive."""
        amount, binary = self.neg_sampling.amount, self.neg_sampling.is_binary()
        tails = np.empty(math.ceil(len(sources) * amount), np.int64)
        heads = np.empty_like(tails) if binary else sources.repeat(amount)

        def draw(turn: int, places: Int64s) -> None:
            tails[places] = self._targets.draw(derive(key, 2 * turn), len(places))
            if binary:
                heads[places] = self._sources.draw(derive(key, 2 * turn + 1), len(places))

        if len(Positives(self._subgraphs.graph, self._relation, sources, targets).avoid(heads, tails, draw)):
            warnings.warn(
                "nearly every pair of nodes is an edge, so some negatives are edges too", stacklevel=1
            )
        return heads, tails


def _unique(ids: Int64s) -> tuple[NDArray[Any], Int64s]:
    nodes, places = np.unique(ids, return_inverse=True)
    return nodes.astype(NODE_DTYPE), places


class _Nodes:
    """Draws nodes uniformly, or by weight."""

    def __init__(self, label: str, count: int, weights: Any) -> None:
        self._count, self._sums = count, None
        if weights is not None:
            values = as_tensor(label, weights).double().numpy(force=True)
            if values.shape != (count,) or not (values >= 0).all() or not 0 < values.sum() < math.inf:
                raise ValueError(
                    f"{label} must hold a finite weight of 0 or more for each of {count} nodes, not all 0"
                )
            self._sums = values.cumsum()

    def draw(self, key: int, count: int) -> Int64s:
        if self._sums is None:
            return draw_below(key, self._count, count)
        return self._sums.searchsorted(draw_below(key, 2**52, count) * 2.0**-52 * self._sums[-1], "right")
