"""A comparison of benchmarks, and each one's samples and profile."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import median
from typing import Annotated

from fastapi import APIRouter, Response
from sqlalchemy import select
from sqlalchemy.orm import Session, defer

from dgl_bot.api.access import Id
from dgl_bot.api.errors import ApiError
from dgl_bot.reports.benchmarks import worst_first
from dgl_bot.store.models import BenchmarkRecord, Build, SampleRecord, Series
from dgl_bot.web import plots
from dgl_bot.web.frame import build_page, is_compared
from dgl_bot.web.inputs import Blank, PageNumber, Text
from dgl_bot.web.rendering import PageRoute, TheView
from dgl_runner.protocol import COMPARED, Verdict

router = APIRouter(route_class=PageRoute)
_PAGE = 100
_MAX_DOTS = 6000
_MAX_PAIRS = 200
_OUTLIERS = 0.01


@dataclass(frozen=True)
class Comparison:
    rows: list[BenchmarkRecord]
    """The worst first."""
    counts: Counter[Verdict]

    @classmethod
    def read(cls, session: Session, build: Build) -> "Comparison":
        query = select(BenchmarkRecord).where(is_compared(build))
        rows = worst_first(session.scalars(query.options(defer(BenchmarkRecord.profile))).all())
        return cls(rows, Counter(row.verdict for row in rows))


@router.get("/builds/{build_id}/comparison")
def comparison_page(
    view: TheView,
    build_id: Id,
    verdict: Annotated[Verdict | None, Blank] = None,
    suite: Text = "",
    q: Text = "",
    page: PageNumber = 1,
) -> Response:
    with view.bot.db.read() as session:
        build = view.caller.build(session, build_id)
        comparison, words = Comparison.read(session, build), q.casefold().split()
        chosen = [
            row
            for row in comparison.rows
            if verdict in (None, row.verdict)
            and suite in ("", row.suite)
            and all(word in row.name.casefold() for word in words)
        ]
        start = (page - 1) * _PAGE
        return build_page(
            view,
            session,
            build,
            "comparison.html",
            comparison=comparison,
            suites=sorted({row.suite for row in comparison.rows}),
            chosen=chosen,
            rows=chosen[start : start + _PAGE],
            page=page,
            size=_PAGE,
            verdict=verdict,
            suite=suite,
            q=q,
        )


@dataclass(frozen=True)
class _Strip:
    """One side of one pair."""

    side: str
    dots: list[tuple[float, float]]
    left: float
    right: float
    median: float


@dataclass(frozen=True)
class _Samples:
    axis: plots.Axis
    strips: list[_Strip]
    medians: list[tuple[float, float]]
    count: int
    beyond: int
    is_thinned: bool


def samples_plot(measured: Sequence[SampleRecord]) -> _Samples | None:
    complete = [pair for pair in measured if pair.base and pair.head]
    if not (pairs := complete[:_MAX_PAIRS]):
        return None
    values = sorted(value for pair in pairs for value in (*pair.base, *pair.head))
    medians = [(median(pair.base), median(pair.head)) for pair in pairs]
    cut = int(len(values) * _OUTLIERS)  # one stalled sample must not flatten the others
    axis = plots.value_axis([values[cut], values[-1 - cut], *(value for both in medians for value in both)])
    stride, width, strips = -(-len(values) // _MAX_DOTS), 100 / len(pairs), []
    for index, (pair, middles) in enumerate(zip(pairs, medians, strict=True)):
        sides = zip(("base", "head"), (pair.base, pair.head), middles, (0.12, 0.52), strict=True)
        for side, samples, middle, offset in sides:
            left, room, kept = (index + offset) * width, 0.36 * width, samples[::stride]
            dots = [
                (round(left + room * plots.spread(at, len(kept)) / 100, 2), axis.down(value))
                for at, value in enumerate(kept)
            ]
            strips.append(_Strip(side, dots, round(left, 2), round(left + room, 2), axis.down(middle)))
    beyond = sum(not axis.low <= value <= axis.high for value in values)
    return _Samples(axis, strips, medians, len(values), beyond, stride > 1 or len(pairs) < len(complete))


@router.get("/builds/{build_id}/comparison/{benchmark_id}")
def benchmark_page(view: TheView, build_id: Id, benchmark_id: Id) -> Response:
    with view.bot.db.read() as session:
        build, row = view.caller.build(session, build_id), session.get(BenchmarkRecord, benchmark_id)
        jobs = {job.id: job for job in build.jobs}
        if row is None or row.job_id not in jobs:
            raise ApiError(404, "not_found", "This build has no such benchmark.")
        series = session.scalar(select(Series.id).filter_by(repo=build.repo, name=row.name).limit(1))
        return build_page(
            view,
            session,
            build,
            "benchmark.html",
            row=row,
            samples=samples_plot(row.samples),
            has_history=series is not None,
            step=jobs[row.job_id] if jobs[row.job_id].base_commit else None,
            is_compared=row.verdict in COMPARED,
        )
