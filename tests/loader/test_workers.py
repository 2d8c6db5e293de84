import gc
import multiprocessing
import os
import subprocess
import sys
import threading

import psutil
import pytest
import torch

import boltpipe as bp
from tests.loader.batches import one_batch, plain, seeds_of, wait_until

pytestmark = pytest.mark.slow


def numbers(count=40):
    return bp.ItemSampler(bp.ItemSet(count), 1, seed=0)


def maker(batch):
    return os.getpid()


def unchanged(batch):
    return batch


def random_number(batch):
    return float(torch.rand(()))


def bulky(batch):
    return batch.seeds.to(torch.bfloat16).repeat(3_000_000)


class UnpicklableError(Exception):
    def __init__(self, one, two):
        super().__init__(f"{one} and {two}")


def fail_on_five(batch):
    if batch.seeds == 5:
        raise KeyError("five")
    return batch


def fail_oddly(batch):
    raise UnpicklableError("this", "that")


def stick_after_first(batch):
    if batch.seeds > 0:
        threading.Event().wait(600)
    return os.getpid()


class IsShared:
    def __init__(self, graph):
        self.graph = graph

    def __call__(self, batch):
        return self.graph.indices.is_shared(), int(self.graph.indices[0])


@pytest.fixture(autouse=True)
def no_worker_outlives_its_loader():
    gc.collect()
    before = set(multiprocessing.active_children())
    yield
    gc.collect()
    assert set(multiprocessing.active_children()) <= before


@pytest.mark.parametrize(("persistent", "processes"), [(True, 2), (False, 4)])
def test_workers_persist_if_asked_to(persistent, processes):
    loader = bp.DataLoader(numbers(6).transform(maker), 2, persistent)
    pids = {*loader, *loader}
    assert len(pids) == processes
    assert os.getpid() not in pids
    assert sum(map(psutil.pid_exists, pids)) == (2 if persistent else 0)
    loader.close()
    assert not any(map(psutil.pid_exists, pids))


@pytest.mark.parametrize("persistent", [True, False])
def test_the_epoch_after_an_early_break_is_whole(make_pipe, persistent):
    loader, bare = bp.DataLoader(make_pipe(), 2, persistent, num_threads=2), make_pipe()
    next(iter(loader))
    bare.set_epoch(1)
    assert plain(loader) == plain(bare)


@pytest.mark.filterwarnings("error:sampling does not run")
def test_workers_sample_after_an_early_copy_to_the_cpu_and_stop_at_a_late_one(graph):
    early = one_batch([0]).copy_to("cpu").transform(unchanged).sample_neighbor(graph, [1])
    assert list(bp.DataLoader(early.transform(maker), 1)) != [os.getpid()]
    assert list(bp.DataLoader(early.copy_to("cpu").transform(maker), 1)) == [os.getpid()]


def test_a_break_does_not_wait_for_a_stuck_worker():
    pid = next(iter(bp.DataLoader(numbers().transform(stick_after_first), 1, persistent_workers=False)))
    assert not psutil.pid_exists(pid)


def test_an_error_keeps_its_type_and_its_turn():
    loader, received = bp.DataLoader(numbers().transform(fail_on_five), 2), []
    with pytest.raises(KeyError, match="five") as caught:
        received.extend(loader)
    assert seeds_of(received) == [[0], [1], [2], [3], [4]]
    assert "in fail_on_five" in caught.value.__notes__[0]
    assert multiprocessing.active_children() == []
    with pytest.raises(RuntimeError, match="UnpicklableError: this and that"):
        list(bp.DataLoader(numbers().transform(fail_oddly), 1))


def test_a_killed_worker_is_an_error_and_the_next_epoch_starts_afresh():
    loader = bp.DataLoader(numbers().transform(maker), 2)
    batches = iter(loader)
    pid = next(batches)
    psutil.Process(pid).kill()
    with pytest.raises(
        RuntimeError, match=rf"worker \(pid {pid}\) (was killed by signal 9|ended with exit code)"
    ):
        list(batches)
    assert multiprocessing.active_children() == []
    pids = list(loader)
    assert len(pids) == 40

    psutil.Process(pids[0]).kill()
    wait_until(lambda: len(multiprocessing.active_children()) == 1)
    assert len(list(loader)) == 40


def test_batches_larger_than_a_socket_arrive_and_stay_whole():
    batches = list(bp.DataLoader(numbers(6).transform(bulky), 2))
    assert [(batch.dtype, len(batch), batch.min(), batch.max()) for batch in batches] == [
        (torch.bfloat16, 3_000_000, number, number) for number in range(6)
    ]


def test_a_transformers_random_numbers_differ_by_batch_and_not_by_worker():
    one, three = (list(bp.DataLoader(numbers(9).transform(random_number), count)) for count in (1, 3))
    assert one == three
    assert len(set(one)) == 9


def test_torchs_stages_see_the_whole_stream(make_pipe):
    def build():
        return make_pipe().filter(lambda batch: int(batch.seeds[0]) % 2 == 0).zip(numbers(3))

    assert plain(bp.DataLoader(build(), 2)) == plain(build()) != []


def test_a_rewritten_graph_does_not_get_the_old_graphs_workers():
    first = one_batch([1])
    loader = bp.DataLoader(first.transform(unchanged), 1)
    assert seeds_of(loader) == [[1]]
    ((changed, _),) = bp.replace_dp(bp.traverse_dps(loader), first, one_batch([2])).values()
    assert (seeds_of(changed), seeds_of(loader)) == ([[2]], [[1]])


def test_spawned_workers_share_the_graphs_memory():
    graph = bp.fused_csc_sampling_graph([0, 1, 2], torch.tensor([1, 0], dtype=torch.int32))
    loader = bp.DataLoader(numbers(1).transform(IsShared(graph)), 1, multiprocessing_context="spawn")
    assert list(loader) == [(True, 1)]
    graph.indices[0] = 0
    assert list(loader) == [(True, 0)]


def test_a_lambda_under_spawn_says_what_to_do():
    loader = bp.DataLoader(numbers().transform(lambda batch: batch), 1, multiprocessing_context="spawn")
    with pytest.raises(Exception, match="top-level functions"):
        list(loader)


def test_workers_of_torchs_loader_are_refused():
    batches = iter(torch.utils.data.DataLoader(numbers(), batch_size=None, num_workers=1))
    with pytest.raises(RuntimeError, match=r"use boltpipe\.DataLoader"):
        next(batches)
    batches._shutdown_workers()  # left to the garbage collector, this takes five seconds


PROGRAM = """
import multiprocessing, sys, time
import boltpipe as bp
items = bp.ItemSampler(bp.ItemSet(10**6), 1)
slowly = items.transform(lambda batch: time.sleep(0.01) or batch)
unfinished = [iter(bp.DataLoader(items.prefetch(), 2, False)), iter(bp.DataLoader(slowly, num_threads=2))]
sys.modules["held"] = bp.held = sys.held = sys.modules[__name__]  # so that they are closed late in the exit
[next(each) for each in unfinished * 4]
print(*[child.pid for child in multiprocessing.active_children()], flush=True)
sys.stdin.read()
"""


@pytest.mark.parametrize("killed", [False, True])
def test_workers_end_with_a_program_that_left_an_epoch_unfinished(killed):
    pipe = subprocess.PIPE
    with subprocess.Popen([sys.executable, "-c", PROGRAM], stdin=pipe, stdout=pipe, stderr=pipe) as program:
        pids = [int(pid) for pid in program.stdout.readline().split()]
        if killed:
            program.kill()
        _, errors = program.communicate(timeout=60)
    assert len(pids) == 2
    assert killed or (program.returncode, errors) == (0, b"")
    wait_until(lambda: not any(map(is_running, pids)))


def is_running(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False
