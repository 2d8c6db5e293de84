"""The runner's life: say hello, then claim jobs and run them, until a signal says to stop.

The main thread only listens for signals. One thread claims, one tells the service when the runner is paused,
and each job has its own.
"""

import contextlib
import functools
import gc
import logging
import math
import secrets
import signal
import threading
import time
from collections.abc import Callable
from types import FrameType

from dgl_runner import protocol, system
from dgl_runner.agent.attempt import run_attempt
from dgl_runner.agent.slots import Slots
from dgl_runner.connection.client import Refused, RunnerClient, Unavailable, persist
from dgl_runner.machine.gpus import Gpu
from dgl_runner.machine.host import Host
from dgl_runner.machine.readiness import Readiness

_CLAIM_WAIT = 30
_BUSY_CLAIM_WAIT = 2
"""A claim says which jobs fit, and that changes whenever another job ends."""
_LONGEST_PAUSE = 10
_LOOK_INTERVAL = 0.5
_FAREWELL = 12
"""Seconds that interrupted jobs get to end their processes and tell the service."""
_LEAVE_TIMEOUT = 2
_DRAINING = "It is finishing its jobs, and will then stop."

_log = logging.getLogger(__name__)


class IdleTimeout(Exception):
    pass


class Runner:
    def __init__(self, host: Host, hello: protocol.Hello, once: bool) -> None:
        self._host, self._hello, self._once = host, hello, once
        self._slots = Slots(hello.slots, host.machine.gpus)
        self._readiness, self._looking = Readiness(host), threading.Lock()
        self._runner_id: int | None = None
        self._signals: list[int] = []
        self._claiming, self._is_leaving = True, False
        self._failure: BaseException | None = None
        self._idle_since = time.monotonic()
        self._news, self._room = threading.Event(), threading.Event()
        for number in {signal.SIGINT, signal.SIGTERM, system.DRAIN_SIGNAL}:
            signal.signal(number, self._on_signal)

    def serve(self, token: str, idle_timeout: float = math.inf) -> None:
        """Raises `Refused` when the service will not have this runner, and `IdleTimeout`."""
        client = RunnerClient(self._host.url, token)
        gc.collect()
        gc.freeze()  # so that the collection after each job need not walk all modules
        self._start(self._claim_jobs, client)
        self._start(self._report_pauses, client)
        try:
            self._wait_for_the_end(idle_timeout)
        finally:
            self._take_leave(client)

    def _wait_for_the_end(self, idle_timeout: float) -> None:
        while self._slots.busy or (self._claiming and not self._signals and not self._failure):
            if self._signals and self._signals != [system.DRAIN_SIGNAL]:
                self._abandon()
                break
            if not self._slots.busy and time.monotonic() - self._idle_since > idle_timeout:
                raise IdleTimeout(f"No job came within the --idle-timeout of {idle_timeout:g} s.")
            # With a limit, since on Windows no signal is heard during a wait.
            self._news.wait(0.2)
            self._news.clear()
        if self._failure:
            raise self._failure

    def _take_leave(self, client: RunnerClient) -> None:
        self._claiming, self._is_leaving = False, True
        if self._runner_id is not None:
            with contextlib.suppress(Unavailable, Refused):
                client.status(protocol.Status(runner_id=self._runner_id, leaving=True), _LEAVE_TIMEOUT)

    def _on_signal(self, number: int, _: FrameType | None) -> None:
        if not self._slots.busy:
            raise SystemExit(0)
        self._signals.append(number)

    def _abandon(self) -> None:
        _log.info("Abandoning the jobs in progress.")
        self._host.interrupted.set()
        deadline = time.monotonic() + _FAREWELL
        while self._slots.busy:
            if time.monotonic() > deadline:
                _log.warning("Stopping before the service has heard. It will notice when the lease lapses.")
                return
            time.sleep(0.02)

    def _start(self, work: Callable[..., None], *arguments: object) -> None:
        def guarded() -> None:
            try:
                work(*arguments)
            except BaseException as error:
                self._failure = self._failure or error
            self._news.set()

        threading.Thread(target=guarded, daemon=True).start()

    def _pause_reason(self) -> str | None:
        if self._signals:
            return _DRAINING
        with self._looking:
            return self._readiness.pause_reason()

    def _greet(self, client: RunnerClient) -> None:
        welcome = persist(functools.partial(client.hello, self._hello), longest=_LONGEST_PAUSE)
        self._runner_id = welcome.runner_id
        labels = ", ".join(welcome.labels)
        _log.info("Connected to %s as %s, for %s jobs.", self._host.url, self._hello.name, labels)

    def _claim_jobs(self, client: RunnerClient) -> None:
        self._greet(client)
        while self._claiming and not self._failure:
            self._room.clear()
            if not self._slots.has_room or self._pause_reason():
                self._room.wait(_LOOK_INTERVAL)
            elif assignment := self._claim(client):
                self._start(self._attend, assignment, self._slots.take(assignment))
                self._claiming = not self._once

    def _claim(self, client: RunnerClient) -> protocol.Assignment | None:
        assert self._runner_id is not None
        busy, began = self._slots.busy, time.monotonic()
        claim = protocol.Claim(
            runner_id=self._runner_id,
            claim_id=secrets.token_hex(16),
            wait=_BUSY_CLAIM_WAIT if busy else _CLAIM_WAIT,
            busy=busy,
            gpus_taken=self._slots.gpus_taken,
            gpus_held=self._slots.gpus_held,
        )
        try:
            if assignment := persist(functools.partial(client.claim, claim), longest=_LONGEST_PAUSE):
                return assignment
        except Refused as refusal:
            if refusal.status != 404:
                raise
            self._greet(client)
        # A service that answers at once, as one that is shutting down may, is not asked in a busy loop.
        time.sleep(max(0, began + 0.5 - time.monotonic()))
        return None

    def _attend(self, assignment: protocol.Assignment, gpus: list[Gpu]) -> None:
        try:
            run_attempt(self._host, assignment, gpus)
        except Exception:
            _log.exception("Attempt %d broke", assignment.attempt_id)
        finally:
            gc.collect()
            self._idle_since = time.monotonic()
            self._slots.give_back(assignment)
            self._room.set()

    def _report_pauses(self, client: RunnerClient) -> None:
        """Apart from the claims, one of which may be waiting at the service when the disk fills."""
        logged, told, told_at = None, None, 0.0
        while not self._is_leaving:
            if (reason := self._pause_reason()) != logged and not (reason and logged and reason != _DRAINING):
                advice = " A second signal abandons them." if reason == _DRAINING else ""
                _log.info(f"Taking no jobs. {reason}{advice}" if reason else "Taking jobs again.")
                logged = reason
            # Repeated, since nothing else tells the service that a paused runner is alive.
            due = logged != told or (reason and time.monotonic() - told_at > _CLAIM_WAIT)
            if due and self._runner_id is not None:
                with contextlib.suppress(Unavailable, Refused):
                    client.status(protocol.Status(runner_id=self._runner_id, paused=reason or ""))
                    told, told_at = logged, time.monotonic()
            time.sleep(_LOOK_INTERVAL)
