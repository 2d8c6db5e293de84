"""`dgl-runner doctor`: what this machine offers, and what follows from what it lacks."""

import os
import shutil
import sys
from collections.abc import Iterator
from pathlib import Path

from dgl_runner.machine import disk, hardware
from dgl_runner.machine.host import Machine
from dgl_runner.text import show_size

NO_SANDBOX = (
    "Jobs can do all that the runner's user can, which includes reading its token. "
    "Untrusted jobs come only with a token made with --untrusted, or a single-use one."
)


def findings(machine: Machine, work_dir: Path, min_free: int) -> Iterator[tuple[str, str]]:
    """A subject and a line about it. An empty subject continues the last."""
    found = hardware.describe(machine.gpus)
    yield "System", f"{found.os}; {found.cpu}; {found.cores} cores; {show_size(found.memory_bytes)}"
    yield "Labels", ", ".join(machine.labels)
    yield "Python", machine.python
    yield "Git", shutil.which("git") or "none. The source comes as an archive, without history."
    for index, gpu in enumerate(machine.gpus):
        yield "" if index else "GPUs", f"{gpu.name}, driver {gpu.driver}, {gpu.uuid}"
    if not machine.gpus:
        yield "GPUs", f"none. {machine.absences['gpu']}"
    if machine.sandbox:
        yield "Sandbox", "bubblewrap. Jobs cannot see the runner's files or processes, and may be untrusted."
        yield (
            "",
            "It limits neither memory nor CPU, and jobs reach the network unless --network says otherwise.",
        )
        if sys.platform == "linux" and os.getuid() == 0:
            yield "", "The runner is root. A user of its own would be a second wall."
    else:
        yield "Sandbox", f"none. {machine.absences['sandbox']}"
        yield "", NO_SANDBOX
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
