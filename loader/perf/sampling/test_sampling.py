"""Whole epochs of each further way to sample. Every call runs the same epoch."""

import hashlib

import numpy as np
import pytest
import torch

import boltpipe as bp
from boltpipe._minibatch import tensors_in

NODES, EDGES = 20_000, 300_000
SIZES = pytest.mark.parametrize(("count", "size"), [(320, 16), (1024, 1024)], ids=["small", "large"])


@pytest.fixture(scope="module")
def ends():
    return np.random.default_rng(0).integers(0, NODES, (2, EDGES), np.int32)


@pytest.fixture(scope="module")
def graph(ends):
    rng = np.random.default_rng(1)
    weights = {"even": rng.random(EDGES, np.float32), "skewed": 1 / (1 - rng.random(EDGES, np.float32))}
    return bp.from_edges(*ends, NODES, edge_attributes=weights)


@pytest.fixture(scope="module")
def typed(ends):
    cites, writes = np.split(ends, 2, axis=1)
    return bp.from_edges(
        {"paper:cites:paper": cites, "author:writes:paper": writes, "paper:by:author": writes[::-1]}
    )


def items(item_set, size):
    return bp.ItemSampler(item_set, size, shuffle=True, seed=0)


def measure(benchmark, loader, rewind=None):
    def epoch(look=lambda batch: None):
        rewind() if rewind else loader.set_epoch(0)
        return len([look(batch) for batch in loader])

    found = hashlib.sha256()
    epoch(
        lambda batch: [found.update(each.contiguous().numpy()) for each in tensors_in(batch)]
    )  # this compiles too
    assert benchmark(epoch) == len(loader)
    benchmark.extra_info["digest"] = found.hexdigest()


@pytest.mark.parametrize("weights", ["even", "skewed"])
def test_weighted(benchmark, graph, weights):
    measure(benchmark, items(bp.ItemSet(512), 512).sample_neighbor(graph, [5, 5], prob_name=weights))


def test_labor(benchmark, graph):
    measure(benchmark, items(bp.ItemSet(512), 512).sample_layer_neighbor(graph, [5, 5]))


@SIZES
def test_types(benchmark, typed, count, size):
    seeds = bp.HeteroItemSet({"paper": bp.ItemSet(count)})
    measure(benchmark, items(seeds, size).sample_neighbor(typed, [[5, 5, 5], 10]))


def test_links_without_their_edges(benchmark, graph, ends):
    pipe = items(bp.ItemSet(ends.T[:1024]), 256).sample_uniform_negative(graph, 2)
    measure(benchmark, pipe.sample_neighbor(graph, [5, 5]).exclude_seed_edges(include_reverse_edges=True))


@SIZES
@pytest.mark.parametrize("loader", ["NeighborLoader", "LinkNeighborLoader"])
def test_pyg(benchmark, ends, loader, count, size):
    pyg = pytest.importorskip("torch_geometric", reason="needs PyG: pip install torch-geometric")
    import boltpipe.pyg

    data = pyg.data.Data(torch.arange(NODES * 8.0).view(NODES, 8), torch.from_numpy(ends).long())
    options = {"input_nodes": range(count)}
    if loader == "LinkNeighborLoader":
        options = {"edge_label_index": data.edge_index[:, :count], "neg_sampling_ratio": 1}
    batches = getattr(boltpipe.pyg, loader)(data, [10, 5], batch_size=size, shuffle=True, **options)
    measure(benchmark, batches, rewind=lambda: torch.manual_seed(0))
