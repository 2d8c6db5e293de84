"""The runner's folder: its lock, and a fresh folder for each job."""

import hashlib
import itertools
import logging
import os
import socket
import threading
import time
from collections.abc import Callable
from pathlib import Path

from filelock import FileLock, Timeout

from dgl_runner import system
from dgl_runner.workspace.removal import remove

_JOB_PREFIX = "dgl-job-"
_RETRY_PAUSES = (0.1, 0.4)
"""On Windows a virus scanner or a dying process may hold a file for a moment."""

_log = logging.getLogger(__name__)


class WorkDirError(Exception):
    pass


class WorkDir:
    """Holds the folder's lock for as long as this process lives."""

    def __init__(self, path: Path) -> None:
        self.path = path.resolve()
        self._in_use: set[Path] = set()
        self._mutex = threading.Lock()
        if unfit := set(system.UNFIT_FOR_WORK_DIR) & set(str(self.path)):
            raise WorkDirError(
                f"The work folder {self.path} cannot be on PATH or in a command, as it has a {min(unfit)!r}."
            )
        try:
            self.path.mkdir(parents=True, exist_ok=True)
            self._lock = FileLock(self.path / "dgl-runner.lock", thread_local=False).acquire(blocking=False)
        except Timeout:
            raise WorkDirError(
                f"Another runner is using {self.path}. Give each runner its own --work-dir."
            ) from None
        except OSError as error:
            raise WorkDirError(f"The work folder {self.path} cannot be used: {error}") from error

    def default_name(self) -> str:
        return f"{socket.gethostname()[:190]}-{hashlib.sha256(bytes(self.path)).hexdigest()[:6]}"

    def new_job_folder(self) -> Path:
        """The first free name, as what a cache holds is often good only at the path where it was made."""
        self.path.mkdir(parents=True, exist_ok=True)
        with self._mutex:
            names = (self.path / f"{_JOB_PREFIX}{number}" for number in itertools.count(1))
            folder = next(name for name in names if name not in self._in_use and not os.path.lexists(name))
            folder.mkdir(mode=0o700)
            self._in_use.add(folder)
        return folder

    def clean(self, release: Callable[[Path], None], finished: Path | None = None) -> None:
        """Remove a job's folder, and all that earlier jobs have left. `release` ends what still uses one."""
        with self._mutex:
            named = self.path.glob(f"{_JOB_PREFIX}*")
            folders = {path for path in named if path.name.removeprefix(_JOB_PREFIX).isdecimal()}
            folders = (folders - self._in_use) | ({finished} if finished else set())
            self._in_use |= folders
        try:
            for folder in folders:
                _remove_patiently(folder, release)
        finally:
            with self._mutex:
                self._in_use -= folders


def _remove_patiently(folder: Path, release: Callable[[Path], None]) -> None:
    for pause in (*_RETRY_PAUSES, None):
        try:
            if folder.is_dir():
                release(folder)
            remove(folder)
            return
        except OSError as error:
            if pause is None:
                _log.warning("Could not remove %s, and will try after the next job: %s", folder, error)
            else:
                time.sleep(pause)
