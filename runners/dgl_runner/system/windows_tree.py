"""The names of `posix_tree.py`, for Windows."""

import contextlib
import os
import shutil
import subprocess
import sys
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from dgl_runner.system.windows_text import ConsoleText

assert sys.platform == "win32"

import msvcrt  # noqa: E402

import win32pipe  # noqa: E402

from dgl_runner.system.windows_guard import APART, Family  # noqa: E402

_POLL = 0.02
_PIPE_BYTES = 2**20

Sink = Callable[[bytes], object]


class ProcessTree:
    def __init__(self, folder: Path, alarm: object, wrapper: Sequence[str] = ()) -> None:
        assert not wrapper
        self._family: Family | None = Family()
        # Roomy, as it is polled: Windows cannot wait for an anonymous pipe with a time limit.
        reading, writing = win32pipe.CreatePipe(None, _PIPE_BYTES)
        self._output = msvcrt.open_osfhandle(reading.Detach(), os.O_RDONLY | os.O_NOINHERIT)
        self._input = msvcrt.open_osfhandle(writing.Detach(), os.O_WRONLY | os.O_NOINHERIT)
        self._text = ConsoleText()

    def run(
        self, argv: Sequence[str], cwd: Path, env: Mapping[str, str], sink: Sink, check: Callable[[], None]
    ) -> int:
        assert self._family
        process = subprocess.Popen(
            [_find(argv[0], env), *argv[1:]],
            cwd=cwd,
            env=env,
            stdin=subprocess.DEVNULL,
            stdout=self._input,
            stderr=self._input,
            # A console of its own: the runner's Ctrl-C does not reach it, nor its `chcp` the runner.
            creationflags=APART["creationflags"] | subprocess.CREATE_NO_WINDOW,
        )
        self._family.adopt(process.pid)
        while process.poll() is None:
            check()
            if not self._pump(sink):
                with contextlib.suppress(subprocess.TimeoutExpired):
                    process.wait(_POLL)
        self._pump(sink)
        sink(self._text.flush())
        return process.returncode

    def end(self, sink: Sink) -> None:
        if self._family is None:
            return
        family, self._family = self._family, None
        try:
            family.end()
            self._pump(sink)
            sink(self._text.flush())
        finally:
            os.close(self._input)
            os.close(self._output)

    def _pump(self, sink: Sink) -> bool:
        if waiting := win32pipe.PeekNamedPipe(msvcrt.get_osfhandle(self._output), 0)[1]:
            sink(self._text.feed(os.read(self._output, waiting)))
        return bool(waiting)


def _find(program: str, env: Mapping[str, str]) -> str:
    """By the job's PATH. Windows would search the runner's, after the folder of the runner's Python."""
    folders = filter(None, env.get("PATH", "").split(os.pathsep))
    names = [program + ending for ending in ("", ".exe", ".com", ".cmd", ".bat")]
    paths = (Path(folder, name) for folder in folders for name in names if Path(name).suffix)
    return next((str(path) for path in paths if path.is_file()), shutil.which(program) or program)


def end_strays(folder: Path) -> None:
    """There are none: Windows itself ends a Job Object's processes when the runner dies."""


def marking_children(folder: Path) -> contextlib.nullcontext[None]:
    return contextlib.nullcontext()
