"""The runner's life: say hello, claim a job, run it, and again, until a signal says to stop."""

import concurrent.futures
import contextlib
import functools
import logging
import secrets
import signal
import threading
import time
from types import FrameType

from dgl_runner import protocol
from dgl_runner.attempt import run_attempt
from dgl_runner.client import Refused, RunnerClient, persist
from dgl_runner.job import Host

_CLAIM_WAIT = 30
_LONGEST_PAUSE = 10
_FAREWELL = 12
"""Seconds that an interrupted job gets to end its processes and tell the service."""

_log = logging.getLogger(__name__)


class Runner:
    def __init__(self, host: Host, hello: protocol.Hello) -> None:
        self._host = host
        self._hello = hello
        self._runner_id: int | None = None
        self._busy = False
        self._signals: list[int] = []
        signal.signal(signal.SIGINT, self._on_signal)
        signal.signal(signal.SIGTERM, self._on_signal)

    def serve(self, token: str, once: bool) -> None:
        """Raises `Refused` when the service will not have this runner."""
        with contextlib.closing(RunnerClient(self._host.url, token)) as client:
            self._greet(client)
            while True:
                assignment = self._claim(client)
                self._busy = True
                self._attend(assignment)
                self._busy = False
                if once or self._signals:
                    return

    def _on_signal(self, number: int, _: FrameType | None) -> None:
        if not self._busy:
            raise SystemExit(0)
        self._signals.append(number)

    def _greet(self, client: RunnerClient) -> None:
        welcome = persist(functools.partial(client.hello, self._hello), longest=_LONGEST_PAUSE)
        self._runner_id = welcome.runner_id
        labels = ", ".join(welcome.labels)
        _log.info("Connected to %s as %s, for %s jobs.", self._host.url, self._hello.name, labels)

    def _claim(self, client: RunnerClient) -> protocol.Assignment:
        while True:
            assert self._runner_id is not None
            claim = protocol.Claim(
                runner_id=self._runner_id, claim_id=secrets.token_hex(16), wait=_CLAIM_WAIT
            )
            began = time.monotonic()
            try:
                if assignment := persist(functools.partial(client.claim, claim), longest=_LONGEST_PAUSE):
                    return assignment
            except Refused as refusal:
                if refusal.status != 404:
                    raise
                self._greet(client)
            # A service that answers at once, as one that is shutting down may, is not asked in a busy loop.
            time.sleep(max(0, began + 0.5 - time.monotonic()))

    def _attend(self, assignment: protocol.Assignment) -> None:
        """Run the attempt in a thread, so that signals are heard whatever it is waiting for."""
        done: concurrent.futures.Future[None] = concurrent.futures.Future()

        def attempt() -> None:
            try:
                run_attempt(self._host, assignment)
                done.set_result(None)
            except BaseException as error:
                done.set_exception(error)

        threading.Thread(target=attempt, name="attempt", daemon=True).start()
        told = False
        while not concurrent.futures.wait([done], timeout=0.05).done:
            if self._signals == [signal.SIGTERM]:
                if not told:
                    _log.info("Finishing this job before stopping. A second signal abandons it.")
                    told = True
            elif self._signals:
                _log.info("Abandoning the job.")
                self._host.interrupted.set()
                if not concurrent.futures.wait([done], timeout=_FAREWELL).done:
                    _log.warning(
                        "Stopping before the service has heard. It will notice when the lease lapses."
                    )
                    return
        done.result()
