"""The way to a GPU, on fake ones. `test_gpu.py` needs a real one."""

import pytest
import torch

import boltpipe as bp
from boltpipe import _threads
from boltpipe._minibatch import tensors_in
from boltpipe._thread_state import keep_for
from tests.loader.batches import one_batch, plain
from tests.loader.fake_gpu import FakeGpus


@pytest.fixture
def gpus(monkeypatch):
    monkeypatch.setattr(_threads, "_WORTH_THREADS_SECONDS", 0)
    return FakeGpus(monkeypatch)


def items():
    return bp.ItemSampler(bp.ItemSet(24), 4, seed=0)


def same(batch):
    return batch


def test_each_gpu_has_one_side_stream_for_all_epochs_and_pipes(gpus):
    for device in ("cuda:0", "cuda:1", "cuda"):
        pipe = items().copy_to(device)
        assert len([*pipe, *pipe]) == 12
    assert [stream.device.index for stream in gpus.streams] == [0, 1]
    assert {copy.stream for copy in gpus.copies} == set(gpus.streams)


def test_a_pipe_without_a_gpu_does_not_start_cuda(gpus):
    assert len(list(bp.DataLoader(items().transform(same), num_threads=2).prefetch())) == 6
    assert not torch.cuda.is_initialized()


def test_every_helper_thread_has_the_loops_device(gpus):
    seen = []
    note = lambda batch: seen.append(torch.cuda.current_device()) or batch  # noqa: E731
    pipe = (
        bp.DataLoader(items().transform(note), num_threads=2).prefetch().copy_to("cuda").map(note).prefetch()
    )
    with torch.cuda.device("cuda:1"):
        assert {batch.seeds.device.index for batch in pipe} == {1}
    assert seen == [1] * 12


@pytest.mark.parametrize("streams", [0, 1, 3], ids=["default stream", "own stream", "changing streams"])
@pytest.mark.parametrize("features_on_gpu", [False, True])
@pytest.mark.parametrize(
    "after", [same, lambda pipe: pipe.prefetch(), lambda pipe: pipe.map(same).prefetch(3)]
)
def test_the_consumers_stream_may_read_every_tensor(gpus, graph, store, after, features_on_gpu, streams):
    store = store.to("cuda") if features_on_gpu else store
    gpus.copies.clear()
    pipe = items().sample_neighbor(graph, [2]).fetch_feature(store, ["x"], ["e"]).copy_to("cuda")
    batches = iter(after(bp.DataLoader(pipe, num_threads=2)))
    own = [torch.cuda.Stream("cuda:0") for _ in range(streams)] or [torch.cuda.current_stream()]
    for turn in range(6):
        with torch.cuda.stream(own[turn % len(own)]):
            assert [gpus.is_safe(each) for each in tensors_in(next(batches))] == [True] * 8
    batches.close()
    assert [copy for copy in gpus.copies if copy.blocking or not copy.pinned] == []
    assert gpus.round_trips == 0


class Holder:
    def __init__(self, tensor):
        self.parts = {"only": tensor}

    def to(self, device):
        return type(self)(self.parts["only"].to(device))


class Overlapping(Holder):
    def to(self, device, non_blocking=False):
        return Overlapping(self.parts["only"].to(device, non_blocking=non_blocking))


class Opaque:
    def to(self, device):
        moved = torch.ones(1).to(device)
        return lambda: moved


def test_objects_that_move_themselves_are_safe_and_overlap_where_they_can(gpus):
    with torch.cuda.stream(torch.cuda.Stream("cuda:0")):
        pipe = one_batch([0]).transform(
            lambda batch: [Holder(batch.seeds), Overlapping(batch.seeds), Opaque()]
        )
        ((holder, overlapping, opaque),) = pipe.copy_to("cuda")
        tensors = [holder.parts["only"], overlapping.parts["only"], opaque()]
        assert [gpus.is_safe(each) for each in tensors] == [True] * 3
    assert [each.made.stream is gpus.streams[1] for each in tensors] == [True, True, False]
    assert not tensors[1].made.blocking


@pytest.mark.slow
def test_pygs_data_is_copied_from_pinned_memory_tensor_by_tensor(gpus, pyg):
    data = pyg.data.HeteroData({"a": {"x": torch.ones(2), "parts": [torch.ones(1)]}})
    with torch.cuda.stream(torch.cuda.Stream("cuda:0")):
        (moved,) = one_batch([0]).transform(lambda batch: data).copy_to("cuda")
        assert gpus.is_safe(moved["a"].x)
        assert gpus.is_safe(moved["a"].parts[0])
    assert [(copy.blocking, copy.pinned, copy.stream) for copy in gpus.copies] == [
        (False, True, gpus.streams[1])
    ] * 2
    assert data["a"].x.is_cpu


@pytest.mark.filterwarnings("ignore:Sparse")
@pytest.mark.parametrize(
    ("layout", "parts"), [(torch.sparse_coo, 2), (torch.sparse_csr, 3), (torch.sparse_csc, 3)]
)
def test_a_sparse_tensor_is_recorded_by_its_parts(monkeypatch, layout, parts):
    recorded = []
    monkeypatch.setattr(torch.Tensor, "record_stream", lambda tensor, _: recorded.append(tensor.layout))
    keep_for(None, [torch.eye(3).to_sparse(layout=layout)])
    assert recorded == [torch.strided] * parts


@pytest.mark.parametrize(
    "between",
    [
        same,
        lambda pipe: pipe.transform(same),
        lambda pipe: bp.DataLoader(pipe, num_threads=2).map(same).prefetch(),
    ],
)
def test_features_are_gathered_into_pinned_memory_only_on_the_way_to_a_gpu(gpus, store, between):
    pipe = between(items().fetch_feature(store, ["x"]))
    assert [batch.node_features["x"].made.pinned for batch in pipe.copy_to("cuda")] == [True] * 6
    assert [each for each in gpus.staged if each.is_floating_point()] == []
    assert not any(batch.node_features["x"].is_pinned() for batch in pipe)


def test_an_early_copy_waits_until_our_stages_are_done(gpus, graph, store):
    def stages(pipe):
        return pipe.sample_neighbor(graph, [2]).fetch_feature(store, ["x"])

    early = list(stages(items().copy_to("cuda")))
    assert plain(early) == plain(stages(items()))
    assert all(gpus.is_safe(each) for each in tensors_in(early))
    assert (gpus.round_trips, [copy for copy in gpus.copies if copy.blocking]) == (0, [])


def test_features_follow_ids_that_are_on_the_gpu_without_a_blocking_copy(gpus, store):
    (batch,) = one_batch([1]).copy_to("cuda").transform(same).fetch_feature(store, ["x"])
    rows = batch.node_features["x"]
    assert (rows.tolist(), rows.made.pinned, rows.made.blocking) == ([[3, 4, 5]], True, False)
