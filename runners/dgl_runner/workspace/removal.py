"""Deletes what a job has left, however it is protected, nested or named."""

import contextlib
import secrets
import shutil
import stat
from pathlib import Path

from dgl_runner import system


def remove(path: Path) -> None:
    """Delete whatever is at `path`, without following links. Raises `OSError` after deleting what it can."""
    path = system.long_path(path)
    if system.is_link(path) or not path.is_dir():
        _unlink(path)
        return
    with contextlib.suppress(RecursionError):
        shutil.rmtree(path, ignore_errors=True)
    if path.exists():
        _remove_by_force(path)


def _remove_by_force(top: Path) -> None:
    errors, pending, emptied = [], [top], []
    _unlock(top)
    while pending:
        emptied.append(folder := pending.pop())
        for path in list(folder.iterdir()):
            try:
                if system.is_link(path) or not path.is_dir():
                    _unlink(path)
                    continue
                _unlock(path)
                # Moved to the top, so that no path grows past what the system takes.
                with contextlib.suppress(OSError):
                    path = path.rename(top / secrets.token_hex(8))
                pending.append(path)
            except OSError as error:
                errors.append(error)
    for folder in reversed(emptied):
        try:
            folder.rmdir()
        except OSError as error:
            errors.append(error)
    if errors:
        raise errors[0]


def _unlink(path: Path) -> None:
    try:
        path.unlink(missing_ok=True)
    except PermissionError:
        if system.is_link(path):
            raise
        _unlock(path)  # Windows will not delete a read-only file.
        path.unlink()


def _unlock(path: Path) -> None:
    with contextlib.suppress(OSError):
        path.chmod(stat.S_IRWXU)
