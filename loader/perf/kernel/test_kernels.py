"""The compiled loops, one at a time. Every call does the same work, on data that fits the cache."""

import hashlib

import numpy as np
import pytest

from boltpipe._buffers import BufferPool
from boltpipe._kernels.compaction import compact
from boltpipe._kernels.draws import shuffle_places
from boltpipe._kernels.gather import gather_rows
from boltpipe._kernels.picks import pick_distinct

NODES = 20_000


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def measure(benchmark, function, output):
    function()  # the first call compiles
    result = benchmark(function)
    benchmark.extra_info["digest"] = hashlib.sha256(output).hexdigest()
    return result


def test_shuffle_items(benchmark):
    places, order = np.arange(2**16), np.empty(2**16, np.int64)

    def shuffle():
        order[:] = places
        shuffle_places(1, len(order), order)

    measure(benchmark, shuffle, order)
    assert len(np.unique(order)) == len(order)


def test_pick_neighbors(benchmark, rng):
    degrees = rng.integers(1, 40, NODES)
    spans = np.stack([degrees.cumsum() - degrees, degrees], axis=1).reshape(-1)
    offsets = np.append(0, np.minimum(degrees, 10).cumsum())
    edges = np.empty(offsets[-1], np.int64)
    measure(benchmark, lambda: pick_distinct(1, spans, offsets, edges), edges)
    assert len(np.unique(edges)) == len(edges)


def test_compact_nodes(benchmark, rng):
    seeds, ids = np.arange(1000, dtype=np.int32), rng.integers(0, NODES, 600_000, np.int32)
    numbers, pool = np.empty_like(ids), BufferPool()

    def renumber():
        numbers[:] = ids
        return compact(seeds, numbers, NODES, pool)

    nodes = measure(benchmark, renumber, numbers)
    assert np.array_equal(nodes[numbers], ids)


def test_gather_features(benchmark, rng):
    table, ids = rng.integers(0, 256, (NODES, 32), np.uint8), rng.integers(0, NODES, 300_000, np.int32)
    table.flags.writeable = False
    out = np.empty((len(ids), 32), np.uint8)
    measure(benchmark, lambda: gather_rows(table.reshape(-1), NODES, ids, out.reshape(-1)), out)
    assert np.array_equal(out, table[ids])
