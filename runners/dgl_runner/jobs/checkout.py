"""Puts pinned commits into fresh folders, through a bare cache of the repository or from an archive."""

import functools
import re
import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path, PurePath

from dgl_runner import system
from dgl_runner.connection.client import Refused
from dgl_runner.jobs.job import Job, JobEnded
from dgl_runner.machine.git_cache import GitCache, GitError
from dgl_runner.outputs import artifacts
from dgl_runner.workspace.paths import PathError
from dgl_runner.workspace.removal import remove

_COMMIT = re.compile(r"[0-9a-f]{40}|[0-9a-f]{64}")


def check_out(job: Job, commits: Mapping[Path, str]) -> None:
    """Make each folder a clone at its commit, with history, branches and tags. Without git, only files."""
    source = job.assignment.source
    for commit in commits.values():
        if not _COMMIT.fullmatch(commit):
            raise JobEnded("error", f"The service asked for {commit!r}, which is not a full commit id.")
    job.log.note(f"Checking out {source.repo} at {' and '.join(commits.values())}")
    try:
        if shutil.which("git") is None:
            _unpack(job, commits)
            return
        cache = job.host.cache_store.git(source.repo, job.assignment.trusted)
        with job.host.cache_store.holding(cache, job.check):
            _clone(job, cache, commits)
    except (GitError, OSError, PathError, Refused) as error:
        raise JobEnded("abandoned", f"The checkout failed: {error}") from error


def _unpack(job: Job, commits: Mapping[Path, str]) -> None:
    job.log.note("This runner has no git, so the source comes as an archive, without history")
    archive = job.folder / "source.tar.gz"
    for folder, commit in commits.items():
        job.download(functools.partial(job.client.download_source, commit, archive, job.check))
        remove(folder)
        folder.mkdir()
        artifacts.unpack(archive, system.long_path(folder), job.check, links_may_leave=True)
        archive.unlink()


def _may_borrow(job: Job) -> bool:
    """Only a sandbox or a container keeps `job.scripts` read-only."""
    work = job.assignment.work
    if work.kind == "stage" and any(PurePath(pattern).parts[:1] == (".git",) for pattern in work.artifacts):
        return False  # It must be whole wherever it goes.
    environments = [work] if work.kind == "stage" else work.suites
    return bool(job.host.machine.sandbox or (environments and all(each.image for each in environments)))


def _clone(job: Job, place: Path, commits: Mapping[Path, str]) -> None:
    def download(known: Sequence[bytes], file: Path) -> None:
        job.download(functools.partial(job.client.download_pack, known, file, job.check))

    def fill(cache: GitCache) -> None:
        refs = cache.update(list(commits.values()), download, job.folder)
        if lent := job.scripts / "objects" if _may_borrow(job) else None:
            cache.lend(lent)
        for folder, commit in commits.items():
            cache.clone(folder, commit, refs, job.assignment.source, lent)

    if place.exists():
        try:
            fill(GitCache(place, job.check))
            return
        except (GitError, FileNotFoundError) as error:
            job.log.note(f"The cached repository did not serve, so it is fetched afresh: {error}")
    # Built aside, so that a commit that the service lacks does not cost the old cache.
    cache = GitCache(fresh := job.folder / "cache.git", job.check)
    cache.create(job.assignment.source.commit)
    fill(cache)
    remove(place)
    fresh.rename(place)
