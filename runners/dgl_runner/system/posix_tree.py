"""One job's processes on a POSIX system, as the runner sees them."""

import contextlib
import functools
import hashlib
import marshal
import os
import resource
import select
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path

import psutil

from dgl_runner.system import posix_keeper

_POLL = 0.05
_READ_BYTES = 2**16
_MAX_PIPE_BYTES = 2**20
_RLIMIT_LOCKS = 10
"""Linux has long ignored this limit, but still hands it down through `setsid`, `exec` and `env -i`. So it can
mark a job's processes, to be found even after their keeper was killed."""

_NEEDED_BY_PYTHON = ("HOME", "LANG", "LC_ALL", "LC_CTYPE", "LD_LIBRARY_PATH", "PYTHONHOME", "PYTHONPATH")

Sink = Callable[[bytes], object]


class ProcessTree:
    """Runs commands one after another. What they leave in the background lives until `end`."""

    def __init__(self, folder: Path, alarm: socket.socket, wrapper: Sequence[str] = ()) -> None:
        """`folder` is the job's. `alarm` turns readable when a `check` will raise. `wrapper` is a command
        that gives the keeper a namespace of its own."""
        self._alarm = alarm
        self._mark = None if wrapper else _mark(folder)
        self._output, output = os.pipe()
        self._answers, answers = os.pipe()
        os.set_blocking(self._output, False)
        try:
            self._keeper = subprocess.Popen(
                [*wrapper, sys.executable, "-P", "-S", posix_keeper.__file__],
                # The job can read its keeper's variables.
                env={name: os.environ[name] for name in _NEEDED_BY_PYTHON if name in os.environ},
                stdin=subprocess.PIPE,
                stdout=answers,
                stderr=output,
                start_new_session=True,
            )
        finally:
            os.close(output)
            os.close(answers)
        if self._mark is not None:
            with contextlib.suppress(OSError, ValueError):
                resource.prlimit(self._keeper.pid, _RLIMIT_LOCKS, (self._mark, resource.RLIM_INFINITY))

    def run(
        self, argv: Sequence[str], cwd: Path, env: Mapping[str, str], sink: Sink, check: Callable[[], None]
    ) -> int:
        """Give a command's exit code, negative for a signal, and pass all output to `sink` meanwhile.

        `check` is called many times a second and raises to stop the wait; only `end` may follow that.
        Raises `OSError` when the command cannot be started, `ChildProcessError` when the keeper is gone.
        """
        assert self._keeper.stdin
        with contextlib.suppress(BrokenPipeError):
            marshal.dump((list(argv), str(cwd), dict(env)), self._keeper.stdin)
            self._keeper.stdin.flush()
        line = b""
        while not line.endswith(b"\n"):
            check()
            if (received := self._pump(sink, self._alarm)) == b"" or len(line) > _MAX_PIPE_BYTES:
                self._drain(sink)
                raise ChildProcessError("the process that supervises the job was killed")
            line += received or b""
        self._drain(sink)
        if line.startswith(b"!"):
            raise OSError(line[1:-1].decode(errors="replace"))
        return int(line)

    def end(self, sink: Sink) -> None:
        """End every process, passing their last words to `sink`. Calling it again does nothing."""
        assert self._keeper.stdin
        if self._keeper.returncode is not None:
            return
        with contextlib.suppress(BrokenPipeError):
            self._keeper.stdin.close()
        deadline = time.monotonic() + posix_keeper.GRACE + posix_keeper.KILL_PATIENCE + 1
        said = b""
        try:
            while (received := self._pump(sink)) != b"" and time.monotonic() < deadline:
                said = (said + (received or b""))[-len(posix_keeper.FAREWELL) :]
            self._drain(sink)
        finally:
            # It may have been killed or stopped. Until it is waited for, its id stays its own.
            if in_doubt := said != posix_keeper.FAREWELL:
                send = functools.partial(posix_keeper.signal_tree, self._keeper.pid)
                posix_keeper.end_tree(send, send)
            self._keeper.kill()
            self._keeper.wait()
            if in_doubt and self._mark is not None:
                _end_marked(self._mark)
            os.close(self._output)
            os.close(self._answers)

    def _pump(self, sink: Sink, *alarms: socket.socket) -> bytes | None:
        """Wait a moment for output, and give what the keeper said: None for nothing, empty at its end."""
        ready = select.select(
            [self._output, self._answers, *map(socket.socket.fileno, alarms)], [], [], _POLL
        )[0]
        if self._output in ready and (data := os.read(self._output, _READ_BYTES)):
            sink(data)
        return os.read(self._answers, _READ_BYTES) if self._answers in ready else None

    def _drain(self, sink: Sink) -> None:
        # One read takes all that a pipe holds. Reading until it is empty could last for ever.
        with contextlib.suppress(BlockingIOError):
            if data := os.read(self._output, _MAX_PIPE_BYTES):
                sink(data)


@contextlib.contextmanager
def marking_children(folder: Path) -> Iterator[None]:
    """`end_strays` will find what this process starts meanwhile."""
    with contextlib.ExitStack() as restore:
        if (mark := _mark(folder)) is not None:
            with contextlib.suppress(OSError, ValueError):
                before = resource.prlimit(0, _RLIMIT_LOCKS, (mark, resource.RLIM_INFINITY))
                restore.callback(resource.prlimit, 0, _RLIMIT_LOCKS, before)
        yield


def end_strays(folder: Path) -> None:
    """End the processes of a job whose runner and keeper were both killed."""
    if (mark := _mark(folder)) is not None:
        _end_marked(mark)


def _mark(folder: Path) -> int | None:
    if sys.platform != "linux":
        return None
    # The folder's identity too, since a runner in a container may have the same path.
    status = folder.stat()
    digest = hashlib.sha256(b"%d %d %b" % (status.st_dev, status.st_ino, bytes(folder))).digest()
    return 2**61 + int.from_bytes(digest[:7])


def _end_marked(mark: int) -> None:
    def kill() -> bool:
        found = False
        for pid in psutil.pids():
            with contextlib.suppress(OSError, psutil.Error):
                if resource.prlimit(pid, _RLIMIT_LOCKS)[0] == mark:
                    os.kill(pid, signal.SIGKILL)
                    found |= psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
        return found

    deadline = time.monotonic() + posix_keeper.KILL_PATIENCE
    while kill() and time.monotonic() < deadline:
        time.sleep(0.01)
