"""The default branch's benchmarks over time: a series for each benchmark and kind of machine."""

import hashlib
import json
import statistics
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

from sqlalchemy import select
from sqlalchemy.orm import Session

from dgl_bot.analysis.change_points import find_steps
from dgl_bot.store.models import BenchmarkRecord, HistoryRun, Job, Point, Series

MAX_POINTS = 1000
"""Change points are looked for in so many of the newest points."""
_NEARBY = 2


@dataclass(frozen=True)
class ChangePoint:
    before: Point
    after: Point
    """The cause is one of the commits after `before`'s, up to and including this one's."""
    level_before: float
    level_after: float
    verdict: Literal["slower", "faster"]
    confirmed: bool | None
    """Whether the paired comparison of the two commits agrees. None if they were never compared."""

    @property
    def ratio(self) -> float | None:
        return self.level_after / self.level_before if self.level_before else None


def record(session: Session, job: Job, rows: Sequence[BenchmarkRecord], now: float) -> None:
    """Adds a point for each value, if the job belongs to a history run."""
    build = job.build
    run = session.scalar(select(HistoryRun).filter_by(build_id=build.id))
    if run is None:
        return
    hardware = job.attempts[-1].hardware
    keys = [_key(build.instance, hardware, row) for row in rows]
    alike = select(Series).filter_by(repo=build.repo).where(Series.key.in_(keys))
    known = {series.key: series for series in session.scalars(alike)}
    for row, key in zip(rows, keys, strict=True):
        if row.head is None:
            continue
        series = known.setdefault(key, Series(repo=build.repo, key=key, name=row.name, unit=row.unit))
        series.instance, series.hardware = build.instance or "", hardware
        series.suite, series.higher_is_better = row.suite, row.higher_is_better
        point = Point(series=series, build_id=build.id, commit=job.commit, base_commit=build.base_sha)
        point.depth, point.measured_at = run.depth, now
        point.value, point.ratio, point.verdict = row.head, row.ratio, row.verdict
        session.add(point)


def machine_of(hardware: dict[str, Any]) -> list[object]:
    """What makes timings comparable. A new kernel or driver does not make another machine."""
    return [hardware["cpu"], hardware["cores"], hardware.get("gpus"), hardware["os"].partition(" ")[0]]


def _key(instance: str | None, hardware: dict[str, Any], row: BenchmarkRecord) -> str:
    return hashlib.sha256(
        json.dumps([instance, machine_of(hardware), row.name, row.unit]).encode()
    ).hexdigest()


def points_of(session: Session, series: Series) -> list[Point]:
    """The newest ones, in the order of their commits."""
    newest = select(Point).filter_by(series_id=series.id).order_by(Point.depth.desc(), Point.id.desc())
    return list(session.scalars(newest.limit(MAX_POINTS)))[::-1]


def change_points(series: Series, points: Sequence[Point]) -> list[ChangePoint]:
    values = [point.value for point in points]
    bounds = [0, *find_steps(values), len(values)]
    found = []
    for start, step, end in zip(bounds, bounds[1:], bounds[2:], strict=False):
        before, after = statistics.median(values[start:step]), statistics.median(values[step:end])
        verdict: Literal["slower", "faster"] = (
            "faster" if (after > before) == series.higher_is_better else "slower"
        )
        # Noise can shift a step by a point or two, and the paired verdicts know better where it was.
        nearby = range(max(start + 1, step - _NEARBY), min(end, step + _NEARBY + 1))
        paired = [index for index in nearby if points[index].base_commit == points[index - 1].commit]
        agreeing = [index for index in paired if points[index].verdict == verdict]
        place = min(agreeing, key=lambda index: abs(index - step), default=step)
        confirmed = bool(agreeing) if place in paired else None
        found.append(ChangePoint(points[place - 1], points[place], before, after, verdict, confirmed))
    return found
