"""Ways to make and look at batches, shared by the tests."""

import dataclasses
import itertools
import time
from collections import Counter

import numpy as np
import torch
from scipy import stats

import boltpipe as bp


def plain(value):
    """A batch, or batches, as lists and dicts that `==` compares in full."""
    if isinstance(value, torch.Tensor):
        return value.tolist()
    if dataclasses.is_dataclass(value):
        return {name: plain(part) for name, part in vars(value).items() if not name.startswith("_")}
    if isinstance(value, dict):
        return {name: plain(part) for name, part in value.items()}
    if isinstance(value, list | tuple | bp.Pipe):
        return [plain(part) for part in value]
    return value


def seeds_of(pipe):
    return [batch.seeds.tolist() for batch in pipe]


def one_batch(seeds, seed=0):
    """A pipe whose only batch is `seeds`."""
    return bp.ItemSampler(bp.ItemSet(seeds), max(len(seeds), 1), seed=seed)


def sample(graph, seeds, fanouts, seed=0, **options):
    return next(iter(one_batch(seeds, seed).sample_neighbor(graph, fanouts, **options)))


def columns(layer, values):
    """`values`, one for each edge of the layer, as a list for each column."""
    return [values[a:b].tolist() for a, b in itertools.pairwise(layer.sampled_csc.indptr.tolist())]


def edge_pairs(layer):
    sources = columns(layer, layer.original_row_node_ids[layer.sampled_csc.indices])
    targets = layer.original_column_node_ids.tolist()
    return [(source, target) for target, column in zip(targets, sources, strict=True) for source in column]


def assert_follows(outcomes, chances):
    counts = Counter(outcomes)
    assert set(counts) == set(chances)
    expected = [chance * counts.total() for chance in chances.values()]
    assert stats.chisquare([counts[outcome] for outcome in chances], expected).pvalue > 0.001


def random_typed_graph(rng):
    """The numbers of nodes by type, and sources above targets by edge type. There are nodes of type "a".

    Empty types, isolated nodes, loops and parallel edges all occur.
    """
    counts = {name: int(rng.choice([0, 1, 6, 15])) for name in rng.permutation(list("abcd")).tolist()}
    counts["a"] = int(rng.integers(3, 15))
    edges = {}
    for number in range(rng.integers(1, 7)):
        source, target = rng.choice(list("aabcd"), 2).tolist()
        size = rng.choice([0, 4, 30]) if counts[source] and counts[target] else 0
        ends = [rng.integers(0, max(counts[each], 1), size) for each in (source, target)]
        edges[f"{source}:r{number}:{target}"] = np.array(ends, np.int32)
    return counts, edges


def wait_until(condition, seconds=30):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.01)
