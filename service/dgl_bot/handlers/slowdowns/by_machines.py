"""Reports a lasting slowdown that no commit has caused, if the packages or the hardware changed with it."""

import hashlib
import json
import statistics
from collections import defaultdict
from collections.abc import Collection, Sequence
from functools import partial

from sqlalchemy import select
from sqlalchemy.orm import Session

from dgl_bot.analysis import series, steps
from dgl_bot.bot import Bot
from dgl_bot.handlers.slowdowns import issues
from dgl_bot.reports import issues as wording
from dgl_bot.store import locks
from dgl_bot.store.models import Attempt, BenchmarkRecord, Build, Job, Point, ReportedStep, Series

_LOOKED_AT = 30
_RECENT = 6
"""A step is reported while it lies among so many of the newest points."""
_LEAST_CHANGE = 0.05
_CLEAR = 5
"""Times the noise. Nothing confirms such a step, so it must stand out by itself."""

Changes = tuple[tuple[str, str, str], ...]
"""Each thing's name, what it was, and what it is."""


def report(bot: Bot, run: Build, watched: Collection[str]) -> None:
    found: dict[Changes, list[tuple[Series, steps.ChangePoint]]] = defaultdict(list)
    with bot.db.read() as session:
        points = issues.points_of(session, run) if _has_anything_changed(session, run) else {}
        for each in (point.series for point in points.values() if point.series.suite in watched):
            if (step := _unreported_step(session, each)) and (changes := _changes(session, each, step)):
                found[changes].append((each, step))
    for changes, slower in found.items():
        rows = [
            ReportedStep(point_id=step.after.id, level_before=step.level_before, level_after=step.level_after)
            for _, step in slower
        ]
        cause = hashlib.sha256(json.dumps(changes).encode()).hexdigest()
        with bot.change(locks.pull(run.repo, None)) as change:
            issues.report(change, run.repo, cause, [], rows, partial(_words, bot, run, changes, slower))


def _words(
    bot: Bot,
    run: Build,
    changes: Changes,
    slower: list[tuple[Series, steps.ChangePoint]],
    places: Sequence[int],
) -> tuple[str, str]:
    return wording.of_machine(changes, [slower[place] for place in places], run, bot.links)


def _has_anything_changed(session: Session, run: Build) -> bool:
    """Spares reading every series after every run."""
    alike = select(Build.id).filter_by(repo=run.repo, kind=run.kind, pull_id=None, command=run.command)
    recent = session.scalars(alike.order_by(Build.id.desc()).limit(_LOOKED_AT)).all()
    had = select(Attempt.hardware, Attempt.packages).join(Job).where(Job.build_id.in_(recent))
    return len({json.dumps(list(row), sort_keys=True) for row in session.execute(had)}) > 1


def _unreported_step(session: Session, each: Series) -> steps.ChangePoint | None:
    points = series.points_of(session, each, _LOOKED_AT)
    *earlier, step = [None, *steps.find(each, points)]
    if not step or step.verdict != "slower" or step.confirmed is not False or step.benchmark_changed:
        return None
    start = points.index(earlier[-1].after) if earlier[-1] else 0
    before = [point.value for point in points[start : points.index(step.before) + 1]]
    after = [point.value for point in points[points.index(step.after) :]]
    gap = min(abs(new - old) for new in after for old in before)
    noise = max(statistics.pstdev(values) for values in (before, after))
    if len(after) > _RECENT or gap <= max(_LEAST_CHANGE * abs(step.level_before), _CLEAR * noise):
        return None
    nearby = [point.id for point in points[points.index(step.before) :]]
    return None if session.scalar(select(ReportedStep.id).where(ReportedStep.point_id.in_(nearby))) else step


def _changes(session: Session, each: Series, step: steps.ChangePoint) -> Changes:
    old, new = (_surroundings(session, each, point) for point in (step.before, step.after))
    if not (old.keys() & new.keys()) - set(wording.OF_HARDWARE):  # One of the runs did not list its packages.
        old, new = ({name: side[name] for name in wording.OF_HARDWARE if name in side} for side in (old, new))
    names = sorted(old.keys() | new.keys(), key=str.lower)
    return tuple(
        (name, old.get(name, ""), new.get(name, "")) for name in names if old.get(name) != new.get(name)
    )


def _surroundings(session: Session, each: Series, point: Point) -> dict[str, str]:
    ran = (
        select(Job)
        .join(BenchmarkRecord)
        .where(
            Job.build_id == point.build_id,
            BenchmarkRecord.name == each.name,
            BenchmarkRecord.head.is_not(None),
        )
        .limit(1)
    )
    attempt = session.scalars(ran).one().attempts[-1]
    start = f"{each.suite} "
    packages = {name.removeprefix(start): v for name, v in attempt.packages.items() if name.startswith(start)}
    return packages | wording.hardware_by_name(attempt.hardware)
