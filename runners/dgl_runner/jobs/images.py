"""Brings a job's image up to date."""

import hashlib
import os
from pathlib import Path

from dgl_runner.isolation.docker import Docker, Image
from dgl_runner.jobs.job import Job, JobEnded
from dgl_runner.text import clip_start


def fetch_image(job: Job, docker: Docker, name: str) -> dict[str, str]:
    """Gives the image's variables."""
    present = docker.inspect(name)
    if present and "@" in name:
        return present.variables
    is_in_doubt = present and docker.gives_all_a_digest and not _mark(job, present).exists()
    if present and (is_in_doubt or not present.is_from_registry):
        # A stranger may have published an image of the same name.
        job.log.note(f"{name} was made on this machine, so it is not pulled")
        return present.variables
    job.log.note(f"Pulling {name}")
    code, output = job.capture([docker.program, "pull", "--quiet", "--", name], job.folder, os.environ)
    job.end_processes()
    cause = clip_start(output.strip(), 1000)
    if not code and (pulled := docker.inspect(name)):
        _mark(job, pulled).parent.mkdir(exist_ok=True)
        _mark(job, pulled).touch()
        return pulled.variables
    if present is None:
        raise JobEnded("error", f"The image {name} cannot be pulled: {cause}")
    job.log.note(
        f"{name} cannot be pulled, so this machine's copy is used, which may be out of date: {cause}"
    )
    return present.variables


def _mark(job: Job, image: Image) -> Path:
    """An empty file, which is there if this runner has pulled that very image."""
    return (
        job.host.work_dir.path / "pulled" / hashlib.sha256(repr(sorted(image.digests)).encode()).hexdigest()
    )
