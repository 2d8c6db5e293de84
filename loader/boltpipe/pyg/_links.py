"""Batches around the ends of seed edges."""

import math
import warnings
from typing import Any

import numpy as np
import torch
from torch_geometric.sampler import NegativeSampling

from boltpipe import _checks
from boltpipe._kernels.compaction import renumber_in_order
from boltpipe._kernels.draws import derive
from boltpipe._sampling.negatives import Positives, draw_below
from boltpipe._sampling.pickers import Int64s
from boltpipe._sampling.seeds import Ids, pair_codes
from boltpipe._storage import as_tensor
from boltpipe.pyg._loader import Loader
from boltpipe.pyg._stores import edge_list, pairs_of
from boltpipe.pyg._subgraphs import NO_NODES, NODE_DTYPE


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
        self._sources, self._targets = pairs.long().numpy().copy()
        for ids, count in zip((self._sources, self._targets), counts, strict=True):
            _checks.ids_below("edge_label_index", ids, count)
        self._count_inputs(len(self._sources))

        given = NegativeSampling("binary", neg_sampling_ratio) if neg_sampling_ratio else neg_sampling
        self.neg_sampling = negatives = NegativeSampling.cast(given)
        self._labels = (
            None if edge_label is None else self._checked_labels(as_tensor("edge_label", edge_label))
        )
        if negatives is not None:
            size = math.ceil(min(self.batch_size, len(self.dataset)) * (2 + 2 * negatives.amount))
            _checks.integer("the number of seeds with negatives", size, 0, _checks.MAX_BATCH)
            self._heads = _Nodes("src_weight", counts[0], negatives.src_weight)
            self._tails = _Nodes("dst_weight", counts[1], negatives.dst_weight)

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

    def _sample(self, key: int, places: Int64s) -> Any:
        sources, targets = self._sources[places], self._targets[places]
        count, negatives, relation = len(places), self.neg_sampling, self._relation
        labels = None if self._labels is None else self._labels[torch.from_numpy(places)]
        triplet = negatives is not None and negatives.is_triplet()
        if negatives is not None:
            heads, tails = self._negatives(derive(key, -1), sources, targets, triplet)
            targets = np.concatenate([targets, tails])
            if not triplet:
                sources, labels = np.concatenate([sources, heads]), _with_zeros(labels, count, len(heads))

        seeds, ends, split = (
            [NO_NODES] * len(self._subgraphs.counts),
            np.concatenate([sources, targets]),
            len(sources),
        )
        if relation.source == relation.target:
            seeds[relation.source] = _renumber(ends)
        else:
            seeds[relation.source], seeds[relation.target] = _renumber(ends[:split]), _renumber(ends[split:])

        batch, of_nodes, of_edges = self._subgraphs.sample(self.data, key, seeds)
        own = of_edges[relation.number]
        own["input_id"] = self._input_ids(places)
        own.pop("edge_label_time", None)
        own.pop("edge_label_index" if triplet else "edge_label", None)
        if triplet:
            numbers = torch.from_numpy(ends)
            of_nodes[relation.source]["src_index"] = numbers[:count]
            of_nodes[relation.target]["dst_pos_index"] = numbers[count : 2 * count]
            of_nodes[relation.target]["dst_neg_index"] = (
                numbers[2 * count :].view(count, negatives.amount).squeeze(-1)
            )
        else:
            own["edge_label_index"] = torch.from_numpy(ends.reshape(2, split))
            if labels is not None:
                own["edge_label"] = labels
        return batch

    def _negatives(self, key: int, sources: Int64s, targets: Int64s, triplet: bool) -> tuple[Int64s, Int64s]:
        """A binary negative has two random ends. A triplet's keeps the source of its positive."""
        amount = self.neg_sampling.amount
        tails = self._tails.draw(key, math.ceil(len(sources) * amount))
        heads = sources.repeat(amount) if triplet else self._heads.draw(derive(key, 0), len(tails))

        def draw(turn: int, places: Int64s) -> None:
            tails[places] = self._tails.draw(derive(key, -turn), len(places))
            if not triplet:
                heads[places] = self._heads.draw(derive(key, turn), len(places))

        positives = Positives(self._subgraphs.graph, self._relation, pair_codes(sources, targets))
        if len(positives.avoid(heads, tails, draw)):
            warnings.warn("nearly every pair is an edge, so some negatives are edges too", stacklevel=1)
        return heads, tails


def _with_zeros(labels: torch.Tensor | None, count: int, zeros: int) -> torch.Tensor:
    if labels is not None:
        return torch.cat([labels, labels.new_zeros(zeros, *labels.shape[1:])])
    made = np.zeros(count + zeros, np.float32)
    made[:count] = 1
    return torch.from_numpy(made).to(torch.get_default_dtype())


def _renumber(ids: Int64s) -> Ids:
    """The distinct nodes of `ids` in rising order, as PyG has them. `ids` become places among them."""
    nodes = np.empty(len(ids), NODE_DTYPE)
    return nodes[: renumber_in_order(ids, ids.argsort(), nodes)]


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
        drawn: Int64s = self._sums.searchsorted(
            draw_below(key, 2**52, count) * 2.0**-52 * self._sums[-1], "right"
        )
        return drawn
