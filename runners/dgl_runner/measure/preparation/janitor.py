"""A folder and processes that do not outlive this program, even if it is killed.

A process of its own waits until its input closes, and then clears them away.
"""

import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from dgl_runner import system
from dgl_runner.workspace.removal import remove

_TRIES = 20


@contextmanager
def disposable_folder(*others: Path) -> Iterator[Path]:
    """It takes this program's temporary files. On Linux, each process started meanwhile ends with it.

    `others` are removed with it.
    """
    folder = Path(tempfile.mkdtemp(prefix="dgl-")).resolve()
    command = [sys.executable, "-P", "-m", __name__, str(folder), *map(str, others)]
    unheard = subprocess.DEVNULL
    with (
        subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=unheard, stderr=unheard, start_new_session=True
        ),
        system.marking_children(folder),
    ):
        usual, tempfile.tempdir = tempfile.tempdir, str(folder)
        try:
            yield folder
        finally:
            tempfile.tempdir = usual


def _main(folder: Path, *others: Path) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # on Windows it shares the console
    sys.stdin.buffer.read()
    system.end_strays(folder)
    for other in others:
        with suppress(OSError):  # The next program may want that name at once.
            other = other.rename(other.with_name(folder.name))
        _clear(other)
    _clear(folder)


def _clear(folder: Path) -> None:
    for _ in range(_TRIES):  # a process that is still ending may hold or add a file
        with suppress(OSError):
            remove(folder)
            return
        time.sleep(0.1)


if __name__ == "__main__":
    _main(*map(Path, sys.argv[1:]))
