"""Decides where a job's own commands run: in a container, in the sandbox, or on the bare machine."""

import functools
import os
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from dgl_runner import system
from dgl_runner.isolation import lent_python
from dgl_runner.isolation.access import Access, Mount
from dgl_runner.isolation.container import Container
from dgl_runner.isolation.docker import DockerError
from dgl_runner.jobs.job import Job, JobEnded
from dgl_runner.machine.gpus import VISIBLE_VARIABLE
from dgl_runner.protocol import Environment
from dgl_runner.text import clip_start
from dgl_runner.workspace.removal import remove


@dataclass(frozen=True)
class Inside:
    """What the job's commands find there."""

    variables: dict[str, str]
    python: str | None
    """None: the image's own."""
    runners_python: str


def confine(job: Job, environment: Environment, checkouts: Sequence[Path], measures: bool = False) -> Inside:
    """From here on `job.run` runs the job's code, which can write to `checkouts` and little else."""
    job.end_processes()
    host, trusted = job.host, job.assignment.trusted
    access = Access(
        job.folder,
        own=[*checkouts, job.scratch, job.cache],
        scripts=job.scripts,
        granted=[Mount(mount.path, mount.writable and trusted) for mount in host.mounts],
        hidden=host.hidden,
        gpus=[gpu.uuid for gpu in job.gpus],
        network=environment.network and (host.network == "all" or (host.network == "trusted" and trusted)),
    )
    for folder in (access.home, access.tmp, job.scratch):
        remove(folder)
        folder.mkdir()
    for folder in (job.scripts, job.cache):
        folder.mkdir(exist_ok=True)
    # For none, not the empty text, which Windows takes for an absent variable.
    has_gpus = host.machine.gpus or VISIBLE_VARIABLE in os.environ
    gpus = {VISIBLE_VARIABLE: ",".join(access.gpus) or "-1"} if has_gpus else {}
    if job.gpus:
        job.log.note(f"Using {', '.join(gpu.name for gpu in job.gpus)}, with driver {job.gpus[0].driver}")
    if environment.image:
        launcher = job.scripts / "runner-python"
        variables = _enter_container(job, environment, access, lent_python.lend(launcher) if measures else {})
        return Inside(variables | gpus, None, str(launcher))
    variables = dict(host.machine.inherited)
    if host.machine.sandbox:
        job.use(system.ProcessTree(job.folder, job.lease.alarm, host.machine.sandbox.wrapper(access)))
        variables["HOME"] = str(host.machine.sandbox.home)
        variables.pop("TMPDIR", None)
    elif not access.network:
        raise JobEnded("error", "The job must run without a network, and this runner has no sandbox.")
    return Inside(variables | gpus, host.machine.python, sys.executable)


def _enter_container(
    job: Job, environment: Environment, access: Access, lent: dict[Path, Path]
) -> dict[str, str]:
    docker, image = job.host.machine.docker, environment.image
    assert image
    if docker is None:
        raise JobEnded("error", f"The job needs the image {image}, and this runner has no Docker.")
    if (variables := docker.variables_of(image)) is None:
        job.log.note(f"Pulling {image}")
        code, output = job.capture([docker.program, "pull", "--quiet", "--", image], job.folder, os.environ)
        job.end_processes()
        if code or (variables := docker.variables_of(image)) is None:
            raise JobEnded("error", f"The image {image} cannot be pulled: {clip_start(output.strip(), 1000)}")
    job.log.note(f"Starting a container of {image}")
    said = bytearray()
    try:
        container = Container(
            docker.prepare(access, environment, lent), functools.partial(docker.release, job.folder)
        )
        job.use(container)
        container.run(["sh", "-c", ""], Path("/"), {}, said.extend, job.check)
    except (DockerError, ChildProcessError) as error:
        cause = clip_start(said.decode(errors="replace").strip(), 1000) or error
        raise JobEnded("error", f"A container of {image} cannot be started: {cause}") from error
    # Python asks for USER where its user has no name, as the runner's has none in most images.
    user = (environment.user or "job").partition(":")[0]
    own = {"HOME": str(access.home), "USER": user, "LOGNAME": user}
    return variables | own | dict(job.host.machine.passed) | system.JOB_VARIABLES
