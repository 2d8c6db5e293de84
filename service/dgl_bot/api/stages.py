"""Finding the stage and the attempt that a request names."""

from typing import Annotated

from fastapi import Query

from dgl_bot.api.errors import ApiError
from dgl_bot.store.models import Attempt, Build, Job
from dgl_bot.text.spelling import suggestion

StageName = Annotated[str, Query(max_length=200, description="A stage's name, in any letter case.")]
AnyStage = Annotated[
    str | None, Query(max_length=200, description="One stage's name; every stage if absent.")
]
AttemptNumber = Annotated[
    int | None, Query(ge=1, le=1000, description="Which try at the stage, from 1; the last if absent.")
]


def named(build: Build, stage: str) -> Job:
    by_name = {job.name.lower(): job for job in build.jobs} | {job.name: job for job in build.jobs}
    if job := by_name.get(stage) or by_name.get(stage.lower()):
        return job
    advice = suggestion(stage, (job.name for job in build.jobs))
    raise ApiError(404, "not_found", f"This build has no such stage{advice}")


def chosen(build: Build, stage: str | None) -> list[Job]:
    return build.jobs if stage is None else [named(build, stage)]


def numbered(job: Job, number: int | None) -> tuple[int, Attempt | None]:
    """An attempt with its number. Before a runner has taken the stage, that is 1 and no attempt."""
    attempts = job.executed.attempts
    if number and number > max(1, len(attempts)):
        raise ApiError(404, "not_found", "This stage has no such attempt.")
    number = number or max(1, len(attempts))
    return number, attempts[number - 1] if attempts else None
