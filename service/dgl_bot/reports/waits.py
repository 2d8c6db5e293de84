"""Why a job has not started: plain text, with names in backticks."""

from collections.abc import Sequence

from dgl_bot.reports import causes
from dgl_bot.store.models import UNFINISHED, Job
from dgl_bot.text import units
from dgl_runner import protocol

NEXT = "A runner that can take it is free."
RESTING = "It has lost several attempts in a row, and gets no job for some minutes. Its log may say why."
_NAMED = 5
_ABILITIES = {protocol.IMAGES: "run it in an image", protocol.OFFLINE: "cut it off from the network"}


def _names(names: Sequence[str]) -> str:
    return units.listed(names, _NAMED, "`{}`".format)


def needs(job: Job) -> str:
    if not (stages := [each.name for each in job.prerequisites if each.status in UNFINISHED]):
        return "It waits for the pull request's CI to end."
    return f"It needs {_names(stages)} to {'end' if job.always else 'pass'} first."


def machine(instances: Sequence[str]) -> str:
    return f"It waits for a machine of its own, of {_names(instances)}."


def busy(count: int) -> str:
    return (
        "The one runner that can take it is busy."
        if count == 1
        else f"All {count} runners that can take it are busy."
    )


def untrusted(labels: Sequence[str]) -> str:
    return f"Its code is untrusted, and no runner online with {_names(labels)} takes such code."


def no_runner(job: Job) -> str:
    return f"No {causes.runner_for(job)} is online."


def paused(runners: Sequence[str]) -> str:
    return f"{_names(runners)} {'are' if runners[1:] else 'is'} paused, and no other runner can take it."


def unable(job: Job, has_secrets: bool) -> str:
    needed = [words for name, words in _ABILITIES.items() if name in job.needed_capabilities]
    needed += [f"give it {each}" for each in (*sorted(job.pythons), *[f"{job.gpus} GPUs"] * (job.gpus > 1))]
    needed += ["be given its secrets"] * has_secrets
    return f"No runner online with {_names(job.labels)} can {' and '.join(needed) or 'take it'}."
