"""Stages that work ahead in threads. Nothing polls, and no thread ever waits for the consumer."""

import time
from collections import deque
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import closing
from typing import Any

from boltpipe import _checks
from boltpipe._epochs import Epoch
from boltpipe._pipe import Stage, Step, Stream, run_steps, split_steps
from boltpipe._torch_pipes import IterDataPipe

_END = object()
# How long closing waits for work in progress. Past it, the thread ends by itself when that work does.
_GRACE_SECONDS = 1.0
# Below this much time a batch, threads lose more in passing the GIL around than they gain.
_WORTH_THREADS_SECONDS = 0.001
_STREAK = 2


class Prefetcher(Stage):
    """The stage behind `.prefetch`."""

    def __init__(self, datapipe: IterDataPipe[Any], buffer_size: int = 2) -> None:
        super().__init__(datapipe)
        self._depth = _checks.integer("buffer_size", buffer_size, 1, _checks.MAX_PARALLEL)

    def _open(self, epoch: Epoch) -> Stream:
        return read_ahead(self._upstream._open(epoch), self._depth)


def read_ahead(stream: Stream, depth: int) -> Stream:
    executor = ThreadPoolExecutor(1, "boltpipe-prefetch")
    pending: deque[Future[Any]] = deque()
    try:
        pending.extend(executor.submit(next, stream, _END) for _ in range(depth))
        while (batch := pending[0].result()) is not _END:
            pending.popleft()
            pending.append(executor.submit(next, stream, _END))
            yield batch
    finally:
        if running := _stop(executor, pending):
            running[-1].add_done_callback(lambda _: stream.close())
        else:
            stream.close()


def _stop(executor: ThreadPoolExecutor, pending: deque[Future[Any]]) -> list[Future[Any]]:
    """Cancel what has not started, and return what is still running after the grace period."""
    started = [future for future in reversed(pending) if not future.cancel()]
    pending.clear()
    running = list(wait(started, _GRACE_SECONDS).not_done)
    executor.shutdown(wait=not running)
    return running


class ThreadPool(Stage):
    """Runs the steps at the end of `datapipe` on several batches at once, and keeps their order."""

    def __init__(self, datapipe: IterDataPipe[Any], num_threads: int) -> None:
        super().__init__(datapipe)
        self._num_threads = num_threads
        self._streak = 0

    def _open(self, epoch: Epoch) -> Stream:
        head, steps = split_steps(self._upstream)
        return self._run(head._open(epoch), steps)

    def _run(self, stream: Stream, steps: list[Step]) -> Stream:
        with closing(stream):
            while True:
                while self._streak < _STREAK:
                    if (batch := next(stream, _END)) is _END:
                        return
                    yield self._note(*_timed(steps, batch))
                if not (yield from self._in_threads(stream, steps)):
                    return

    def _note(self, batch: Any, seconds: float) -> Any:
        """Count slow batches up and quick ones down, so that one odd batch does not change the mode."""
        change = 1 if seconds >= _WORTH_THREADS_SECONDS else -1
        self._streak = min(max(self._streak + change, 0), 2 * _STREAK)
        return batch

    def _in_threads(self, stream: Stream, steps: list[Step]) -> Any:
        """Yield batches for as long as threads pay. Returns whether `stream` may hold more."""
        executor = ThreadPoolExecutor(self._num_threads, "boltpipe-thread")
        pending: deque[Future[Any]] = deque()
        more, failure = True, None
        try:
            while True:
                while more and self._streak >= _STREAK and len(pending) <= self._num_threads:
                    try:
                        batch = next(stream, _END)
                    except Exception as error:
                        # The batches before the failure are delivered first, as they are without threads.
                        batch, failure = _END, error
                    if more := batch is not _END:
                        pending.append(executor.submit(_timed, steps, batch))
                if not pending:
                    break
                yield self._note(*pending.popleft().result())
        finally:
            _stop(executor, pending)
        if failure is not None:
            raise failure
        return more


def _timed(steps: list[Step], batch: Any) -> tuple[Any, float]:
    start = time.perf_counter()
    return run_steps(steps, batch), time.perf_counter() - start
