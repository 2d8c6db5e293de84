"""Which clock a sample is read from. The bounds hold however busy the machine is."""

import subprocess
import sys
import threading
import time
from types import SimpleNamespace

import pytest

from dgl_runner.measure.harness import clock, portable
from dgl_runner.measure.readings import seconds_per_call

needs_schedstat = pytest.mark.skipif(clock.system.scheduling() is None, reason="no scheduler statistics here")


def burn(seconds=0.03):
    end = time.thread_time() + seconds
    while time.thread_time() < end:
        pass


def in_a_thread():
    thread = threading.Thread(target=burn)
    thread.start()
    thread.join()


def in_a_child():
    subprocess.run([sys.executable, "-c", "sum(range(10**6))"], check=True)


def timed(function, *args):
    watch = clock.Stopwatch(disable_gc=False)
    watch.time(function, args, {}, 1)
    return watch


@pytest.fixture
def childless(monkeypatch):
    """Other tests may have left this process with children."""
    monkeypatch.setattr(clock.system, "has_children", lambda: False)


@needs_schedstat
def test_sleep_counts(childless):
    watch = timed(time.sleep, 0.05)
    assert watch.net_known
    assert 0.04 <= watch.net <= watch.wall


def test_waiting_for_a_core_does_not_count(childless, monkeypatch):
    monkeypatch.setattr(clock.system, "scheduling", iter([(1.0, 7), (1.03, 8)]).__next__)
    watch = timed(time.sleep, 0.05)
    assert watch.net == pytest.approx(watch.wall - 0.03)


@needs_schedstat
@pytest.mark.parametrize("work", [in_a_thread, in_a_child])
def test_work_elsewhere_is_noticed(work):
    assert timed(work).others > 0.005


@needs_schedstat
def test_a_living_child_rules_out_the_net_clock():
    with subprocess.Popen([sys.executable, "-c", "import sys; sys.stdin.read()"], stdin=subprocess.PIPE):
        assert not timed(int).net_known


def test_a_system_without_statistics_has_wall_time(monkeypatch):
    monkeypatch.setattr(clock, "system", portable)
    watch = timed(time.sleep, 0.01)
    assert not watch.net_known
    assert watch.wall >= 0.009


def test_cuda_is_synchronised_around_the_calls_on_the_devices_in_use(monkeypatch):
    events = []
    cuda = SimpleNamespace(
        is_initialized=lambda: True,
        device_count=lambda: 3,
        current_device=lambda: 0,
        memory_reserved=lambda device: 512 * (device == 2),
        synchronize=events.append,
    )
    monkeypatch.setitem(sys.modules, "torch.cuda", cuda)
    assert not timed(events.append, "call").net_known
    assert events == [0, 2, "call", 0, 2]


@pytest.mark.parametrize(
    ("head", "seconds"),
    [
        ({}, 0.5),
        ({"others": 0.01}, 0.5),
        ({"others": 0.5}, 1.5),
        ({"others": 0.5, "timings": 10**6}, 0.5),
        ({"net": None}, 1.5),
    ],
)
def test_both_sides_get_wall_time_when_either_needs_it(head, seconds):
    reading = {"calls": 2, "timings": 1, "wall": 3.0, "net": 1.0, "others": 0.0}
    assert seconds_per_call({"base": [reading], "head": [reading | head]}) == {
        "base": [seconds],
        "head": [seconds],
    }
