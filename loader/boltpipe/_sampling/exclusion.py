"""Keeping the edges that are to be predicted out of the layers that predict them."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch

from boltpipe._graph import FusedCSCSamplingGraph
from boltpipe._kernels import bans, picks
from boltpipe._minibatch import CSCFormatBase, MiniBatch, SampledSubgraph
from boltpipe._sampling.pickers import CHANGED, NO_EDGES, Int64s
from boltpipe._sampling.seeds import Ids, by_type, pair_codes, seed_pairs
from boltpipe._types import Relation, by_edge_type, edge_type_name


class Exclusion:
    """Which edges a batch's seed pairs rule out."""

    def __init__(
        self, include_reverse_edges: bool = False, reverse_etypes_mapping: Mapping[Any, Any] | None = None
    ) -> None:
        self._reverse = bool(include_reverse_edges)
        self._mapping: dict[str, str] | None = None
        if reverse_etypes_mapping is None:
            return
        if not self._reverse:
            raise ValueError("reverse_etypes_mapping has no effect without include_reverse_edges=True")
        given = by_edge_type("reverse_etypes_mapping", reverse_etypes_mapping)
        forward = {name: edge_type_name(reverse) for name, reverse in given.items()}
        for name, reverse in forward.items():
            if name.split(":")[::2] != reverse.split(":")[::-2]:
                raise ValueError(
                    f"{reverse!r} cannot be the reverse of {name!r}: its ends are not the same, swapped"
                )
        self._mapping = {reverse: name for name, reverse in forward.items()} | forward

    def check(self, edge_types: list[str]) -> None:
        if self._reverse and self._mapping is None and edge_types != [""]:
            raise ValueError("with edge types, include_reverse_edges needs reverse_etypes_mapping")
        for name in self._mapping or ():
            _check_known(name, edge_types)

    def codes(self, pairs: dict[str, Ids], edge_types: list[str]) -> dict[str, Int64s]:
        """The sorted pairs that are ruled out, by edge type."""
        found: dict[str, list[Int64s]] = {}
        for name, part in pairs.items():
            _check_known(name, edge_types)
            found.setdefault(name, []).append(pair_codes(part[:, 0], part[:, 1]))
            reverse = (self._mapping or {"": ""}).get(name)
            if self._reverse and reverse is not None:
                found.setdefault(reverse, []).append(pair_codes(part[:, 1], part[:, 0]))
        return {name: np.unique(np.concatenate(parts)) for name, parts in found.items()}


def _check_known(name: str, edge_types: list[str]) -> None:
    if name not in edge_types:
        raise KeyError(f"the graph has no edge type {name!r}; it has {[each for each in edge_types if each]}")


def banned_edges(graph: FusedCSCSamplingGraph, batch: MiniBatch, exclusions: list[Exclusion]) -> Int64s:
    """Their places in `indices`, in rising order."""
    types, pairs, found = graph._types(), seed_pairs("exclude_seed_edges", batch), [NO_EDGES]
    for exclusion in exclusions:
        for name, codes in exclusion.codes(pairs, list(types.relations)).items():
            relation, room = types.relations[name], len(codes)
            spans, lowest = _whole_columns(graph, relation, codes >> 32), types.offsets[relation.source]
            while True:  # twice, if there are many parallel edges
                edges = np.empty(room, np.int64)
                if (room := bans.find_edges(graph._indices.array(), lowest, codes, spans, edges)) <= len(
                    edges
                ):
                    break
            found.append(edges[:room])
    return np.unique(np.concatenate(found))


def _whole_columns(graph: FusedCSCSamplingGraph, relation: Relation, targets: Ids) -> Int64s:
    """The first edge and the number of edges of one type into each of `targets`."""
    types = graph._types()
    bounds, stride = types.bounds[relation.target][relation.slot :], len(types.incoming[relation.target])
    nodes = targets.astype(graph._indices.array().dtype)
    spans, offsets = np.empty(2 * len(nodes), np.int64), np.empty(len(nodes) + 1, np.int64)
    if picks.locate(bounds, stride, 1, graph.total_num_edges, nodes, -1, False, spans, offsets) < 0:
        raise ValueError(CHANGED.format("csc_indptr"))
    return spans


def exclude_seed_edges(
    minibatch: MiniBatch,
    include_reverse_edges: bool = False,
    reverse_etypes_mapping: Mapping[Any, Any] | None = None,
) -> MiniBatch:
    """Remove each edge from a seed pair's first node to its second, in every layer. The nodes stay.

    Given to `transform`, itself or as a `partial`, it has the sampler pick other edges in their place.
    """
    seed_pairs("exclude_seed_edges", minibatch)
    if not minibatch.sampled_subgraphs or minibatch.compacted_seeds is None:
        raise ValueError("exclude_seed_edges must come after sample_neighbor")
    if minibatch.edge_features is not None:
        raise ValueError("exclude_seed_edges must come before edge features are fetched")
    edge_types = list(by_type(minibatch.sampled_subgraphs[0].sampled_csc))
    exclusion = Exclusion(include_reverse_edges, reverse_etypes_mapping)
    exclusion.check(edge_types)
    banned = exclusion.codes(seed_pairs("exclude_seed_edges", minibatch, "compacted_seeds"), edge_types)
    minibatch.sampled_subgraphs = [_without(layer, banned) for layer in minibatch.sampled_subgraphs]
    return minibatch


def _without(layer: SampledSubgraph, banned: dict[str, Int64s]) -> SampledSubgraph:
    cscs, edges = dict(by_type(layer.sampled_csc)), dict(by_type(layer.original_edge_ids))
    for name, codes in banned.items():
        indptr, indices = cscs[name].indptr.numpy(), cscs[name].indices.numpy()
        # The seeds have the same, lowest numbers in every layer, so only the first columns can be affected.
        degrees = np.diff(indptr[: (codes.max(initial=0) >> 32) + 2])
        present = pair_codes(indices[: degrees.sum()], np.arange(len(degrees)).repeat(degrees))
        dropped = np.flatnonzero(np.isin(present, codes))
        parts = indptr - dropped.searchsorted(indptr), np.delete(indices, dropped)
        cscs[name] = CSCFormatBase(*map(torch.from_numpy, parts))
        edges[name] = torch.from_numpy(np.delete(edges[name].numpy(), dropped))
    nodes = layer.original_column_node_ids, layer.original_row_node_ids
    return SampledSubgraph(cscs.get("", cscs), *nodes, edges.get("", edges))
