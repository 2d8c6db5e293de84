"""REST: the history of benchmarks, and bisections."""

from datetime import datetime
from typing import Annotated, Literal

from fastapi import APIRouter, Query
from pydantic import Field
from sqlalchemy import select
from sqlalchemy.orm import Session

from dgl_bot.analysis.bisection_search import Mark
from dgl_bot.analysis.series import change_points, points_of
from dgl_bot.api.access import Caller, Id, TheBot, TheCaller
from dgl_bot.api.errors import ApiError
from dgl_bot.api.rest.paging import Page, ThePaging
from dgl_bot.api.rest.schemas import Shape
from dgl_bot.builds import bisection
from dgl_bot.store import models
from dgl_runner.protocol import Hardware, Verdict
from dgl_runner.text import MAX_NAME_CHARS

router = APIRouter(prefix="/api/v1", tags=["benchmarks"])


class Point(Shape):
    build_id: int
    commit: str
    value: float
    base_commit: str | None
    """What `ratio` and `verdict` compare it with, in pairs."""
    ratio: float | None
    verdict: Verdict
    measured_at: datetime


class ChangePoint(Shape):
    before: Point
    after: Point
    """The cause is one of the commits after `before`'s, up to and including this one's."""
    level_before: float
    level_after: float
    ratio: float | None
    verdict: Literal["slower", "faster"]
    confirmed: bool | None
    """Whether the paired comparison of the two commits agrees. Null if they were never compared."""


class Series(Shape):
    id: int
    suite: str
    name: str
    unit: str
    higher_is_better: bool
    instance: str
    hardware: Hardware
    latest: Point | None = None
    change_points: list[ChangePoint] = Field(default=[])


class Suspect(Shape):
    sha: str
    subject: str


class Bisection(Shape):
    benchmark: str | None
    """The worst slowdown, which the search follows. None until one is found."""
    commits: int
    marks: dict[str, Mark]
    """Of the commits tried, `good` ones precede the slowdown, `bad` ones have it, and others tell nothing."""
    suspects: list[Suspect]
    """Oldest first."""
    confirmed: bool
    """The one suspect is slower than its parent in a comparison of the two."""


def _with_findings(session: Session, row: models.Series) -> Series:
    shape, points = Series.model_validate(row), points_of(session, row)
    shape.latest = Point.model_validate(points[-1]) if points else None
    shape.change_points = [ChangePoint.model_validate(each) for each in change_points(row, points)]
    return shape


def named_series(session: Session, caller: Caller, owner: str, repo: str, series_id: int) -> models.Series:
    if row := session.scalar(select(models.Series).filter_by(repo=caller.repo(owner, repo), id=series_id)):
        return row
    raise ApiError(404, "not_found", "There is no such series.")


@router.get("/repos/{owner}/{repo}/series")
def list_series(
    bot: TheBot,
    caller: TheCaller,
    paging: ThePaging,
    owner: str,
    repo: str,
    name: Annotated[
        str,
        Query(max_length=MAX_NAME_CHARS, pattern=r"^[^\x00]*$", description="Part of a benchmark's name."),
    ] = "",
) -> Page[Series]:
    """One for each benchmark and kind of machine, with its change points."""
    query = select(models.Series).filter_by(repo=caller.repo(owner, repo))
    query = query.where(models.Series.name.icontains(name, autoescape=True))
    with bot.db.read() as session:
        return paging.page(session, models.Series, query, lambda row: _with_findings(session, row))


@router.get("/repos/{owner}/{repo}/series/{series_id}")
def get_series(bot: TheBot, caller: TheCaller, owner: str, repo: str, series_id: Id) -> Series:
    with bot.db.read() as session:
        return _with_findings(session, named_series(session, caller, owner, repo, series_id))


@router.get("/repos/{owner}/{repo}/series/{series_id}/points")
def list_points(
    bot: TheBot, caller: TheCaller, paging: ThePaging, owner: str, repo: str, series_id: Id
) -> Page[Point]:
    """The last measured first."""
    with bot.db.read() as session:
        series = named_series(session, caller, owner, repo, series_id)
        query = select(models.Point).filter_by(series_id=series.id)
        return paging.page(session, models.Point, query, Point.model_validate, newest_first=True)


@router.get("/builds/{build_id}/bisection")
def get_bisection(bot: TheBot, caller: TheCaller, build_id: Id) -> Bisection:
    """How far a `bisect` build has come."""
    with bot.db.read() as session:
        found = bisection.search_of(session, caller.build(session, build_id))
    if found is None:
        raise ApiError(404, "not_found", "This build is no bisection.")
    return Bisection(
        benchmark=found.benchmark,
        commits=len(found.commits),
        marks=found.marks,
        suspects=[Suspect(sha=sha, subject=found.subjects[sha]) for sha in found.suspects],
        confirmed=found.confirmed,
    )
