"""Stages that work ahead in threads. Nothing polls, and no thread ever waits for the consumer."""

import sys
import time
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import closing
from itertools import islice
from typing import Any

from boltpipe import _checks
from boltpipe._epochs import Epoch
from boltpipe._pipe import Pipe, Stage, Step, Stream, run_steps, split_steps
from boltpipe._thread_state import ThreadState
from boltpipe._torch_pipes import IterDataPipe, find_dps, traverse_dps

_END = object()
# How long closing waits for work in progress. Past it, the thread ends by itself when that work does.
_GRACE_SECONDS = 1.0
# Below this much time a batch, threads lose more in passing the GIL around than they gain.
_WORTH_THREADS_SECONDS = 0.001
_REVIEW_EVERY = 32
_UNTIMED = 15


class Prefetcher(Stage):
    """The stage behind `.prefetch`."""

    def __init__(self, datapipe: IterDataPipe[Any], buffer_size: int = 2) -> None:
        super().__init__(datapipe)
        self._depth = _checks.integer("buffer_size", buffer_size, 1, _checks.MAX_PARALLEL)

    def _open(self, epoch: Epoch) -> Stream:
        return read_ahead(self._upstream._open(epoch), self._depth, _copies_to_cuda(self))


def _copies_to_cuda(pipe: Pipe) -> bool:
    return any(stage._uses_cuda for stage in find_dps(traverse_dps(pipe), Stage))


def _submit(executor: ThreadPoolExecutor, uses_cuda: bool, *call: Any) -> Future[tuple[ThreadState, Any]]:
    state = ThreadState(uses_cuda)
    return executor.submit(lambda: (state, state.run(*call)))


def _receive(future: Future[tuple[ThreadState, Any]]) -> Any:
    state, result = future.result()
    return state.hand_over(result)


def read_ahead(stream: Stream, depth: int, uses_cuda: bool) -> Stream:
    executor = ThreadPoolExecutor(1, "boltpipe-prefetch")
    pending: deque[Future[Any]] = deque()
    try:
        pending.extend(_submit(executor, uses_cuda, next, stream, _END) for _ in range(depth))
        while (batch := _receive(pending[0])) is not _END:
            pending.popleft()
            pending.append(_submit(executor, uses_cuda, next, stream, _END))
            yield batch
    finally:
        if running := _stop(executor, pending):
            running[-1].add_done_callback(lambda _: stream.close())
        else:
            stream.close()


def _stop(
    executor: ThreadPoolExecutor, pending: deque[Future[Any]], exiting: Callable[[], bool] = sys.is_finalizing
) -> list[Future[Any]]:
    """Cancel what has not started, and return what is still running after the grace period."""
    if exiting():  # Python has joined the threads, and may have emptied every module's globals
        return []
    started = [future for future in reversed(pending) if not future.cancel()]
    pending.clear()
    running = list(wait(started, _GRACE_SECONDS).not_done)
    executor.shutdown(wait=not running)
    return running


class ThreadPool(Stage):
    """Runs the steps at the end of `datapipe` on several batches at once, and keeps their order.

    Batches are the same either way, so quick ones are simply made in the consumer's thread.
    """

    def __init__(self, datapipe: IterDataPipe[Any], num_threads: int) -> None:
        super().__init__(datapipe)
        self._num_threads = num_threads
        self._pace = _Pace()

    def _open(self, epoch: Epoch) -> Stream:
        head, steps = split_steps(self._upstream)
        return self._run(head._open(epoch), steps)

    def _run(self, stream: Stream, steps: list[Step]) -> Stream:
        with closing(stream):
            while (batch := next(stream, _END)) is not _END:
                if self._pace.threads_pay:
                    yield from self._in_threads(batch, stream, steps)
                else:
                    yield self._pace.run_here(steps, batch)
                    # Even the clock would slow the quickest batches, so most of them go untimed.
                    for batch in islice(stream, 0 if self._pace.last_was_slow else _UNTIMED):
                        yield run_steps(steps, batch)

    def _in_threads(self, first: Any, stream: Stream, steps: list[Step]) -> Stream:
        executor = ThreadPoolExecutor(self._num_threads, "boltpipe-thread")
        pending = deque([_submit(executor, False, _with_cpu_time, steps, first)])
        failure = None
        try:
            while pending:
                # One more than there are threads, so that none idles while a batch is handed over.
                room = self._num_threads + 1 - len(pending) if self._pace.threads_pay else 0
                try:
                    for batch in islice(stream, room):
                        pending.append(_submit(executor, False, _with_cpu_time, steps, batch))
                except Exception as error:
                    # The batches before the failure are delivered first, as they are without threads.
                    failure = error
                batch, seconds = _receive(pending[0])
                pending.popleft()
                self._pace.note_cpu_time(seconds)
                yield batch
        finally:
            _stop(executor, pending)
        if failure is not None:
            raise failure


class _Pace:
    """Decides whether threads pay, from what batches have cost."""

    def __init__(self) -> None:
        self.threads_pay = False
        self.last_was_slow = False
        self._cpu_times: list[float] = []

    def run_here(self, steps: list[Step], batch: Any) -> Any:
        start = time.perf_counter()
        batch = run_steps(steps, batch)
        slow = time.perf_counter() - start >= _WORTH_THREADS_SECONDS
        self.threads_pay, self.last_was_slow = slow and self.last_was_slow, slow
        return batch

    def note_cpu_time(self, seconds: float) -> None:
        # In a thread the wall clock includes waiting for the GIL, which would make any batch look slow.
        self._cpu_times.append(seconds)
        if len(self._cpu_times) >= _REVIEW_EVERY:
            self.threads_pay = sum(self._cpu_times) >= _REVIEW_EVERY * _WORTH_THREADS_SECONDS
            self._cpu_times.clear()


def _with_cpu_time(steps: list[Step], batch: Any) -> tuple[Any, float]:
    start = time.thread_time()
    return run_steps(steps, batch), time.thread_time() - start
