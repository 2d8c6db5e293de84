"""Why a build or a stage ended as it did. These are stored: plain text, with names in backticks."""

import math
from collections.abc import Sequence

from dgl_bot.store.models import Job
from dgl_bot.text.units import duration, listed

CLOSED = "The pull request was closed."
DEQUEUED = "The merge queue no longer has this commit."
REMOVED = "The repository is no longer in the settings."
ALL_SKIPPED = "Nothing ran: every stage was skipped."
UNTOUCHED = "No changed file matches its `paths`."
_TOOLS = {"images": "Docker", "offline": "a sandbox"}


def _labels(labels: Sequence[str]) -> str:
    return " and ".join(f"`{label}`" for label in labels)


def runner_for(job: Job) -> str:
    needed = job.needed_capabilities
    tools = "".join(f" and {words}" for capability, words in _TOOLS.items() if capability in needed)
    tools += "".join(f" and {version}" for version in sorted(job.pythons)) + f" and {job.gpus} GPUs" * (
        job.gpus > 1
    )
    secrets = " that may hold secrets" if job.work.get("secrets") else ""
    trust = secrets if job.build.trusted else " that takes untrusted code"
    return f"runner with {_labels(job.labels)}{tools}{trust}"


def not_offered(labels: Sequence[str]) -> str:
    return f"It is optional, and no runner offers {_labels(labels)}."


def only_when(events: Sequence[str]) -> str:
    return f"It runs only for {_labels(events)}."


def lacks_label(label: str) -> str:
    return f"The pull request lacks the label `{label}`."


def no_artifacts(stages: Sequence[str]) -> str:
    return f"It takes artifacts only from what was skipped: {listed(stages, 3, '`{}`'.format)}."


def no_runner_came(job: Job, waited: float) -> str:
    return f"No {runner_for(job)} came online within {duration(waited)}."


def did_not_pass(stage: str) -> str:
    return f"`{stage}` did not pass."


def reused(build_number: int) -> str:
    return f"It passed in build {build_number}."


def overtaken_by_build(number: int) -> str:
    return f"Build {number} overtook it."


def overtaken_by_push(sha: str) -> str:
    return f"A newer commit, `{sha[:10]}`, overtook it."


def retargeted(branch: str) -> str:
    return f"The pull request now targets `{branch}`."


def cancelled_by(login: str) -> str:
    return f"`{login}` cancelled it."


def stage_timed_out(timeout: float) -> str:
    return f"It outran its timeout of {duration(timeout)}."


def build_timed_out(timeout: float) -> str:
    return f"The build outran its timeout of {duration(timeout)}."


def runner_silent(name: str) -> str:
    return f"runner `{name}` stopped answering"


def never_reported(name: str) -> str:
    return f"Its timeout has long passed, and runner `{name}` has sent no result."


def runner_restarted(name: str) -> str:
    return f"runner `{name}` was restarted"


def attempts_lost(count: int, last_cause: str) -> str:
    return f"{count} attempts were lost. The last one: {last_cause}"


def no_base(branch: str) -> str:
    return f"The target branch `{branch}` does not exist."


def cannot_merge(branch: str, cause: str) -> str:
    return f"This commit cannot be merged into `{branch}`: {cause}. Merge or rebase, and push again."


def no_pipeline(file_name: str, sha: str) -> str:
    return f"Commit `{sha[:10]}` has no `{file_name}`, the file that says what to run."


def bad_pipeline(sha: str, problems: str) -> str:
    return (
        f"The pipeline file of commit `{sha[:10]}` is not valid. "
        f"`dgl-bot check` finds this before a push.\n{problems}"
    )


def instance_closed(key: str, name: str, exists: bool) -> str:
    why = (
        "starts a machine, and the settings do not mark it `ci: true`"
        if exists
        else "is no instance or label"
    )
    return f"`{name}`, which a suite's `{key}` names, {why}."


def instance_unfit(key: str, suite: str, instance: str) -> str:
    return f"The `{key}` of suite `{suite}` names `{instance}`, which does not offer the suite's `runs_on`."


TIME_RAN_OUT = "The build's `timeout` left no time for a verdict."
RUN_ENDED = "The run ended before it had a verdict."


def unmeasured(why: str, seconds_left: float | None) -> str:
    return (
        f"{why}\nThe rest would take about {duration(math.ceil(seconds_left))} more." if seconds_left else why
    )
