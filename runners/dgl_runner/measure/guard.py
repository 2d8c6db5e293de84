"""Ends a comparison's processes, even when the driver is killed before it can.

Run as a program, this reads `+PID` and `-PID` lines from the driver, and ends what is left when they stop.
"""

import contextlib
import subprocess
import sys

import psutil

if sys.platform == "win32":
    from dgl_runner.measure import windows as system
else:
    from dgl_runner.measure import posix as system

APART = system.APART
"""Options for `Popen` that keep a process and its children apart from the driver's."""


def kill_tree(pid: int) -> None:
    """End a process that was started `APART`, with all that it started."""
    family = []
    with contextlib.suppress(psutil.Error):
        leader = psutil.Process(pid)
        family = [leader, *leader.children(recursive=True)]
    system.kill_group(pid)
    for member in family:
        with contextlib.suppress(psutil.Error):
            member.kill()


class Guard:
    def __init__(self) -> None:
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", "dgl_runner.measure.guard"],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            bufsize=0,
            **APART,
        )
        self._watched: set[int] = set()

    def watch(self, pid: int) -> None:
        self._watched.add(pid)
        self._tell(f"+{pid}\n")

    def end(self, pid: int) -> None:
        if pid in self._watched:
            kill_tree(pid)
            self._release(pid)

    def release_if_idle(self, pid: int) -> None:
        """For a process that has ended. Unless it left others running, its id may pass to a stranger."""
        if not system.group_lives(pid):
            self._release(pid)

    def _release(self, pid: int) -> None:
        self._watched.discard(pid)
        self._tell(f"-{pid}\n")

    def close(self) -> None:
        assert self._process.stdin is not None
        try:
            for pid in list(self._watched):
                self.end(pid)
        finally:
            self._process.stdin.close()
            self._process.wait()

    def _tell(self, line: str) -> None:
        assert self._process.stdin is not None
        with contextlib.suppress(OSError):
            self._process.stdin.write(line.encode())


def _main() -> None:
    watched: set[int] = set()
    for line in sys.stdin:
        (watched.add if line[0] == "+" else watched.discard)(int(line[1:]))
    for pid in watched:
        kill_tree(pid)


if __name__ == "__main__":
    _main()
