"""REST: the history of benchmarks, and bisections."""

from datetime import datetime
from typing import Annotated, Literal

from fastapi import APIRouter, Query
from pydantic import Field
from sqlalchemy import select
from sqlalchemy.orm import Session

from dgl_bot.analysis import steps
from dgl_bot.analysis.bisection_search import Mark
from dgl_bot.analysis.series import MAX_POINTS, MAX_POINTS_ALONE, points_of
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
    build_id: int | None
    """Null if it was imported."""
    commit: str
    value: float
    base_commit: str | None
    """What `ratio` and `verdict` compare it with, in pairs."""
    ratio: float | None
    verdict: Verdict | None
    measured_at: datetime
    dropped: bool = False
    """A force push has taken its commit off the branch, so it counts for no change point."""


class ChangePoint(Shape):
    before: Point
    after: Point
    """The cause is one of the commits after `before`'s, up to and including this one's."""
    level_before: float
    level_after: float
    ratio: float | None
    verdict: Literal["slower", "faster"]
    confirmed: bool | None
    """Whether the paired comparison of the two commits agrees. Null if no comparison tells."""
    benchmark_changed: bool
    """The benchmark itself was edited between the two."""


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


class Cause(Shape):
    commits: list[str]
    """It is one of these. Oldest first."""
    share: float
    """Of the whole slowdown."""
    confirmed: bool
    """The one commit is slower than its parent in a comparison of the two."""


class Bisection(Shape):
    benchmark: str | None
    """The worst slowdown, which the search follows. None until one is found."""
    commits: int
    marks: dict[str, Mark]
    """Of the commits tried, `good` ones precede the slowdown, and `bad` ones have some of it."""
    causes: list[Cause]
    """The largest first."""
    suspects: list[Suspect]
    """The commits of the causes that have a tenth of the slowdown or more. Oldest first."""
    confirmed: bool
    """Each of those causes is."""


def _with_findings(session: Session, row: models.Series, most: int = MAX_POINTS) -> Series:
    shape, points = Series.model_validate(row), points_of(session, row, most)
    shape.latest = Point.model_validate(points[-1]) if points else None
    shape.change_points = [ChangePoint.model_validate(each) for each in steps.find(row, points)]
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
        return _with_findings(
            session, named_series(session, caller, owner, repo, series_id), MAX_POINTS_ALONE
        )


@router.get("/repos/{owner}/{repo}/series/{series_id}/points")
def list_points(
    bot: TheBot, caller: TheCaller, paging: ThePaging, owner: str, repo: str, series_id: Id
) -> Page[Point]:
    """The last measured first."""
    with bot.db.read() as session:
        series = named_series(session, caller, owner, repo, series_id)
        query = select(models.Point).filter_by(series_id=series.id)
        dropped = set(session.scalars(select(models.DroppedCommit.sha).filter_by(repo=series.repo)))

        def shaped(row: models.Point) -> Point:
            return Point.model_validate(row).model_copy(update={"dropped": row.commit in dropped})

        return paging.page(session, models.Point, query, shaped, newest_first=True)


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
        causes=[Cause.model_validate(each) for each in found.causes],
        suspects=[Suspect(sha=sha, subject=found.subjects[sha]) for sha in found.suspects],
        confirmed=found.confirmed,
    )
