"""Decides which of the machine's folders a job is shown, and what is covered in them."""

import logging
from collections.abc import Iterator, Sequence
from pathlib import Path

from dgl_runner.isolation import service_files, view
from dgl_runner.isolation.access import Mount
from dgl_runner.jobs.job import Job

_DEPTH_IN_TOOLS = 2
"""As in /opt/NAME/backups. All of an installation would take seconds for each job."""

_log = logging.getLogger(__name__)


def granted(job: Job) -> list[Mount]:
    if job.assignment.trusted:
        return list(job.host.mounts)
    if closed := [str(mount.path) for mount in job.host.mounts if not mount.public]:
        job.log.note(f"Not mounted, as the job is untrusted: {', '.join(closed)}")
    return [Mount(mount.path) for mount in job.host.mounts if mount.public]


def hidden(job: Job, tools: Sequence[Path]) -> list[Path]:
    """`tools` are the folders that the job sees besides the mounts."""
    return [*job.host.hidden, *(() if job.assignment.trusted else _kept_from_outsiders(job, tools))]


def _kept_from_outsiders(job: Job, tools: Sequence[Path]) -> Iterator[Path]:
    public = [mount.path.resolve() for mount in job.host.mounts if mount.public]
    others = [mount.path.resolve() for mount in job.host.mounts if not mount.public]
    shown = {*public, *(path.resolve() for path in (*tools, *view.SYSTEM))}
    closed = [path for path in others if not shown.isdisjoint(path.parents)]
    yield from closed
    skipped = [*job.host.hidden, *closed]
    searched = [mount.path.resolve() for mount in job.host.mounts if mount.public and mount.searched]
    for folder in dict.fromkeys(path.resolve() for path in (*searched, *tools)):
        try:
            if folder in searched:
                yield from _in_mount(job, folder, skipped)
            else:
                backups, private = service_files.search(folder, skipped, job.check, _DEPTH_IN_TOOLS)
                yield from backups + private
        except service_files.TooLarge as error:
            job.log.note(f"{folder} is covered: it {error}, too many to search for the service's")
            yield folder


def _in_mount(job: Job, mount: Path, skipped: Sequence[Path]) -> list[Path]:
    backups, private = service_files.search(mount, skipped, job.check)
    # The whole folder, since the next backup may be written there while the job runs.
    if covered := sorted({*private, *(path if path == mount else path.parent for path in backups)}):
        _log.info("Covered for attempt %d: %s", job.assignment.attempt_id, ", ".join(map(str, covered)))
        job.log.note(
            f"{'All' if mount in covered else 'Part'} of {mount} is covered, as it has private files"
        )
    return covered
