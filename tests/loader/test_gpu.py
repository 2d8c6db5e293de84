"""These need a CUDA device. With BOLTPIPE_REQUIRE_GPU=1, they fail without one."""

import pytest
import torch

import boltpipe as bp
from tests.loader.batches import one_batch, plain


def fetching(graph, store):
    sampler = bp.ItemSampler(bp.ItemSet(200), 16, shuffle=True, seed=0)
    return sampler.sample_neighbor(graph, [3, 3]).fetch_feature(store, ["x"], ["e"])


@pytest.mark.parametrize("options", [{}, {"num_threads": 2}, {"num_workers": 2}])
@pytest.mark.parametrize("features_on_gpu", [False, True])
def test_batches_arrive_whole(gpu, graph, store, features_on_gpu, options):
    pipe = fetching(graph, store.to(gpu) if features_on_gpu else store).copy_to(gpu)
    batches = list(bp.DataLoader(pipe, **options))
    for batch in batches:
        tensors = (batch.seeds, batch.node_features["x"], batch.sampled_subgraphs[0].sampled_csc.indices)
        assert {tensor.device for tensor in tensors} == {gpu}
    assert plain(batches) == plain(fetching(graph, store))


def test_features_are_gathered_straight_into_pinned_memory(gpu, graph, store):
    pipe = fetching(graph, store).transform(lambda batch: batch.node_features["x"].is_pinned())
    assert (set(pipe.copy_to(gpu)), set(pipe)) == ({True}, {False})


def test_epochs_reuse_the_memory_of_earlier_ones(gpu):
    store = bp.BasicFeatureStore({("node", None, "x"): torch.ones(8, 2**22)})
    pipe, before = (
        bp.ItemSampler(bp.ItemSet(8), 1).fetch_feature(store, ["x"]).copy_to(gpu),
        torch.cuda.memory_reserved(),
    )
    assert sum(float(batch.node_features["x"][0, 0]) for _ in range(20) for batch in pipe) == 160
    assert torch.cuda.memory_reserved() - before < 16 * 2**24


@pytest.mark.filterwarnings("ignore:Sparse")
def test_a_matrix_arrives_and_multiplies(gpu, graph, store):
    pipe = fetching(graph, store).transform(
        lambda batch: batch.sampled_subgraphs[0].to_pyg(batch.node_features["x"], layout=torch.sparse_csr)
    )
    expected = [matrix @ x for (x, _), matrix, _ in pipe]
    pipe.set_epoch(0)
    assert plain([matrix @ x for (x, _), matrix, _ in pipe.copy_to(gpu).prefetch()]) == plain(expected)


@pytest.mark.parametrize("own_stream", [False, True])
@pytest.mark.parametrize("prefetch", [False, True])
def test_a_busy_gpu_never_reads_a_batch_too_early_or_too_late(gpu, own_stream, prefetch):
    store = bp.BasicFeatureStore({("node", None, "x"): torch.arange(40.0).repeat(2**21, 1).t()})
    pipe = bp.ItemSampler(bp.ItemSet(40), 1).fetch_feature(store, ["x"]).copy_to(gpu)
    with torch.cuda.stream(torch.cuda.Stream(gpu) if own_stream else None):
        work, ranges = torch.eye(4096, device=gpu), []
        for batch in pipe.prefetch() if prefetch else pipe:
            early = batch.node_features["x"].aminmax()
            work = work @ work
            ranges.append(torch.stack([*early, *batch.node_features["x"].aminmax()]))
        assert torch.stack(ranges).tolist() == [[row] * 4 for row in range(40)]


def test_a_bad_id_is_an_error_that_leaves_the_gpu_usable(gpu, store):
    with pytest.raises(IndexError, match="id 200"):
        list(one_batch([200]).fetch_feature(store.to(gpu), ["x"]))
    assert torch.ones(2, device=gpu).sum().item() == 2


def test_features_follow_a_batch_that_is_already_on_the_gpu(gpu, store):
    (batch,) = one_batch([1]).copy_to(gpu).transform(lambda batch: batch).fetch_feature(store, ["x"])
    assert (batch.node_features["x"].device, batch.node_features["x"].tolist()) == (gpu, [[3, 4, 5]])
