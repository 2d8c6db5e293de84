"""`dgl-runner doctor`: what this machine offers, and what follows from what it lacks."""

import functools
import os
import shutil
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from dgl_runner.isolation import public_network
from dgl_runner.isolation.access import Access, Unusable
from dgl_runner.machine import disk, hardware, nearby_service
from dgl_runner.machine.host import Machine
from dgl_runner.text import show_size

NO_SANDBOX = (
    "Jobs can do all that the runner's user can, which includes reading its token. "
    "Untrusted jobs come only with a token made with --untrusted, or a single-use one."
)


def within_reach(sign: str) -> str:
    return (
        f"A job could read a service's settings or data: {sign}. Set up bubblewrap, or start the runner as "
        "another user or on another machine. To accept the risk, pass --sandbox off."
    )


def _network(machine: Machine) -> str:
    if machine.sandbox is None:
        return "Without a sandbox, any job that has no `image` reaches all that this machine does."
    with tempfile.TemporaryDirectory(prefix="dgl-sandbox-") as name:
        execute = functools.partial(
            machine.sandbox.try_out, Access(Path(name), [], Path(name), network=False)
        )
        try:
            with public_network.proxy(sys.executable, Path(name), execute):
                return "By default, untrusted jobs reach only public addresses, through the runner's proxy."
        except Unusable as error:
            return f"By default, untrusted jobs are handed back. {error}"


def findings(machine: Machine, work_dir: Path, min_free: int) -> Iterator[tuple[str, str]]:
    """A subject and a line about it. An empty subject continues the last."""
    found = hardware.describe(machine.gpus)
    yield "System", f"{found.os}; {found.cpu}; {found.cores} cores; {show_size(found.memory_bytes)}"
    yield "Labels", ", ".join(machine.labels)
    yield "Python", machine.python
    yield "", f"`venv` can name {', '.join(sorted(machine.pythons))}."
    yield "Git", shutil.which("git") or "none. The source comes as an archive, without history."
    for index, gpu in enumerate(machine.gpus):
        yield "" if index else "GPUs", f"{gpu.name}, driver {gpu.driver}, {gpu.uuid}"
    if not machine.gpus:
        yield "GPUs", f"none. {machine.absences['gpu']}"
    if machine.sandbox:
        yield "Sandbox", "bubblewrap. Jobs cannot see the runner's files or processes, and may be untrusted."
        yield "", "It limits neither memory nor CPU."
        if sys.platform == "linux" and os.getuid() == 0:
            yield "", "The runner is root. A user of its own would be a second wall."
    else:
        yield "Sandbox", f"none. {machine.absences['sandbox']}"
        yield "", NO_SANDBOX
        if sign := nearby_service.find([work_dir, work_dir.absolute().parent]):
            yield "", within_reach(sign)
    yield "Network", _network(machine)
    if machine.docker:
        yield "Docker", f"{machine.docker.version}. It takes jobs with `image`."
    else:
        yield "Docker", f"none. {machine.absences['docker']}"
        yield "", "Jobs with `image` go to other runners."
    shortage = disk.shortage(work_dir.absolute(), min_free)
    yield (
        "Disk",
        f"{shortage} It would take no jobs." if shortage else f"enough room in {work_dir.absolute()}",
    )
