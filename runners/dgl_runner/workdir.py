"""The runner's folder: its lock, a fresh folder for each job, and the git caches."""

import contextlib
import hashlib
import logging
import os
import shutil
import socket
import stat
import tempfile
from pathlib import Path

from dgl_runner import system

_JOB_PREFIX = "dgl-job-"

_log = logging.getLogger(__name__)


class WorkDirError(Exception):
    pass


class WorkDir:
    """Holds the folder's lock for as long as this process lives."""

    def __init__(self, path: Path) -> None:
        self.path = path.resolve()
        if os.pathsep in str(self.path):
            raise WorkDirError(f"The work folder {self.path} cannot be on PATH, as it has a {os.pathsep!r}.")
        try:
            self.path.mkdir(parents=True, exist_ok=True)
            self._lock = (self.path / "dgl-runner.lock").open("ab")
            locked = system.try_lock(self._lock)
        except OSError as error:
            raise WorkDirError(f"The work folder {self.path} cannot be used: {error}") from error
        if not locked:
            self._lock.close()
            raise WorkDirError(f"Another runner is using {self.path}. Give each runner its own --work-dir.")

    def default_name(self) -> str:
        return f"{socket.gethostname()[:190]}-{hashlib.sha256(bytes(self.path)).hexdigest()[:6]}"

    def git_cache(self, repo: str, trusted: bool) -> Path:
        name = hashlib.sha256(repo.encode()).hexdigest()[:16]
        return self.path / "git" / ("trusted" if trusted else "untrusted") / f"{name}.git"

    def new_job_folder(self) -> Path:
        self.path.mkdir(parents=True, exist_ok=True)
        return Path(tempfile.mkdtemp(prefix=_JOB_PREFIX, dir=self.path))

    def remove_job_folders(self) -> None:
        for folder in self.path.glob(f"{_JOB_PREFIX}*"):
            try:
                remove(folder)
            except (OSError, RecursionError) as error:
                _log.warning("Could not remove %s, and will try after the next job: %s", folder, error)


def remove(path: Path) -> None:
    """Delete whatever is at `path`, read-only or not, without following links."""
    if path.is_symlink() or not path.is_dir():
        path.unlink(missing_ok=True)
        return
    shutil.rmtree(path, ignore_errors=True)
    if path.exists():
        _unlock(path)
        for parent, folders, _ in os.walk(path):
            for name in folders:
                _unlock(Path(parent, name))
        shutil.rmtree(path)


def _unlock(folder: Path) -> None:
    if not folder.is_symlink():
        with contextlib.suppress(OSError):
            folder.chmod(stat.S_IRWXU)
