"""What every kind of work is given: a folder, a log, and supervised processes."""

import threading
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from dgl_runner import protocol, system
from dgl_runner.client import AttemptClient
from dgl_runner.joblog import JobLog
from dgl_runner.lease import Lease
from dgl_runner.text import clip
from dgl_runner.workdir import WorkDir

_MAX_CAPTURED_BYTES = 2**16

Ending = Literal["failed", "timeout", "error", "abandoned"]


class JobEnded(Exception):
    """The job stops here, with this result."""

    def __init__(self, outcome: Ending, message: str) -> None:
        super().__init__(message)
        self.result = protocol.Result(outcome=outcome, message=clip(message, protocol.MAX_MESSAGE_CHARS))


@dataclass(frozen=True)
class Host:
    """What the runner brings to every job."""

    url: str
    work_dir: WorkDir
    python: str
    inherited: Mapping[str, str]
    interrupted: threading.Event = field(default_factory=threading.Event)


@dataclass
class Job:
    host: Host
    assignment: protocol.Assignment
    folder: Path
    client: AttemptClient
    lease: Lease
    log: JobLog
    _tree: system.ProcessTree = field(init=False, default_factory=system.ProcessTree)
    _started: float = field(init=False, default_factory=time.monotonic)

    @property
    def scratch(self) -> Path:
        return self.folder / "scratch"

    def check_wanted(self) -> None:
        """Raise when nobody waits for the job's findings any more."""
        self.lease.pause()
        if self.host.interrupted.is_set():
            raise JobEnded("abandoned", "The runner was stopped during the job.")

    def check(self) -> None:
        """Raise when the job's work must stop."""
        self.check_wanted()
        if self.lease.lapsed:
            seconds = _duration(self.assignment.lease)
            raise JobEnded("abandoned", f"The runner could not reach the service for {seconds}.")
        if self.log.problem:
            assert self.log.problem.outcome != "succeeded"
            raise JobEnded(self.log.problem.outcome, self.log.problem.message)
        if time.monotonic() - self._started > self.assignment.timeout:
            raise JobEnded("timeout", f"The job timed out after {_duration(self.assignment.timeout)}.")

    def pause(self, seconds: float) -> None:
        self.lease.pause(seconds)
        self.check()

    def run(self, argv: Sequence[str], cwd: Path, variables: Mapping[str, str]) -> int:
        """Run a command with its output in the log, and give its exit code."""
        self.check()
        return self._tree.run(argv, cwd, variables, self.log.write, self.check)

    def capture(self, argv: Sequence[str], cwd: Path, variables: Mapping[str, str]) -> tuple[int, str]:
        """Run one of the runner's own commands, and give its exit code and the end of its output."""
        output = bytearray()

        def keep(data: bytes) -> None:
            output.extend(data)
            del output[:-_MAX_CAPTURED_BYTES]

        self.check()
        return self._tree.run(argv, cwd, variables, keep, self.check), output.decode(errors="replace")

    def end_processes(self) -> None:
        self._tree.end(self.log.write)


def _duration(seconds: float) -> str:
    for size, unit in ((3600, "h"), (60, "min")):
        if seconds >= size and seconds % size == 0:
            return f"{seconds / size:g} {unit}"
    return f"{seconds:g} s"
