"""The profiler and the meter of memory, in this process."""

import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np
import pytest
import torch

from dgl_runner.measure.harness import native, profiling, threads
from dgl_runner.measure.harness.clock import Stopwatch
from dgl_runner.measure.harness.memory import Meter

MB = 10**6


@pytest.fixture
def pool():
    """With a thread that is older than the call."""
    threads.await_observers()
    with ThreadPoolExecutor(1) as executor:
        executor.submit(int).result()
        yield executor
    threading.setprofile(None)


def observed(observer, function):
    Stopwatch.observer = observer.observe
    try:
        Stopwatch(disable_gc=True).time(function, (), {}, 1)
    finally:
        Stopwatch.observer = None
    return observer


def profile(function):
    """Each path's own seconds and calls."""
    report, paths, found = observed(profiling.Profiler(), function).report(1), [], {}
    for parent, frame, seconds, calls, _ in report["nodes"]:
        name = report["frames"][frame][0].rpartition("<locals>.")[2]
        paths.append(f"{paths[parent]} {name}".strip() if paths else "")
        found[paths[-1]] = seconds, calls
    return found


def compute():
    until = time.thread_time() + 0.02
    while time.thread_time() < until:
        sum(range(20_000))


def test_calls_are_counted_by_path_and_none_of_our_frames_shows():
    def items():
        yield from (1, 2, 3)

    def down(n):
        return n and down(n - 1)

    async def bench():
        for _ in range(2):
            [*items()].append(down(5))

    calls = {path: calls for path, (_, calls) in profile(bench).items() if path.startswith("bench")}
    assert calls == {"bench": 1, "bench items": 2, "bench down": 2, "bench list.append": 2}
    assert set(profile(items)) == {"", "items"}


def test_sleep_counts():
    assert profile(lambda: time.sleep(0.01))["<lambda> time.sleep"][0] > 0.008


def test_another_thread_s_work_is_below_the_function_that_waits_for_it(pool):
    def bench():
        pool.submit(time.sleep, 0.001).result()
        pool.submit(compute).result()

    found = profile(bench)
    assert found["bench (thread) compute"][1] == 1
    assert sum(seconds for path, (seconds, _) in found.items() if path.endswith("lock.acquire")) == 0


def test_torch_s_operators_have_their_names():
    square = torch.ones(300, 300)
    found = profile(lambda: square @ square.t().contiguous())
    assert {
        "<lambda> aten::matmul",
        "<lambda> torch._C.TensorBase.contiguous aten::contiguous",
    } <= found.keys()


def test_a_wide_recursion_makes_no_endless_tree(monkeypatch):
    monkeypatch.setattr(profiling, "_MANY_NODES", 50)

    def left(n):
        return n and (left(n - 1), right(n - 1))

    def right(n):
        return n and (left(n - 1), right(n - 1), middle(n - 1))

    def middle(n):
        return n and left(n - 1)

    assert len(profile(lambda: left(11))) < 100


def test_py_spy_s_samples_are_kept_by_python_function_without_our_own_and_the_interpreter_s():
    frames = [
        ("Table.look_up", "/lib/a.py"),
        ("find", "/lib/a.c"),
        ("PyObject_Repr", "/usr/lib/libpython3.11.so"),
        ("0x7f03", "libc.so.6"),
        ("Channel.receive", native.__file__),
        ("Stopwatch._call", native.__file__),
    ]
    shared = {"frames": [{"name": name, "file": file, "line": 1} for name, file in frames]}
    samples = [[5, 0, 1, 2], [5, 0, 1, 3], [5, 0], [4, 1], [5, 1]]
    assert native.native_parts({"shared": shared, "profiles": [{"samples": samples}]}) == [
        ["/lib/a.py", "look_up", (("find", "/lib/a.c", 1),), 2],
        ["/lib/a.py", "look_up", (), 1],
        ["", "", (("find", "/lib/a.c", 1),), 1],
    ]


def peak(function):
    return observed(Meter(), function).peak


MAKERS = {
    "bytearray": bytearray,
    "array": lambda n: np.empty(n, "u1"),
    "tensor": lambda n: torch.empty(n // 4),
}


@pytest.mark.parametrize("make", MAKERS.values(), ids=MAKERS)
def test_the_peak_is_that_of_the_call_alone(make):
    earlier = make(50 * MB)
    assert peak(lambda: len(make(10 * MB)) + len(earlier)) == pytest.approx(10 * MB, rel=0.01)


@pytest.mark.parametrize(("first", "second"), [("array", "tensor"), ("tensor", "array")])
def test_arrays_and_tensors_add_up_only_while_both_are_held(first, second):
    def bench(holds):
        one = MAKERS[first](10 * MB)
        time.sleep(0.001)
        if not holds:
            del one
        time.sleep(0.001)
        MAKERS[second](5 * MB).nbytes  # noqa: B018

    assert peak(lambda: bench(holds=False)) == pytest.approx(10 * MB, rel=0.01)
    assert peak(lambda: bench(holds=True)) == pytest.approx(15 * MB, rel=0.01)


@pytest.mark.parametrize("make", MAKERS.values(), ids=MAKERS)
def test_other_threads_memory_counts(pool, make):
    def bench():
        kept = [pool.submit(make, 4 * MB).result()]
        thread = threading.Thread(target=lambda: kept.append(make(6 * MB)))
        thread.start()
        thread.join()

    assert [peak(bench), peak(bench)] == pytest.approx([10 * MB] * 2, rel=0.02)


def test_the_peak_of_each_gpu_in_use_comes_on_top(monkeypatch):
    held, most = {0: 70 * MB, 2: 5 * MB}, {0: 900 * MB, 2: 900 * MB}
    cuda = SimpleNamespace(
        is_initialized=lambda: True,
        device_count=lambda: 3,
        current_device=lambda: 0,
        memory_reserved=lambda device: device in held,
        synchronize=lambda device: None,
        memory_allocated=held.__getitem__,
        max_memory_allocated=most.__getitem__,
        reset_peak_memory_stats=lambda device: most.update({device: held[device]}),
    )
    monkeypatch.setitem(sys.modules, "torch.cuda", cuda)

    def bench():
        most.update({0: most[0] + 20 * MB, 2: most[2] + 3 * MB})
        bytearray(MB)

    assert peak(bench) == pytest.approx(24 * MB, rel=0.01)
