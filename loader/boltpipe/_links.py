"""Stages for link prediction, whose seeds are pairs of nodes."""

from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from boltpipe import _checks
from boltpipe._graph import FusedCSCSamplingGraph
from boltpipe._kernels.draws import derive, fill_below
from boltpipe._minibatch import CSCFormatBase, MiniBatch, SampledSubgraph, take_key
from boltpipe._pipe import MiniBatchTransformer, Step
from boltpipe._torch_pipes import IterDataPipe


class UniformNegativeSampler(MiniBatchTransformer):
    """The stage behind `.sample_uniform_negative`."""

    def __init__(
        self, datapipe: IterDataPipe[Any], graph: FusedCSCSamplingGraph, negative_ratio: int
    ) -> None:
        _checks.instance("graph", graph, FusedCSCSamplingGraph)
        ratio = _checks.integer("negative_ratio", negative_ratio, 1, _checks.MAX_BATCH)
        super().__init__(datapipe, _AddNegatives(graph.num_nodes, ratio))


class _AddNegatives(Step):
    def __init__(self, num_nodes: int, ratio: int) -> None:
        self._num_nodes = num_nodes
        self._ratio = ratio

    def load_kernels(self) -> None:
        fill_below(0, 1, np.empty(0, np.int64))

    def __call__(self, batch: MiniBatch) -> MiniBatch:
        pairs = _seed_pairs("sample_uniform_negative", batch)
        if batch.sampled_subgraphs is not None:
            raise ValueError("sample_uniform_negative must come before sample_neighbor")
        if batch.labels is not None or batch.indexes is not None:
            raise ValueError(
                "sample_uniform_negative would overwrite the batch's labels and indexes: rename them"
            )
        _checks.ids_below("seeds", pairs, self._num_nodes)
        count = len(pairs)
        _checks.integer(
            "the number of seeds with negatives", 2 * count * (self._ratio + 1), 0, _checks.MAX_BATCH
        )
        targets = np.empty(count * self._ratio, np.int64)
        fill_below(derive(take_key(batch), 0), self._num_nodes, targets)
        own = np.arange(count, dtype=np.int64)
        indexes = np.concatenate([own, own.repeat(self._ratio)])
        seeds = pairs[indexes]
        seeds[count:, 1] = targets
        labels = np.zeros(len(seeds), np.float32)
        labels[:count] = 1
        batch.seeds, batch.labels, batch.indexes = map(torch.from_numpy, (seeds, labels, indexes))
        return batch


def exclude_seed_edges(minibatch: MiniBatch, include_reverse_edges: bool = False) -> MiniBatch:
    """Remove each edge from a seed pair's first node to its second, in every layer. The nodes stay."""
    _seed_pairs("exclude_seed_edges", minibatch)
    if minibatch.sampled_subgraphs is None or minibatch.compacted_seeds is None:
        raise ValueError("exclude_seed_edges must come after sample_neighbor")
    if minibatch.edge_features is not None:
        raise ValueError("exclude_seed_edges must come before edge features are fetched")
    pairs = _checks.id_array("compacted_seeds", minibatch.compacted_seeds).astype(np.int64)
    if include_reverse_edges:
        pairs = np.concatenate([pairs, pairs[:, ::-1]])
    banned = np.unique((pairs[:, 1] << 32) | pairs[:, 0])
    if len(banned):
        minibatch.sampled_subgraphs = [_without(layer, banned) for layer in minibatch.sampled_subgraphs]
    return minibatch


def _without(layer: SampledSubgraph, banned: NDArray[np.int64]) -> SampledSubgraph:
    indptr, indices = layer.sampled_csc.indptr.numpy(), layer.sampled_csc.indices.numpy()
    # The seeds have the same, lowest numbers in every layer, so only the first columns can be affected.
    degrees = np.diff(indptr[: (banned[-1] >> 32) + 2])
    codes = np.repeat(np.arange(len(degrees), dtype=np.int64) << 32, degrees) | indices[: degrees.sum()]
    dropped = np.flatnonzero(banned.take(banned.searchsorted(codes), mode="clip") == codes)
    csc = CSCFormatBase(
        torch.from_numpy(indptr - dropped.searchsorted(indptr)), torch.from_numpy(np.delete(indices, dropped))
    )
    edges = torch.from_numpy(np.delete(layer.original_edge_ids.numpy(), dropped))
    return SampledSubgraph(csc, layer.original_column_node_ids, layer.original_row_node_ids, edges)


def _seed_pairs(stage: str, batch: MiniBatch) -> NDArray[Any]:
    _checks.instance(f"the input of {stage}", batch, MiniBatch)
    pairs = _checks.id_array("the batch's seeds", batch.seeds)
    if pairs.ndim != 2 or pairs.shape[1] != 2:
        raise ValueError(f"{stage} needs seeds of the shape (N, 2), not {pairs.shape}")
    return pairs
