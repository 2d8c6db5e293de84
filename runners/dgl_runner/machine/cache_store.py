"""What outlives a job in the work folder: git caches, and jobs' caches. All of it may go at any time."""

import contextlib
import hashlib
import logging
import os
import threading
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from dgl_runner.workspace.removal import remove

MAX_IDLE_DAYS = 14

_NAME_CHARS = 24
_ANY_NAME = "[0-9a-f]" * _NAME_CHARS
"""The work folder may be somebody's home, with a `git` or `caches` that holds much else."""

_log = logging.getLogger(__name__)


def _name(*key: str) -> str:
    return hashlib.sha256("\0".join(key).encode(errors="replace")).hexdigest()[:_NAME_CHARS]


class Shelves:
    def __init__(self, work_dir: Path) -> None:
        self._git, self._caches = work_dir / "git", work_dir / "caches"
        self._held: set[Path] = set()
        self._changed = threading.Condition()

    def git(self, repo: str, trusted: bool) -> Path:
        return self._git / ("trusted" if trusted else "untrusted") / f"{_name(repo)}.git"

    def cache(self, *key: str) -> Path:
        return self._caches / _name(*key)

    @contextlib.contextmanager
    def holding(self, shelf: Path, check: Callable[[], None]) -> Iterator[None]:
        """Keeps other jobs and the eviction away. `check` raises to end the wait for that."""
        while not self._take(shelf, timeout=0.1):
            check()
        try:
            # Private, since a job's files may be anything, set-user-id programs too.
            shelf.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            yield
        finally:
            with contextlib.suppress(OSError):
                os.utime(shelf)
            self._give_back(shelf)

    def evict(self, short_of_room: Callable[[], object]) -> None:
        """Remove those long unused, then more while room is short: the least recently used first."""
        oldest_kept = time.time() - MAX_IDLE_DAYS * 86400
        for shelves in (self._caches.glob(_ANY_NAME), self._git.glob(f"*trusted/{_ANY_NAME}.git")):
            for used, shelf in sorted((_last_used(shelf), shelf) for shelf in shelves):
                if (used < oldest_kept or short_of_room()) and self._take(shelf, timeout=0):
                    try:
                        remove(shelf)
                    except OSError as error:
                        _log.warning("Could not remove the cache %s: %s", shelf, error)
                    finally:
                        self._give_back(shelf)

    def _take(self, shelf: Path, timeout: float) -> bool:
        with self._changed:
            if free := self._changed.wait_for(lambda: shelf not in self._held, timeout):
                self._held.add(shelf)
            return free

    def _give_back(self, shelf: Path) -> None:
        with self._changed:
            self._held.remove(shelf)
            self._changed.notify_all()


def _last_used(shelf: Path) -> float:
    try:
        return shelf.stat().st_mtime
    except OSError:
        return time.time()
