"""The driver's end of a worker: starts it, talks to it within a time limit, and ends it."""

import contextlib
import json
import os
import queue
import shutil
import subprocess
import tempfile
import threading
import time
from pathlib import Path
from typing import IO, Any

from dgl_runner.measure.harness.outcomes import describe_exit, tail
from dgl_runner.measure.plan import MeasureError
from dgl_runner.measure.preparation.sides import Site
from dgl_runner.measure.problems import Problem
from dgl_runner.system import APART, Guard, hand_down

BOOT = Path(__file__).parent / "harness" / "boot.py"
_MAX_EVENT_BYTES = 64 * 2**20

Event = dict[str, Any]


class WorkerLost(Exception):
    """A worker crashed or hung. The message says which, for a user."""

    def __init__(self, message: str, hung: bool = False) -> None:
        super().__init__(message)
        self.problem = Problem("aborted" if hung else "unready", message)


def _launch(site: Site, hash_seed: int, log: IO[bytes], events: int) -> subprocess.Popen[bytes]:
    """It gets a log for all that it prints, and the end of a pipe for its events."""
    number, passing = hand_down(events)
    try:
        return subprocess.Popen(
            [site.python, str(BOOT), str(number)],
            cwd=site.checkout,
            env={"PYTHONHASHSEED": str(hash_seed), **site.variables},
            stdin=subprocess.PIPE,
            stdout=log,
            stderr=log,
            **APART,
            **passing,
        )
    except OSError as error:
        raise MeasureError(f"The interpreter `{site.python}` cannot be started: {error.strerror}.") from error


class Worker:
    def __init__(self, site: Site, hash_seed: int, job: Event, scratch: Path, guard: Guard) -> None:
        self._guard = guard
        self._folder = Path(tempfile.mkdtemp(prefix="worker-", dir=scratch))
        ours, theirs = os.pipe()
        try:
            with (self._folder / "log").open("ab") as log:
                self._process = _launch(site, hash_seed, log, theirs)
        except BaseException:
            os.close(ours)
            raise
        finally:
            os.close(theirs)
        guard.watch(self._process.pid)
        self._closed = False
        self._traces: list[Event] = []
        self._limit: float | None = None
        # Threads, because Windows cannot wait for a pipe with a time limit.
        self._events: queue.SimpleQueue[Event | None] = queue.SimpleQueue()
        threading.Thread(target=self._read, args=[ours], daemon=True).start()
        self.send(**job, side=site.side, scratch=str(self._folder))

    def _read(self, pipe: int) -> None:
        with contextlib.suppress(OSError, ValueError), os.fdopen(pipe, "rb") as lines:
            while line := lines.readline(_MAX_EVENT_BYTES):
                self._take(json.loads(line))
        self._events.put(None)

    def _take(self, event: Event) -> None:
        if event["event"] == "limit":
            self._asked = time.monotonic()
            self._limit = event["seconds"]
            return
        if event["event"] == "trace":
            self._traces.append(event)
            return
        if event["event"] in ("collected", "done"):
            self._limit = None
        self._events.put(event)

    def send(self, **order: object) -> None:
        self._asked = time.monotonic()
        assert self._process.stdin is not None
        with contextlib.suppress(OSError):  # `receive` will tell how it died.
            self._process.stdin.write(json.dumps(order).encode() + b"\n")
            self._process.stdin.flush()

    def receive(self, timeout: float, slowed: int = 1) -> Event:
        """The next event. The time runs from the last order, so two sides that hang cost one timeout.

        A worker that is `slowed` by sharing its core gets so many times as long.
        """
        gone = False
        while True:
            try:
                event = self._events.get(timeout=0.25)
            except queue.Empty:
                # A dead worker's children may hold its pipe open.
                if gone:
                    raise self._crash() from None
                gone = self._process.poll() is not None
                limit = self._limit or timeout
                if not gone and time.monotonic() > self._asked + slowed * limit:
                    raise WorkerLost(
                        f"It hung: no answer came within the `timeout` of {limit:g} s.", hung=True
                    ) from None
                continue
            if event is None:
                raise self._crash()
            return event

    def _crash(self) -> WorkerLost:
        deadline = time.monotonic() + 2
        while (code := self._process.poll()) is None and time.monotonic() < deadline:
            time.sleep(0.01)
        return WorkerLost(f"Its process {describe_exit(code)}.\n{self.output()}".strip())

    def traces(self) -> list[Event]:
        """Those since the last call."""
        traces, self._traces = self._traces, []
        return traces

    def output(self) -> str:
        """The end of what it printed."""
        return tail(self._folder / "log")

    def close(self) -> None:
        if self._closed:
            return
        self._guard.end(self._process.pid)
        self._closed = True
        self._process.wait()
        assert self._process.stdin is not None
        with contextlib.suppress(OSError):
            self._process.stdin.close()
        shutil.rmtree(self._folder, ignore_errors=True)
