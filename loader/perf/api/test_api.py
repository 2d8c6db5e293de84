"""Whole epochs through the public API. Every call runs the same epoch."""

import numpy as np
import pytest
import torch

import boltpipe as bp

NODES = 20_000


@pytest.fixture(scope="module")
def graph():
    rng = np.random.default_rng(0)
    indptr = np.append(0, rng.integers(1, 30, NODES).cumsum())
    return bp.fused_csc_sampling_graph(indptr, rng.integers(0, NODES, indptr[-1], np.int32))


def items(count, batch_size):
    seeds = torch.arange(count, dtype=torch.int32)
    return bp.ItemSampler(bp.ItemSet(seeds, "seeds"), batch_size, shuffle=True, seed=0)


def measure(benchmark, pipe):
    loader = bp.DataLoader(pipe)

    def epoch():
        loader.set_epoch(0)
        return sum(1 for _ in loader)

    epoch()  # the first call compiles
    assert benchmark(epoch) == len(loader)


def test_item_sampler(benchmark):
    measure(benchmark, items(10_000, 64))


def test_sample_small_batches(benchmark, graph):
    measure(benchmark, items(640, 32).sample_neighbor(graph, [5, 5]))


def test_sample_large_batch(benchmark, graph):
    measure(benchmark, items(512, 512).sample_neighbor(graph, [10, 10, 10]))


def test_fetch_features(benchmark):
    store = bp.BasicFeatureStore({("node", None, "x"): torch.ones(NODES, 8)})
    seeds = torch.from_numpy(np.random.default_rng(0).integers(0, NODES, 120_000, np.int32))
    pipe = bp.ItemSampler(bp.ItemSet(seeds, "seeds"), 20_000, seed=0)
    measure(benchmark, pipe.fetch_feature(store, ["x"]).copy_to("cpu"))
