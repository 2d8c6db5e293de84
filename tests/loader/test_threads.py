import threading

import pytest

import boltpipe as bp
from boltpipe import _threads
from tests.loader.batches import plain, wait_until

RUNNERS = pytest.mark.parametrize(
    "ahead",
    [lambda pipe: pipe.prefetch(3), lambda pipe: bp.DataLoader(pipe, num_threads=3)],
    ids=["prefetch", "pool"],
)


def our_threads():
    return [thread for thread in threading.enumerate() if thread.name.startswith("boltpipe")]


def numbers(count):
    return bp.ItemSampler(bp.ItemSet(count), 1).transform(lambda batch: int(batch.seeds))


@pytest.fixture(autouse=True)
def every_batch_is_worth_a_thread(monkeypatch):
    monkeypatch.setattr(_threads, "_WORTH_THREADS_SECONDS", 0)
    wait_until(lambda: not our_threads())


@pytest.mark.parametrize("num_threads", [2, 5])
def test_threads_yield_the_same_batches(make_pipe, num_threads):
    options = {"count": 200, "batch_size": 2}
    assert plain(bp.DataLoader(make_pipe(**options), num_threads=num_threads)) == plain(make_pipe(**options))


def test_batches_are_made_at_the_same_time():
    together = threading.Barrier(3, timeout=30)

    def meet(number):
        if number >= 2:
            together.wait()
        return number

    assert list(bp.DataLoader(numbers(8).transform(meet), num_threads=3)) == list(range(8))


def test_quick_batches_return_to_the_consumers_thread(monkeypatch):
    pipe = numbers(100).transform(lambda number: (number, threading.get_ident()))
    batches = iter(bp.DataLoader(pipe, num_threads=2))
    early = [next(batches) for _ in range(5)]
    monkeypatch.setattr(_threads, "_WORTH_THREADS_SECONDS", 1000)
    order, makers = zip(*early, *batches, strict=True)
    assert list(order) == list(range(100))
    assert makers[4] != threading.get_ident()
    assert set(makers[50:]) == {threading.get_ident()}


@RUNNERS
def test_an_early_break_ends_the_threads(ahead):
    made = []
    for number in ahead(numbers(1000).transform(lambda number: made.append(number) or number)):
        if number == 5:
            assert our_threads()
            break
    assert our_threads() == []
    assert len(made) <= 10


@RUNNERS
def test_an_error_arrives_in_its_turn_and_ends_the_threads(ahead):
    received = []
    with pytest.raises(ZeroDivisionError):
        received.extend(ahead(numbers(20).transform(lambda number: number + 0 // (number - 6))))
    assert received == list(range(6))
    assert our_threads() == []


@RUNNERS
def test_work_ahead_never_changes_a_batch_that_is_held(ahead):
    store = bp.BasicFeatureStore({("node", None, "x"): bp.ItemSet(30)[:].repeat(80_000, 1).t()})
    pipe = bp.ItemSampler(bp.ItemSet(30), 1).fetch_feature(store, ["x"])
    held = [batch.node_features["x"][0, -3:] for batch in ahead(pipe) if batch.seeds % 2]
    assert plain(held) == [[row] * 3 for row in range(1, 30, 2)]
