"""A job's cache. The job works on a copy, so it can change only the scope that it may write."""

import hashlib
import json
import os
import stat
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path

from dgl_runner import system
from dgl_runner.jobs.job import Job
from dgl_runner.text import show_size
from dgl_runner.workspace import paths
from dgl_runner.workspace.removal import remove

MAX_BYTES = 20 * 2**30
MAX_ENTRIES = 1_000_000

_TOOLS, _FOLDERS, _SOURCES = "tools", "folders", "sources.json"

Sources = dict[str, tuple[str, int]]
"""Each file of a checkout, with its digest and its time. A link or an empty folder has no time."""
_FORMAT = "only what a job made"
_NO_TIME = -1


def cache_variables(job: Job) -> dict[str, str]:
    return {"DGL_CACHE_DIR": str(job.cache), "PIP_CACHE_DIR": str(job.cache / "pip")}


class JobCache:
    """A cache is a convenience: trouble with it is noted in the log, and fails nothing."""

    def __init__(
        self, job: Job, image: str | None, workspace: Path | None = None, folders: Sequence[str] = ()
    ) -> None:
        self._job, self._folders = job, folders
        self._workspace = workspace and system.long_path(workspace)
        self._sources: Sources = {}
        given = job.assignment.cache
        # A build folder records its own path, which differs between slots.
        place = (str(workspace), *folders, _FORMAT) if folders else ()
        owner = (job.assignment.source.repo, image or job.host.machine.python, *place)
        self._entries = (
            [job.host.cache_store.cache(given.key, scope, *owner) for scope in given.scopes] if given else []
        )

    def restore(self) -> None:
        """Before any of the job's code runs, and before anything else is put into the checkout."""
        if not self._entries:
            return
        job = self._job
        if self._workspace:
            self._sources = _survey(self._workspace, bool(self._folders), job.check)
        for entry in self._entries:
            try:
                with job.host.cache_store.holding(entry, job.check):
                    if (entry / _SOURCES).exists():
                        self._copy_from(system.long_path(entry))
                        return
            except (OSError, ValueError) as error:
                job.log.note(f"The cache could not be restored: {error}")
                return

    def _copy_from(self, entry: Path) -> None:
        job, workspace = self._job, self._workspace
        job.log.note("Restoring the cache")
        before = json.loads((entry / _SOURCES).read_bytes())
        _copy(entry / _TOOLS, system.long_path(job.cache), job.check)
        if workspace is None:
            return
        same = {
            name
            for name, (digest, _) in self._sources.items()
            if name in before and before[name][0] == digest
        }
        # numba notices a change in a function's own file, but not in the files of what that function uses.
        if any(name.endswith(".py") for name in {*before, *self._sources} - same):
            remove(job.cache / "numba")
        for name in (each for each in same if before[each][1] != _NO_TIME):
            # With its old time, or `make` would take it for changed.
            os.utime(workspace / name, ns=(before[name][1], before[name][1]))
            self._sources[name] = (before[name][0], before[name][1])
        # Build tools notice a file that is newer, and keep what they made of one that is gone.
        gone = (
            name
            for name in before
            if name not in self._sources or _NO_TIME in (before[name][1], self._sources[name][1])
        )
        if self._folders and (first := next((name for name in gone if name not in same), None)):
            job.log.note(f'The cached folders start afresh, since "{first}" is gone or leads elsewhere.')
            return
        for index, name in enumerate(self._folders):
            if (kept := entry / _FOLDERS / str(index)).is_dir() and paths.is_inside(
                workspace / name, workspace
            ):
                _copy(kept, workspace / name, job.check)

    def save(self, received: Iterable[str] = ()) -> None:
        """Once the job's processes are gone, and its files have been read: they are moved, not copied."""
        if not self._entries:
            return
        job, fresh = self._job, system.long_path(self._job.folder / "saved")
        try:
            for leftover in (fresh, replaced := job.folder / "replaced"):
                remove(leftover)
            (fresh / _FOLDERS).mkdir(parents=True)
            job.cache.rename(fresh / _TOOLS)
            inside = tuple(f"{name}/" for name in self._folders)
            for name in (each for each in (*self._sources, *received) if f"{each}/".startswith(inside)):
                assert self._workspace
                if paths.is_inside((self._workspace / name).parent, self._workspace):
                    remove(self._workspace / name)
            for index, name in enumerate(self._folders):
                assert self._workspace
                folder = self._workspace / name
                if (
                    folder.is_dir()
                    and not system.is_link(folder)
                    and paths.is_inside(folder, self._workspace)
                ):
                    folder.rename(fresh / _FOLDERS / str(index))
                else:
                    job.log.note(f'"{name}" is not cached, as it is not a folder of the workspace.')
            if system.is_link(fresh / _TOOLS) or not _weigh(fresh, job.check_wanted):
                return
            (fresh / _SOURCES).write_text(json.dumps(self._sources), encoding="utf-8")
            with job.host.cache_store.holding(entry := self._entries[0], job.check_wanted):
                if entry.exists():
                    entry.rename(replaced)
                fresh.rename(entry)
        except (OSError, ValueError) as error:
            job.log.note(f"The cache was not saved: {error}")


def _entries(top: Path, check: Callable[[], None]) -> Iterator[tuple[Path, os.stat_result]]:
    """All below a folder, each folder before its content. Links are not followed."""
    pending = [top]
    while pending:
        for path in pending.pop().iterdir():
            check()
            status = path.lstat()
            yield path, status
            if stat.S_ISDIR(status.st_mode) and not system.is_link(path):
                pending.append(path)


def _survey(workspace: Path, everything: bool, check: Callable[[], None]) -> Sources:
    """Without `Path`, which would take longer than the digests. Every job waits for this."""
    found: Sources = {}
    pending = [(str(workspace), "")]
    while pending:
        folder, prefix = pending.pop()
        if not (entries := list(os.scandir(folder))) and everything and prefix:  # a submodule's place
            found[prefix.removesuffix("/")] = ("", _NO_TIME)
        for entry in entries:
            name = prefix + entry.name
            if entry.is_symlink() and everything:
                found[name] = (os.readlink(entry.path), _NO_TIME)  # noqa: PTH115
            elif entry.is_dir(follow_symlinks=False) and name != ".git":
                pending.append((entry.path, f"{name}/"))
            elif entry.is_file(follow_symlinks=False) and (everything or name.endswith(".py")):
                check()
                status, digest = entry.stat(), hashlib.sha256()
                with open(entry.path, "rb", buffering=0) as file:  # noqa: PTH123
                    while piece := file.read(min(status.st_size + 1, 2**18)):
                        digest.update(piece)
                found[name] = (digest.hexdigest(), status.st_mtime_ns)
    return found


def _weigh(folder: Path, check: Callable[[], None]) -> int:
    """How many files it holds. Raises `ValueError` past a limit."""
    files = size = 0
    for count, (_, status) in enumerate(_entries(folder, check), 1):
        files, size = files + stat.S_ISREG(status.st_mode), size + status.st_size
        if count > MAX_ENTRIES or size > MAX_BYTES:
            raise ValueError(f"it is over the limit of {show_size(MAX_BYTES)} or {MAX_ENTRIES:,} entries.")
    return files


def _copy(source: Path, target: Path, check: Callable[[], None]) -> None:
    """What the target has already stays, and nothing is written through a link."""
    target.mkdir(parents=True, exist_ok=True)
    closed: set[Path] = set()
    for path, status in _entries(source, check):
        copy = target / path.relative_to(source)
        if copy.parent in closed or system.is_link(copy) or copy.is_file():
            closed.add(copy)
        elif stat.S_ISDIR(status.st_mode) and not system.is_link(path):
            copy.mkdir(exist_ok=True)
        elif copy.is_dir():
            continue
        elif system.is_link(path):
            system.make_link(copy, str(path.readlink()))
        elif stat.S_ISREG(status.st_mode):
            system.copy_file(path, copy)
