"""The default branch's benchmarks over time: a series for each benchmark and kind of machine."""

import hashlib
import json
from collections.abc import Sequence
from typing import Any

from sqlalchemy import select
from sqlalchemy.orm import Session

from dgl_bot.store.models import BenchmarkRecord, DroppedCommit, HistoryRun, Job, Point, Series

MAX_POINTS = 1000
"""Change points are looked for in so many of the newest points."""
MAX_POINTS_ALONE = 10_000
"""And in so many, where a single series is asked for."""


def record(session: Session, job: Job, rows: Sequence[BenchmarkRecord], now: float) -> None:
    """Adds a point for each value, if the job belongs to a history run."""
    build = job.build
    run = session.scalar(select(HistoryRun).filter_by(build_id=build.id))
    if run is None:
        return
    hardware = job.attempts[-1].hardware
    keys = [key_of(build.instance, hardware, row.name, row.unit) for row in rows]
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
        point.value, point.base_value, point.ratio, point.verdict = row.head, row.base, row.ratio, row.verdict
        point.benchmark_changed = row.name.startswith(tuple(run.edited))
        session.add(point)


def machine_of(hardware: dict[str, Any]) -> list[object]:
    """What makes timings comparable. A new kernel or driver does not make another machine."""
    return [hardware["cpu"], hardware["cores"], hardware.get("gpus"), hardware["os"].partition(" ")[0]]


def key_of(instance: str | None, hardware: dict[str, Any], name: str, unit: str) -> str:
    return hashlib.sha256(json.dumps([instance, machine_of(hardware), name, unit]).encode()).hexdigest()


def points_of(session: Session, series: Series, most: int = MAX_POINTS, dropped: bool = False) -> list[Point]:
    """The newest ones, in the order of their commits: those that the branch has, or those that it lost."""
    is_dropped = Point.commit.in_(select(DroppedCommit.sha).filter_by(repo=series.repo))
    own = select(Point).filter_by(series_id=series.id).where(is_dropped if dropped else ~is_dropped)
    newest = own.order_by(Point.depth.desc(), Point.id.desc()).limit(most)
    # Imported commits that the branch never had share a place, and only their dates order them.
    return sorted(session.scalars(newest), key=lambda point: (point.depth, point.measured_at, point.id))
