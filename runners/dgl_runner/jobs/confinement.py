"""Decides where a job's own commands run: in a container, in the sandbox, or on the bare machine."""

import contextlib
import functools
import os
import subprocess
import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from dgl_runner import system
from dgl_runner.isolation import lent_python, public_network
from dgl_runner.isolation.access import Access, Mount, Unusable
from dgl_runner.isolation.container import Container
from dgl_runner.isolation.docker import DockerError
from dgl_runner.jobs import local_origin, mounts
from dgl_runner.jobs.images import fetch_image
from dgl_runner.jobs.job import Job, JobEnded, Processes, Sink
from dgl_runner.machine.gpus import VISIBLE_VARIABLE
from dgl_runner.machine.host import Network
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


@dataclass
class _Enclosure:
    """A job's processes, with what serves them from outside and ends after them."""

    processes: Processes
    helpers: contextlib.ExitStack = field(default_factory=contextlib.ExitStack)
    proxy: "subprocess.Popen[bytes] | None" = None

    def run(
        self, argv: Sequence[str], cwd: Path, env: Mapping[str, str], sink: Sink, check: Callable[[], None]
    ) -> int:
        code = self.processes.run(argv, cwd, env, sink, check)
        if code and self.proxy and self.proxy.poll() is not None:
            raise JobEnded("abandoned", "The runner's proxy stopped, and left the job without a network.")
        return code

    def end(self, sink: Sink) -> None:
        with self.helpers:
            self.processes.end(sink)


def confine(job: Job, environment: Environment, checkouts: Sequence[Path], measures: bool = False) -> Inside:
    """From here on `job.run` runs the job's code, which can write to `checkouts` and little else."""
    job.end_processes()
    machine, network = job.host.machine, _network(job, environment)
    for folder in (job.scripts, job.cache):
        folder.mkdir(exist_ok=True)
    origins = local_origin.repositories(job)
    # For none, not the empty text, which Windows takes for an absent variable.
    has_gpus = machine.gpus or VISIBLE_VARIABLE in os.environ
    own = {VISIBLE_VARIABLE: ",".join(gpu.uuid for gpu in job.gpus) or "-1"} if has_gpus else {}
    own |= local_origin.VARIABLES if origins else {}
    if job.gpus:
        job.log.note(f"Using {', '.join(gpu.name for gpu in job.gpus)}, with driver {job.gpus[0].driver}")
    remove(job.scratch)
    job.scratch.mkdir()
    if environment.image:
        launcher = job.scripts / "runner-python"
        lent = lent_python.lend(launcher) if measures or network == Network.PUBLIC else {}
        access = _access(job, checkouts, origins, network, tools=())
        enclosure, variables = _enter_container(job, environment, access, lent)
        inside = Inside(variables | own, None, str(launcher))
    elif machine.sandbox:
        wrapper = machine.sandbox.wrapper(_access(job, checkouts, origins, network, machine.sandbox.tools))
        job.use(enclosure := _Enclosure(system.ProcessTree(job.folder, job.lease.alarm, wrapper)))
        variables = {name: value for name, value in machine.inherited.items() if name != "TMPDIR"}
        inside = Inside(variables | {"HOME": str(machine.sandbox.home)} | own, machine.python, sys.executable)
    elif network == Network.NONE:
        raise JobEnded("error", "The job must run without a network, and this runner has no sandbox.")
    else:
        if network == Network.PUBLIC:
            job.log.note("This runner has no sandbox, so the job reaches all that its machine does")
        return Inside(dict(machine.inherited) | own, machine.python, sys.executable)
    if network == Network.PUBLIC:
        _open_public_network(job, inside, enclosure)
    return inside


def _network(job: Job, environment: Environment) -> Network:
    """`ALL`, `PUBLIC` or `NONE`."""
    if not environment.network or job.host.network == Network.NONE:
        return Network.NONE
    if job.assignment.trusted:
        return Network.ALL
    return Network.NONE if job.host.network == Network.TRUSTED else job.host.network


def _access(
    job: Job, checkouts: Sequence[Path], origins: Sequence[Path], network: Network, tools: Sequence[Path]
) -> Access:
    access = Access(
        job.folder,
        own=[*checkouts, job.scratch, job.cache],
        scripts=job.scripts,
        granted=[*map(Mount, origins), *mounts.granted(job)],
        hidden=mounts.hidden(job, tools),
        gpus=[gpu.uuid for gpu in job.gpus],
        network=network == Network.ALL,
    )
    for folder in (access.home, access.tmp):
        remove(folder)
        folder.mkdir()
    if origins:
        (access.home / ".gitconfig").write_text(local_origin.HOME_SETTINGS, encoding="utf-8")
    return access


def _open_public_network(job: Job, inside: Inside, enclosure: _Enclosure) -> None:
    execute = functools.partial(job.capture, cwd=job.scripts, variables=inside.variables)
    try:
        proxy = public_network.proxy(inside.runners_python, job.scripts, execute)
        enclosure.proxy = enclosure.helpers.enter_context(proxy)
    except Unusable as error:
        raise JobEnded(
            "abandoned", f"The job is untrusted, and cannot be given its network. {error}"
        ) from error
    job.log.note("The job is untrusted, so it reaches only public addresses, through $HTTPS_PROXY")
    inside.variables.update(public_network.variables())


def _enter_container(
    job: Job, environment: Environment, access: Access, lent: dict[Path, Path]
) -> tuple[_Enclosure, dict[str, str]]:
    docker, image = job.host.machine.docker, environment.image
    assert image
    if docker is None:
        raise JobEnded("error", f"The job needs the image {image}, and this runner has no Docker.")
    variables = fetch_image(job, docker, image)
    job.log.note(f"Starting a container of {image}")
    said = bytearray()
    try:
        container = Container(
            docker.prepare(access, environment, lent), functools.partial(docker.release, job.folder)
        )
        job.use(enclosure := _Enclosure(container))
        container.run(["sh", "-c", ""], Path("/"), {}, said.extend, job.check)
    except (DockerError, ChildProcessError) as error:
        cause = clip_start(said.decode(errors="replace").strip(), 1000) or error
        raise JobEnded("error", f"A container of {image} cannot be started: {cause}") from error
    # Python asks for USER where its user has no name, as the runner's has none in most images.
    user = (environment.user or "job").partition(":")[0]
    own = {"HOME": str(access.home), "USER": user, "LOGNAME": user}
    return enclosure, variables | own | dict(job.host.machine.passed) | system.JOB_VARIABLES
