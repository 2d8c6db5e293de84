"""Worker processes. Batch `i` is made by worker `i % num_workers`, and read back in order."""

import contextlib
import multiprocessing
import os
import pickle
import random
import signal
import socket
import threading
import traceback
import weakref
from collections import deque
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from boltpipe import _wire
from boltpipe._buffers import BufferPool
from boltpipe._epochs import Epoch
from boltpipe._item_samplers import Batches, ItemSampler
from boltpipe._kernels.draws import derive
from boltpipe._pipe import Stage, Step, Stream, run_steps, split_steps
from boltpipe._thread_state import Modes
from boltpipe._torch_pipes import IterDataPipe

_ORDERS_AHEAD = 2
_LIVENESS_SECONDS = 0.5
_SOCKET_BYTES = 4 << 20


class WorkerPool(Stage):
    """Shards `datapipe`, an ItemSampler followed by steps, over processes."""

    def __init__(
        self, datapipe: IterDataPipe[Any], count: int, persistent: bool, start_method: str | None
    ) -> None:
        super().__init__(datapipe)
        self._count = count
        self._start_method = start_method
        self._resting = _Resting(persistent)

    def close(self) -> None:
        self._resting.dismiss()

    def _open(self, epoch: Epoch) -> Stream:
        sampler, steps = split_steps(self._upstream)
        if not isinstance(sampler, ItemSampler):
            raise TypeError(f"workers need an ItemSampler to shard, not {sampler!r}")
        # Started here and not on the first batch, so that the fork comes before any thread of this pipe.
        crew = self._resting.take()
        # A copy of this stage from `replace_dp` shares the resting workers, but may have other steps.
        # And workers hold the items and weights as they were when they started.
        parts: list[Batches | Step] = [sampler._batches, *steps]
        recipe = [(id(part), part.checksum()) for part in parts]
        if crew is None or crew.recipe != recipe:
            crew = _Crew(self._count, self._start_method, sampler._batches, steps, recipe)
        return self._collect(crew, epoch, range(epoch.start, len(sampler)))

    def _collect(self, crew: "_Crew", epoch: Epoch, indexes: range) -> Stream:
        ahead = _ORDERS_AHEAD * self._count
        try:
            crew.drop_stale_batches()
            for index in indexes[:ahead]:
                crew.order(epoch, index)
            for index in indexes:
                batch = crew.collect(index)
                if index + ahead < indexes.stop:
                    crew.order(epoch, index + ahead)
                yield batch
        except GeneratorExit:
            self._resting.keep(crew)
            raise
        except BaseException:
            crew.stop()
            raise
        self._resting.keep(crew)


class _Resting:
    """The workers between epochs. An epoch takes them out, so that no two epochs ever share a socket."""

    def __init__(self, persistent: bool) -> None:
        self._persistent = persistent
        self._crews: deque[_Crew] = deque()

    def __reduce__(self) -> tuple[Any, ...]:
        return _Resting, (self._persistent,)

    def take(self) -> "_Crew | None":
        with contextlib.suppress(IndexError):
            crew = self._crews.pop()
            if crew.is_whole():
                return crew
            crew.stop()
        return None

    def keep(self, crew: "_Crew") -> None:
        if self._persistent and not self._crews:
            self._crews.append(crew)
        else:
            crew.stop()

    def dismiss(self) -> None:
        if crew := self.take():
            crew.stop()


@dataclass
class _Worker:
    process: Any
    channel: socket.socket
    owed: int = 0


class _Crew:
    def __init__(
        self, count: int, start_method: str | None, batches: Batches, steps: list[Step], recipe: object
    ) -> None:
        context: Any = multiprocessing.get_context(start_method)
        self._workers: list[_Worker] = []
        self._pool = BufferPool()
        self._owner = os.getpid()
        self.recipe = recipe
        self._parts = [batches, *steps]  # held, so that the ids in the recipe stay theirs
        self.stop = weakref.finalize(self, _stop, self._workers, self._owner)
        if batches.count:
            batches.make(0, 0, 0)
        for step in steps:
            step.load_kernels()
        try:
            for _ in range(count):
                self._workers.append(_start(context, batches, steps))
        except BaseException:
            self.stop()
            raise

    def is_whole(self) -> bool:
        return os.getpid() == self._owner and all(worker.process.is_alive() for worker in self._workers)

    def order(self, epoch: Epoch, index: int) -> None:
        worker = self._workers[index % len(self._workers)]
        worker.owed += 1
        # A dead worker is reported when its batch is due.
        with contextlib.suppress(ConnectionError):
            _wire.send(worker.channel, _wire.encode((tuple(Modes.here()), epoch.key, epoch.restarts, index)))

    def collect(self, index: int) -> Any:
        batch, failure = _wire.decode(self._receive(self._workers[index % len(self._workers)]))
        if failure is not None:
            raise failure
        return batch

    def drop_stale_batches(self) -> None:
        for worker in self._workers:
            while worker.owed:
                self._receive(worker)

    def _receive(self, worker: _Worker) -> _wire.Message:
        try:
            message = _wire.receive(worker.channel, self._pool, worker.process.is_alive)
        except (EOFError, ConnectionError):
            worker.process.join(_LIVENESS_SECONDS)
            code = worker.process.exitcode
            how = f"was killed by signal {-code}" if code and code < 0 else f"ended with exit code {code}"
            raise RuntimeError(f"a loader's worker (pid {worker.process.pid}) {how}") from None
        worker.owed -= 1
        return message


def _start(context: Any, batches: Batches, steps: list[Step]) -> _Worker:
    ours, theirs = socket.socketpair()
    if ours.family in (socket.AF_INET, socket.AF_INET6):  # Windows pairs sockets over loopback TCP
        for end in (ours, theirs):
            end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    with theirs:
        process = context.Process(target=_serve, args=(theirs, batches, steps), daemon=True)
        try:
            process.start()
        except BaseException as error:
            ours.close()
            if isinstance(error, pickle.PicklingError | AttributeError | TypeError):
                error.add_note("Spawned workers need transformers that pickle, such as top-level functions.")
            raise
    ours.settimeout(_LIVENESS_SECONDS)
    return _Worker(process, ours)


def _stop(workers: list[_Worker], owner: int) -> None:
    if os.getpid() != owner:
        return
    # Workers hold nothing that needs saving, and one may be stuck in a user's transformer.
    for worker in workers:
        worker.process.kill()
    for worker in workers:
        worker.process.join()
        worker.channel.close()
    workers.clear()


def _serve(channel: socket.socket, batches: Batches, steps: list[Step]) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the parent's to handle
    threading.Thread(target=_end_with_parent, daemon=True).start()
    torch.set_num_threads(1)
    channel.settimeout(None)
    with contextlib.suppress(OSError):
        channel.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, _SOCKET_BYTES)
    pool = BufferPool()
    with contextlib.suppress(EOFError, ConnectionError):
        while True:
            modes, *place = _wire.decode(_wire.receive(channel, pool, lambda: True))
            with Modes(*modes).applied():
                _wire.send(channel, _answer(batches, steps, *place))


def _end_with_parent() -> None:
    parent = multiprocessing.parent_process()
    if parent is not None:
        parent.join()
        os._exit(1)


def _answer(batches: Batches, steps: list[Step], key: int, restarts: int, index: int) -> list[Any]:
    try:
        batch = batches.make(key, restarts, index)
        # Forked workers would otherwise all give a transformer the same random numbers.
        seed = derive(batch._key or 0, -2)
        torch.default_generator.manual_seed(seed)
        np.random.seed(seed % 2**32)
        random.seed(seed)
        return _wire.encode((run_steps(steps, batch), None))
    except Exception as error:
        where = f"Raised in a worker (pid {os.getpid()}) on batch {index}:\n{traceback.format_exc()}"
        try:
            failure = pickle.loads(pickle.dumps(error))
        except Exception:
            failure = RuntimeError(f"{type(error).__name__}: {error}")
        failure.add_note(where)
        return _wire.encode((None, failure))
