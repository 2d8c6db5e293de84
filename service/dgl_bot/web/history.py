"""The default branch's benchmarks over time, with their change points."""

from dataclasses import dataclass
from itertools import pairwise

from fastapi import APIRouter, Response
from sqlalchemy import func, select
from sqlalchemy.orm import Session

from dgl_bot.analysis import standing, steps
from dgl_bot.analysis.series import MAX_POINTS, MAX_POINTS_ALONE, points_of
from dgl_bot.analysis.steps import ChangePoint
from dgl_bot.api.access import Id
from dgl_bot.api.rest.history import named_series
from dgl_bot.queries.history import Coverage, span_of
from dgl_bot.store.models import Point, Series
from dgl_bot.text.units import Figures
from dgl_bot.web import plots
from dgl_bot.web.inputs import PageNumber, Text, with_words
from dgl_bot.web.rendering import PageRoute, TheView

router = APIRouter(route_class=PageRoute)
_PAGE = 25
_MOST_SPANS = 25


@dataclass(frozen=True)
class _Course:
    """A series as it is drawn: one step to the right for each point."""

    series: Series
    points: list[Point]
    changes: list[ChangePoint]

    @classmethod
    def read(cls, session: Session, series: Series, most: int = MAX_POINTS) -> "_Course":
        points = points_of(session, series, most)
        return cls(series, points, steps.find(series, points))

    def overall(self) -> ChangePoint | None:
        return standing.overall(self.series, self.changes)

    def jump(self) -> Figures | None:
        return standing.jump(self.series, self.points, self.changes)

    def axis(self) -> plots.Axis:
        return plots.value_axis([point.value for point in self.points], least=0.2)

    def line(self) -> str:
        axis, count = self.axis(), len(self.points)
        places = (f"{plots.spread(at, count)} {axis.down(p.value)}" for at, p in enumerate(self.points))
        return f"M{'L'.join(places)}h0"

    def steps(self) -> list[tuple[float, ChangePoint]]:
        count = len(self.points)
        return [
            (max(0, plots.spread(self.points.index(one.after) - 0.5, count)), one) for one in self.changes
        ]

    def levels(self) -> str:
        """The path of the usual value between change points."""
        if not self.changes:
            return ""
        axis, bounds = self.axis(), [0, *(place for place, _ in self.steps()), 100]
        values = [self.changes[0].level_before, *(change.level_after for change in self.changes)]
        stretches = zip(pairwise(bounds), values, strict=True)
        return "".join(f"M{start} {axis.down(value)}H{end}" for (start, end), value in stretches)


@router.get("/benchmarks")
def benchmarks_page(view: TheView, repo: Text = "", q: Text = "", page: PageNumber = 1) -> Response:
    name = view.repo(repo)
    wanted = [Series.repo == name, *with_words(Series.name, q)]
    query = select(Series).where(*wanted).order_by(Series.name, Series.id)
    with view.bot.db.read() as session:
        found = session.scalars(query.offset((page - 1) * _PAGE).limit(_PAGE)).all()
        return view.page(
            "benchmarks.html",
            repo=name,
            q=q,
            coverage=Coverage.read(session, view.bot.mirrors[name], name),
            courses=[_Course.read(session, series) for series in found],
            total=session.scalar(select(func.count()).where(*wanted)),
            page=page,
            size=_PAGE,
        )


@router.get("/repos/{owner}/{repo}/series/{series_id}")
def series_page(view: TheView, owner: str, repo: str, series_id: Id, page: PageNumber = 1) -> Response:
    with view.bot.db.read() as session:
        series = named_series(session, view.caller, owner, repo, series_id)
        course, dropped = (
            _Course.read(session, series, MAX_POINTS_ALONE),
            points_of(session, series, _PAGE, dropped=True),
        )
        mirror = view.bot.mirrors[series.repo]
        return view.page(
            "series.html",
            repo=series.repo,
            course=course,
            coverage=Coverage.read(session, mirror, series.repo),
            spans={change.after.id: span_of(mirror, change) for change in course.changes[-_MOST_SPANS:]},
            dropped=dropped,
            page=page,
            size=_PAGE,
        )
