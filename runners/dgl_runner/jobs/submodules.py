"""Fetches a checkout's submodules. The commit names their addresses, so git runs where its code would."""

from collections.abc import Sequence
from pathlib import Path

from dgl_runner.jobs.confinement import confine
from dgl_runner.jobs.job import Job, JobEnded
from dgl_runner.protocol import Environment

_COMMAND = ("git", "-c", "safe.directory=*", "submodule", "update", "--init", "--recursive")


def fetch(job: Job, environments: Sequence[Environment], checkouts: Sequence[Path]) -> None:
    """The last checkout is the head's. Only there is a failure the job's."""
    wanted = [each for each in environments if each.submodules is not False]
    if not wanted or not (having := [folder for folder in checkouts if (folder / ".gitmodules").is_file()]):
        return
    variables = confine(job, wanted[0], checkouts).variables | {"GIT_TERMINAL_PROMPT": "0"}
    for checkout in having:
        job.log.note(f"Fetching the submodules of the {checkout.name}")
        try:
            trouble = "The log says why." if job.run(_COMMAND, checkout, variables) else ""
        except OSError as error:
            trouble = f"git could not be run: {error}"
        if trouble and checkout == checkouts[-1] and any(each.submodules for each in wanted):
            raise JobEnded("failed", f"The submodules could not be fetched. {trouble}")
        if trouble:
            job.log.note("Going on without them")
    job.end_processes()
