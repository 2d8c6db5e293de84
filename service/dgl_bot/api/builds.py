"""REST: builds and what they produced."""

from collections.abc import Iterator
from typing import Annotated

from fastapi import APIRouter, Query
from fastapi.responses import PlainTextResponse, StreamingResponse
from sqlalchemy import Select, select
from sqlalchemy.orm import selectinload

from dgl_bot.api import shapes
from dgl_bot.api.access import Id, TheBot, TheCaller
from dgl_bot.api.errors import ApiError
from dgl_bot.api.paging import Page, ThePaging
from dgl_bot.builds import capacity, lifecycle
from dgl_bot.reports import causes, results
from dgl_bot.store import logs
from dgl_bot.store.models import (
    UNFINISHED,
    Attempt,
    BenchmarkRecord,
    Build,
    BuildKind,
    BuildStatus,
    CaseRecord,
    Job,
    Pull,
    Runner,
)
from dgl_runner.protocol import Outcome

router = APIRouter(prefix="/api/v1", tags=["builds"])
_StageName = Annotated[str | None, Query(description="One stage's name; every stage if absent.")]


def _builds() -> Select[Build]:
    return select(Build).options(selectinload(Build.jobs).selectinload(Job.attempts))


def _builds_of_pull(repo: str, number: int) -> Select[Build]:
    return _builds().join(Pull).where(Pull.repo == repo, Pull.number == number)


def _jobs(build: Build, stage: str | None) -> list[Job]:
    jobs = [job for job in build.jobs if stage in (None, job.name)]
    if stage is not None and not jobs:
        raise ApiError(404, "not_found", "This build has no such stage.")
    return jobs


@router.get("/builds")
def list_builds(
    bot: TheBot,
    caller: TheCaller,
    paging: ThePaging,
    repo: str | None = None,
    sha: Annotated[str | None, Query(pattern=r"^[0-9a-fA-F]{4,64}$", description="Or its start.")] = None,
    status: BuildStatus | None = None,
    kind: BuildKind | None = None,
) -> Page[shapes.Build]:
    """Newest first."""
    owner, _, name = (repo or "").partition("/")
    repos = [caller.repo(owner, name)] if repo else caller.repos
    if not repos:
        caller.reader()
    query = _builds().where(Build.repo.in_(repos))
    query = query.filter_by(**{key: value for key, value in (("status", status), ("kind", kind)) if value})
    if sha:
        query = query.where(Build.sha.between(sha.lower(), sha.lower() + "g"))
    with bot.db.read() as session:
        return paging.page(session, Build, query, shapes.build, newest_first=True)


@router.get("/repos/{owner}/{repo}/pulls/{pull}/builds")
def list_builds_of_pull(
    bot: TheBot, caller: TheCaller, paging: ThePaging, owner: str, repo: str, pull: Id
) -> Page[shapes.Build]:
    """In the order of their numbers."""
    query = _builds_of_pull(caller.repo(owner, repo), pull)
    with bot.db.read() as session:
        return paging.page(session, Build, query, shapes.build)


@router.get("/repos/{owner}/{repo}/pulls/{pull}/builds/{number}")
def get_build_of_pull(
    bot: TheBot, caller: TheCaller, owner: str, repo: str, pull: Id, number: Id
) -> shapes.Build:
    query = _builds_of_pull(caller.repo(owner, repo), pull).where(Build.number == number)
    with bot.db.read() as session:
        if build := session.scalar(query):
            return shapes.build(build)
    raise ApiError(404, "not_found", "There is no such build.")


@router.get("/builds/{build_id}")
def get_build(bot: TheBot, caller: TheCaller, build_id: Id) -> shapes.Build:
    with bot.db.read() as session:
        return shapes.build(caller.build(session, build_id))


@router.post("/builds/{build_id}/cancel")
def cancel_build(bot: TheBot, caller: TheCaller, build_id: Id) -> shapes.Build:
    with bot.change() as change:
        build = caller.build(change.session, build_id)
        token = caller.admin(build.repo)
        if build.status not in UNFINISHED:
            raise ApiError(409, "finished", f"This build has already ended: {build.status}.")
        lifecycle.finish(change, build, "cancelled", "command", causes.cancelled_by(token.name))
        return shapes.build(build)


@router.get("/builds/{build_id}/log", response_class=PlainTextResponse)
def get_log(bot: TheBot, caller: TheCaller, build_id: Id, stage: _StageName = None) -> StreamingResponse:
    """The log so far of each attempt at each stage, under a heading."""
    with bot.db.read() as session:
        build = caller.build(session, build_id)
        sections: list[tuple[str, list[str]]] = [] if build.jobs else [(f"{build.message}\n", [])]
        for job in _jobs(build, stage):
            tried = [
                (results.log_heading(job, a), logs.chunk_keys(session, a.id)) for a in job.executed.attempts
            ]
            sections += tried or [(results.log_heading(job, None), [])]

    def text() -> Iterator[bytes]:
        for index, (heading, keys) in enumerate(sections):
            yield b"\n" * bool(index) + heading.encode()
            yield from logs.read_chunks(bot.blobs, keys)

    return StreamingResponse(text(), media_type="text/plain")


@router.get("/builds/{build_id}/tests")
def list_tests(
    bot: TheBot,
    caller: TheCaller,
    paging: ThePaging,
    build_id: Id,
    stage: _StageName = None,
    outcome: Outcome | None = None,
) -> Page[shapes.Test]:
    with bot.db.read() as session:
        names = {job.executed.id: job.name for job in _jobs(caller.build(session, build_id), stage)}
        query = select(CaseRecord).where(CaseRecord.job_id.in_(names))
        query = query.filter_by(outcome=outcome) if outcome else query
        return paging.page(
            session, CaseRecord, query, lambda row: shapes.Test.of(row, stage=names[row.job_id])
        )


@router.get("/builds/{build_id}/benchmarks")
def list_benchmarks(
    bot: TheBot, caller: TheCaller, paging: ThePaging, build_id: Id, samples: bool = False
) -> Page[shapes.Benchmark]:
    def shape(row: BenchmarkRecord) -> shapes.Benchmark:
        return shapes.Benchmark.of(row, samples=row.samples if samples else None)

    with bot.db.read() as session:
        query = select(BenchmarkRecord).join(Job).filter_by(build_id=caller.build(session, build_id).id)
        return paging.page(session, BenchmarkRecord, query, shape)


@router.get("/builds/{build_id}/artifacts", response_class=StreamingResponse)
def get_artifacts(bot: TheBot, caller: TheCaller, build_id: Id, stage: str) -> StreamingResponse:
    """One stage's artifacts, as a .tar.gz."""
    with bot.db.read() as session:
        attempt = _jobs(caller.build(session, build_id), stage)[0].last_attempt
    if not attempt or not attempt.artifacts_blob:
        raise ApiError(404, "not_found", "This stage has no artifacts.")
    headers = {"Content-Disposition": f'attachment; filename="artifacts-{build_id}-{attempt.job_id}.tar.gz"'}
    return StreamingResponse(bot.blobs.stream(attempt.artifacts_blob), 200, headers, "application/gzip")


@router.get("/runners", tags=["runners"])
def list_runners(bot: TheBot, caller: TheCaller, paging: ThePaging) -> Page[shapes.Runner]:
    caller.reader()
    with bot.db.read() as session:
        busy = set(session.scalars(select(Attempt.runner_id).filter_by(status="running")))

        def shape(row: Runner) -> shapes.Runner:
            online = capacity.is_online(row, bot.clock())
            return shapes.Runner.of(row, online=online, busy=row.id in busy, untrusted=row.token.untrusted)

        return paging.page(session, Runner, select(Runner), shape)
