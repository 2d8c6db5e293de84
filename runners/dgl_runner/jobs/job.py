"""What every kind of work is given: a folder, a log, and supervised processes."""

import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, Protocol

from dgl_runner import protocol, system
from dgl_runner.connection.client import AttemptClient, Unavailable, persist
from dgl_runner.connection.lease import Lease
from dgl_runner.connection.log import JobLog
from dgl_runner.connection.masking import Masker
from dgl_runner.machine import disk
from dgl_runner.machine.gpus import Gpu
from dgl_runner.machine.host import Host
from dgl_runner.text import clip, duration

_MAX_CAPTURED_BYTES = 2**16
_DISK_INTERVAL = 0.25
_PATIENCE = 480
"""For a service that renews the lease, and still does not supply the source or the artifacts."""

Ending = Literal["failed", "timeout", "error", "abandoned"]


class JobEnded(Exception):
    """The job stops here, with this result."""

    def __init__(self, outcome: Ending, message: str) -> None:
        super().__init__(message)
        self.result = protocol.Result(outcome=outcome, message=clip(message, protocol.MAX_MESSAGE_CHARS))


Sink = Callable[[bytes], object]


class Processes(Protocol):
    """A `system.ProcessTree`, or a container."""

    def run(
        self, argv: Sequence[str], cwd: Path, env: Mapping[str, str], sink: Sink, check: Callable[[], None]
    ) -> int: ...
    def end(self, sink: Sink) -> None: ...


@dataclass
class Job:
    host: Host
    assignment: protocol.Assignment
    folder: Path
    client: AttemptClient
    lease: Lease
    log: JobLog
    masker: Masker
    gpus: list[Gpu]
    met_full_disk: bool = field(init=False, default=False)
    _processes: Processes | None = field(init=False, default=None)
    _awaits_service: bool = field(init=False, default=False)
    _checked: float = field(init=False, default_factory=time.monotonic)
    _refused_for: float = field(init=False, default=0)
    _disk_seen: float = field(init=False, default=0)
    _started: float = field(init=False, default_factory=time.monotonic)

    @property
    def scratch(self) -> Path:
        return self.folder / "scratch"

    @property
    def scripts(self) -> Path:
        return self.folder / "scripts"

    @property
    def cache(self) -> Path:
        return self.folder / "cache"

    @property
    def age(self) -> float:
        return time.monotonic() - self._started

    def look_at_disk(self) -> None:
        """During the job too, since a program that meets a full disk often deletes its files as it fails."""
        self._disk_seen = time.monotonic()
        self.met_full_disk |= disk.is_full(self.folder)

    def check_wanted(self) -> None:
        """Raise when nobody waits for the job's findings any more."""
        self.lease.pause()
        if self.host.interrupted.is_set():
            raise JobEnded("abandoned", "The runner was stopped during the job.")

    def check(self) -> None:
        """Raise when the job's work must stop."""
        self.check_wanted()
        if time.monotonic() - self._disk_seen > _DISK_INTERVAL:
            self.look_at_disk()
        # The service may only be away, and renews every lease when it is back. But it may also have given the
        # job to another runner, and one with secrets could then publish twice at once.
        if self.lease.lapsed and self.assignment.secrets:
            seconds = duration(self.assignment.lease)
            raise JobEnded("abandoned", f"The runner could not reach the service for {seconds}.")
        if self.log.problem:
            assert self.log.problem.outcome != "succeeded"
            raise JobEnded(self.log.problem.outcome, self.log.problem.message)
        self._leave_out_waiting()
        if self.age > self.assignment.timeout:
            raise JobEnded("timeout", f"The job timed out after {duration(self.assignment.timeout)}.")

    def _leave_out_waiting(self) -> None:
        """For the service, or behind another job that waits for it."""
        passed, self._checked = (now := time.monotonic()) - self._checked, now
        if self._awaits_service or (self._processes is None and self.lease.is_unanswered):
            self._started += passed
            self._refused_for += 0 if self.lease.is_unanswered else passed

    def download(self, call: Callable[[], None]) -> None:
        """Repeat a call until the service answers. Raises `JobEnded`."""

        def once() -> None:
            try:
                call()
            except Unavailable as error:
                if self._refused_for > _PATIENCE:
                    raise JobEnded("abandoned", f"The job's files did not come: {error}") from error
                self._awaits_service = True
                raise

        def pause(seconds: float) -> None:
            self.lease.pause(seconds)
            self.check()

        try:
            persist(once, pause)
        finally:
            self._awaits_service = False

    def run(self, argv: Sequence[str], cwd: Path, variables: Mapping[str, str]) -> int:
        """Run a command with its output in the log, and give its exit code."""
        return self._run(argv, cwd, variables, self.log.write)

    def capture(self, argv: Sequence[str], cwd: Path, variables: Mapping[str, str]) -> tuple[int, str]:
        """Run one of the runner's own commands, and give its exit code and the end of its output."""
        output = bytearray()

        def keep(data: bytes) -> None:
            output.extend(data)
            del output[:-_MAX_CAPTURED_BYTES]

        return self._run(argv, cwd, variables, keep), output.decode(errors="replace")

    def _run(self, argv: Sequence[str], cwd: Path, variables: Mapping[str, str], sink: Sink) -> int:
        self.check()
        self._processes = self._processes or system.ProcessTree(self.folder, self.lease.alarm)
        return self._processes.run(argv, cwd, variables, sink, self.check)

    def use(self, processes: Processes) -> None:
        """Run commands there until `end_processes`. At other times they run on the bare machine."""
        assert self._processes is None
        self._processes = processes

    def end_processes(self) -> None:
        processes, self._processes = self._processes, None
        if processes:
            processes.end(self.log.write)
