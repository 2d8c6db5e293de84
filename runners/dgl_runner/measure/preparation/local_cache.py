"""The folder in which `compare` keeps a repository's environments, builds and last set-up log."""

import hashlib
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock
from platformdirs import user_cache_path

from dgl_runner.measure.preparation.kept_environments import MAX_AGE
from dgl_runner.workspace.removal import remove

_MOST_KEPT = 4
"""Pairs of environments, and builds, for one repository."""


def _lock(folder: Path) -> FileLock:
    return FileLock(folder / "lock", blocking=False)


def _prune(folder: Path) -> None:
    entries = sorted(folder.glob("kept/*"), key=lambda entry: -entry.stat().st_mtime)
    for place, entry in enumerate(entries):
        if place >= _MOST_KEPT or time.time() - entry.stat().st_mtime > MAX_AGE:
            remove(entry)
    for left_behind in (folder / "work", *folder.glob("dgl-*")):
        with suppress(OSError):
            remove(left_behind)


@contextmanager
def held(repository: Path) -> Iterator[Path | None]:
    """None if another comparison has it, or if it cannot be written."""
    top = (
        Path(os.environ.get("DGL_BOT_CACHE") or user_cache_path("dgl-bot", appauthor=False)).resolve()
        / "compare"
    )
    own = top / hashlib.sha256(bytes(repository.resolve())).hexdigest()[:12]
    for folder in top.glob("*"):
        with suppress(OSError), _lock(folder):
            _prune(folder)
    lock = _lock(own)
    try:
        own.mkdir(mode=0o700, parents=True, exist_ok=True)
        lock.acquire()
    except OSError:
        yield None
        return
    try:
        yield own
    finally:
        lock.release()
