"""REST: builds and what they produced."""

from typing import Annotated

from fastapi import APIRouter, Query
from fastapi.responses import StreamingResponse
from sqlalchemy import Select, select
from sqlalchemy.orm import selectinload

from dgl_bot.api import stages
from dgl_bot.api.access import Id, TheBot, TheCaller
from dgl_bot.api.errors import ApiError
from dgl_bot.api.rest import schemas
from dgl_bot.api.rest.paging import Page, ThePaging, TheShortPaging, page_of
from dgl_bot.queries import builds
from dgl_bot.store.blobs.base import opened
from dgl_bot.store.models import BenchmarkRecord, Build, BuildKind, BuildStatus, CaseRecord, Mark, Pull
from dgl_runner.protocol import Outcome, Verdict

router = APIRouter(prefix="/api/v1", tags=["builds"])
_SEVERAL = Query(description="Give it several times for any of those.")


class _Archive(StreamingResponse):
    media_type = "application/gzip"


def _builds_of_pull(repo: str, number: int) -> Select[Build]:
    return builds.with_stages().join(Pull).where(Pull.repo == repo, Pull.number == number)


@router.get("/builds")
def list_builds(
    bot: TheBot,
    caller: TheCaller,
    paging: ThePaging,
    repo: Annotated[str | None, Query(description="As owner/name.")] = None,
    sha: Annotated[str | None, Query(pattern=r"^[0-9a-fA-F]{4,64}$", description="Or its start.")] = None,
    status: Annotated[list[BuildStatus] | None, _SEVERAL] = None,
    kind: Annotated[list[BuildKind] | None, _SEVERAL] = None,
    pull: Annotated[int | None, Query(ge=0, lt=2**31, description="A pull request's number.")] = None,
    branch: Annotated[
        str | None,
        Query(
            pattern=r"^[^\x00]{1,255}$", description="Builds of this branch itself, and of no pull request."
        ),
    ] = None,
) -> Page[schemas.Build]:
    """Newest first."""
    filters = builds.Filters(sha, frozenset(status or ()), frozenset(kind or ()), pull, branch)
    with bot.db.read() as session:
        found = builds.builds(session, caller.readable(repo), filters, paging.position, paging.limit + 1)
        return page_of(found, paging.limit, lambda build: build.id, schemas.build)


@router.get("/repos/{owner}/{repo}/pulls/{pull}/builds")
def list_builds_of_pull(
    bot: TheBot, caller: TheCaller, paging: ThePaging, owner: str, repo: str, pull: Id
) -> Page[schemas.Build]:
    """In the order of their numbers."""
    query = _builds_of_pull(caller.repo(owner, repo), pull)
    with bot.db.read() as session:
        return paging.page(session, Build, query, schemas.build)


@router.get("/repos/{owner}/{repo}/pulls/{pull}/builds/{number}")
def get_build_of_pull(
    bot: TheBot, caller: TheCaller, owner: str, repo: str, pull: Id, number: Id
) -> schemas.Build:
    query = _builds_of_pull(caller.repo(owner, repo), pull).where(Build.number == number)
    with bot.db.read() as session:
        if build := session.scalar(query):
            return schemas.build(build)
    raise ApiError(404, "not_found", "There is no such build.")


@router.get("/builds/{build_id}")
def get_build(bot: TheBot, caller: TheCaller, build_id: Id) -> schemas.Build:
    with bot.db.read() as session:
        return schemas.build(caller.build(session, build_id))


@router.get("/builds/{build_id}/attempts")
def list_attempts(
    bot: TheBot, caller: TheCaller, paging: TheShortPaging, build_id: Id, stage: stages.AnyStage = None
) -> Page[schemas.Attempt]:
    """Each try at each stage."""
    with bot.db.read() as session:
        jobs = stages.chosen(caller.build(session, build_id), stage)
        return paging.page([attempt for job in jobs for attempt in schemas.attempts(job)])


@router.get("/builds/{build_id}/tests")
def list_tests(
    bot: TheBot,
    caller: TheCaller,
    paging: ThePaging,
    build_id: Id,
    stage: stages.AnyStage = None,
    outcome: Annotated[list[Outcome] | None, _SEVERAL] = None,
    mark: Annotated[list[Mark] | None, _SEVERAL] = None,
) -> Page[schemas.Test]:
    """In the order in which they were reported."""
    with bot.db.read() as session:
        jobs = stages.chosen(caller.build(session, build_id), stage)
        if lost := next((job for job in jobs if job.has_lost_tests), None):
            message = f"The test results of {lost.name!r} were removed by the settings' retention."
            raise ApiError(410, "pruned", message)
        names = {job.executed.id: job.name for job in jobs}
        query = select(CaseRecord).where(CaseRecord.job_id.in_(names))
        query = query.where(CaseRecord.outcome.in_(outcome)) if outcome else query
        query = query.where(CaseRecord.mark.in_(mark)) if mark else query
        return paging.page(
            session, CaseRecord, query, lambda row: schemas.Test.of(row, stage=names[row.job_id])
        )


@router.get("/builds/{build_id}/benchmarks")
def list_benchmarks(
    bot: TheBot,
    caller: TheCaller,
    paging: ThePaging,
    build_id: Id,
    verdict: Annotated[list[Verdict] | None, _SEVERAL] = None,
    samples: Annotated[bool, Query(description="Adds the raw samples.")] = False,
) -> Page[schemas.Benchmark]:
    def shape(row: BenchmarkRecord) -> schemas.Benchmark:
        return schemas.Benchmark.of(row, stage=names[row.job_id], samples=row.samples if samples else None)

    with bot.db.read() as session:
        names = {job.id: job.name for job in caller.build(session, build_id).jobs}
        query = select(BenchmarkRecord).where(BenchmarkRecord.job_id.in_(names))
        query = query.options(selectinload(BenchmarkRecord.samples)) if samples else query
        query = query.where(BenchmarkRecord.verdict.in_(verdict)) if verdict else query
        return paging.page(session, BenchmarkRecord, query, shape)


@router.get("/builds/{build_id}/artifacts", response_class=_Archive, status_code=200)
def get_artifacts(bot: TheBot, caller: TheCaller, build_id: Id, stage: stages.StageName) -> StreamingResponse:
    """One stage's artifacts, as a .tar.gz."""
    with bot.db.read() as session:
        attempt = stages.named(caller.build(session, build_id), stage).last_attempt
    if attempt and attempt.artifacts_pruned_at:
        raise ApiError(410, "pruned", "This stage's artifacts were removed by the settings' retention.")
    if not attempt or not attempt.artifacts_blob:
        raise ApiError(404, "not_found", "This stage has no artifacts.")
    headers = {"Content-Disposition": f'attachment; filename="artifacts-{build_id}-{attempt.job_id}.tar.gz"'}
    if (pieces := opened(bot.blobs, attempt.artifacts_blob)) is None:
        raise ApiError(410, "lost", "The service's storage has lost this stage's artifacts.")
    return _Archive(pieces, headers=headers)
