"""What Linux tells a thread about its scheduling. `portable.py` stands in on other systems."""

from __future__ import annotations

import contextlib
import os
import resource
from collections.abc import Iterator
from pathlib import Path

_SCHEDSTAT = Path("/proc/thread-self/schedstat")
_STAT = Path("/proc/thread-self/stat")
_THREADS = Path("/proc/self/task")


def scheduling() -> tuple[float, int] | None:
    """How long this thread has waited for a core, and how often it has given one up of its own accord."""
    try:
        _, waited, slices = map(int, _SCHEDSTAT.read_bytes().split())
    except (OSError, ValueError):
        return None
    if not slices:  # A kernel that keeps no such statistics shows zeros.
        return None
    return waited / 1e9, resource.getrusage(resource.RUSAGE_THREAD).ru_nvcsw


def ended_children_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def peak_memory() -> int | None:
    """In bytes. Unlike `ru_maxrss`, it owes nothing to the program that started this one."""
    with contextlib.suppress(OSError, IndexError, ValueError):
        return 1024 * int(Path("/proc/self/status").read_bytes().partition(b"VmHWM:")[2].split()[0])
    return None


def has_children() -> bool:
    try:
        os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT)
    except ChildProcessError:
        return False
    return True


def _status(path: Path) -> list[bytes]:
    """The fields of a `stat` file from the third on."""
    return path.read_bytes().rpartition(b")")[2].split()


def running_threads() -> int:
    count = 0
    with contextlib.suppress(OSError):
        for thread in _THREADS.iterdir():
            count += _status(thread / "stat")[:1] == [b"R"]
    return count


def current_core() -> int | None:
    try:
        return int(_status(_STAT)[36])
    except (OSError, ValueError, IndexError):
        return None


@contextlib.contextmanager
def on_core(core: int | None, stay: bool) -> Iterator[None]:
    """Move this thread to a core. Only with `stay` is it pinned there, since new threads inherit a pin."""
    allowed = os.sched_getaffinity(0)
    if core is None or core not in allowed:
        yield
        return
    _allow({core})
    if not stay:
        _allow(allowed)
    try:
        yield
    finally:
        if stay:
            _allow(allowed)


def _allow(cores: set[int]) -> None:
    with contextlib.suppress(OSError):
        os.sched_setaffinity(0, cores)
