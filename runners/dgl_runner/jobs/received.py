"""Lays the artifacts of earlier stages over a checkout."""

import functools
from collections import defaultdict
from pathlib import Path

from dgl_runner.connection.client import Refused
from dgl_runner.jobs.job import Job, JobEnded
from dgl_runner.outputs import artifacts
from dgl_runner.protocol import Received, StageWork
from dgl_runner.text import clip
from dgl_runner.workspace.paths import PathError


def receive(job: Job, work: StageWork, workspace: Path) -> list[str]:
    """Gives the names of their files and links."""
    versions: dict[str, list[tuple[Received, bytes]]] = defaultdict(list)
    for each in work.receives:
        for name, digest in _unpack(job, each, workspace).items():
            # A stage may replace what it has received itself.
            versions[name] = [(other, its) for other, its in versions[name] if other.id not in each.after]
            versions[name].append((each, digest))
    for name, ((first, digest), *others) in versions.items():
        if rival := next((other for other, its in others if its != digest), None):
            raise JobEnded(
                "failed",
                f'The stages "{first.stage}" and "{rival.stage}" have each kept a different '
                f'"{clip(name, 300)}". '
                "Give the two different names.",
            )
    return list(versions)


def _unpack(job: Job, given: Received, workspace: Path) -> dict[str, bytes]:
    archive = job.folder / "received.tar.gz"
    job.log.note(f'Unpacking the artifacts of "{given.stage}"')
    try:
        job.download(functools.partial(job.client.download_artifacts, given.id, archive, job.check))
        digests = artifacts.unpack(archive, workspace, job.check)
    except (Refused, PathError) as error:
        raise JobEnded("error", f"The artifacts of an earlier stage cannot be used: {error}") from error
    archive.unlink()
    return digests
