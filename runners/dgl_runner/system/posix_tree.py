"""One job's processes on a POSIX system, as the runner sees them."""

import contextlib
import json
import os
import select
import subprocess
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from dgl_runner.system import posix_keeper

_POLL = 0.05
_READ_BYTES = 2**16
_MAX_PIPE_BYTES = 2**20

Sink = Callable[[bytes], object]


class ProcessTree:
    """Runs commands one after another. What they leave in the background lives until `end`."""

    def __init__(self) -> None:
        self._output, output = os.pipe()
        self._answers, answers = os.pipe()
        os.set_blocking(self._output, False)
        try:
            self._keeper = subprocess.Popen(
                [sys.executable, "-P", posix_keeper.__file__],
                stdin=subprocess.PIPE,
                stdout=answers,
                stderr=output,
                start_new_session=True,
            )
        finally:
            os.close(output)
            os.close(answers)

    def run(
        self, argv: Sequence[str], cwd: Path, env: Mapping[str, str], sink: Sink, check: Callable[[], None]
    ) -> int:
        """Give a command's exit code, negative for a signal, and pass all output to `sink` meanwhile.

        `check` is called many times a second and raises to stop the wait; only `end` may follow that.
        Raises `OSError` when the command cannot be started, `ChildProcessError` when the keeper is gone.
        """
        assert self._keeper.stdin
        with contextlib.suppress(BrokenPipeError):
            command = {"argv": list(argv), "cwd": str(cwd), "env": dict(env)}
            self._keeper.stdin.write(json.dumps(command).encode() + b"\n")
            self._keeper.stdin.flush()
        line = b""
        while not line.endswith(b"\n"):
            check()
            if (received := self._pump(sink)) == b"":
                raise ChildProcessError("the process that supervises the job was killed")
            line += received or b""
        self._drain(sink)
        answer = json.loads(line)
        if "error" in answer:
            raise OSError(answer["error"])
        return int(answer["code"])

    def end(self, sink: Sink) -> None:
        """End every process, passing their last words to `sink`. Calling it again does nothing."""
        assert self._keeper.stdin
        if self._keeper.returncode is not None:
            return
        with contextlib.suppress(BrokenPipeError):
            self._keeper.stdin.close()
        deadline = time.monotonic() + posix_keeper.GRACE + posix_keeper.KILL_PATIENCE + 1
        try:
            while self._pump(sink) != b"" and time.monotonic() < deadline:
                pass
            self._drain(sink)
        finally:
            # In case the keeper was killed or stopped. Until it is waited for, its id stays its own.
            keeper = self._keeper.pid
            posix_keeper.end_tree(keeper, lambda: posix_keeper.signal_tree(keeper))
            self._keeper.kill()
            self._keeper.wait()
            os.close(self._output)
            os.close(self._answers)

    def _pump(self, sink: Sink) -> bytes | None:
        """Wait a moment for output, and give what the keeper said: None for nothing, empty at its end."""
        ready = select.select([self._output, self._answers], [], [], _POLL)[0]
        if self._output in ready and (data := os.read(self._output, _READ_BYTES)):
            sink(data)
        return os.read(self._answers, _READ_BYTES) if self._answers in ready else None

    def _drain(self, sink: Sink) -> None:
        # One read takes all that a pipe holds. Reading until it is empty could last for ever.
        with contextlib.suppress(BlockingIOError):
            if data := os.read(self._output, _MAX_PIPE_BYTES):
                sink(data)
