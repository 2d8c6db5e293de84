"""Why a job has not started: plain text, with names in backticks."""

from collections.abc import Collection, Sequence

from dgl_bot.reports import causes
from dgl_bot.store.models import Job
from dgl_bot.text import units
from dgl_runner import protocol

NEXT = "A runner that can take it is free."
RESTING = "It has lost several attempts in a row, and gets no job for some minutes. Its log may say why."
_NAMED = 5
_ABILITIES = {protocol.IMAGES: "run it in an image", protocol.OFFLINE: "cut it off from the network"}


def _names(names: Sequence[str]) -> str:
    return units.listed(names, _NAMED, "`{}`".format)


def needs(stages: Sequence[str]) -> str:
    return f"It needs {_names(stages)} to pass first."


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


def unable(labels: Sequence[str], capabilities: Collection[str], has_secrets: bool) -> str:
    needed = [words for name, words in _ABILITIES.items() if name in capabilities]
    needed += ["be given its secrets"] * has_secrets
    return f"No runner online with {_names(labels)} can {' and '.join(needed) or 'take it'}."
