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


class CacheStore:
    def __init__(self, work_dir: Path) -> None:
        self._git, self._caches = work_dir / "git", work_dir / "caches"
        self._held: set[Path] = set()
        self._changed = threading.Condition()

    def git(self, repo: str, trusted: bool) -> Path:
        return self._git / ("trusted" if trusted else "untrusted") / f"{_name(repo)}.git"

    def cache(self, *key: str) -> Path:
        return self._caches / _name(*key)

    @contextlib.contextmanager
    def holding(self, entry: Path, check: Callable[[], None]) -> Iterator[None]:
        """Keeps other jobs and the eviction away. `check` raises to end the wait for that."""
        while not self._take(entry, timeout=0.1):
            check()
        try:
            # Private, since a job's files may be anything, set-user-id programs too.
            entry.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            yield
        finally:
            with contextlib.suppress(OSError):
                os.utime(entry)
            self._give_back(entry)

    def evict(self, short_of_room: Callable[[], object]) -> None:
        """Remove those long unused, then more while room is short: the least recently used first."""
        oldest_kept = time.time() - MAX_IDLE_DAYS * 86400
        for entries in (self._caches.glob(_ANY_NAME), self._git.glob(f"*trusted/{_ANY_NAME}.git")):
            for used, entry in sorted((_last_used(entry), entry) for entry in entries):
                if (used < oldest_kept or short_of_room()) and self._take(entry, timeout=0):
                    try:
                        remove(entry)
                    except OSError as error:
                        _log.warning("Could not remove the cache %s: %s", entry, error)
                    finally:
                        self._give_back(entry)

    def _take(self, entry: Path, timeout: float) -> bool:
        with self._changed:
            if free := self._changed.wait_for(lambda: entry not in self._held, timeout):
                self._held.add(entry)
            return free

    def _give_back(self, entry: Path) -> None:
        with self._changed:
            self._held.remove(entry)
            self._changed.notify_all()


def _last_used(entry: Path) -> float:
    try:
        return entry.stat().st_mtime
    except OSError:
        return time.time()
