"""Tells an issue when its slowdown is gone."""

import math
import re
import statistics
from collections import defaultdict

from sqlalchemy import select
from sqlalchemy.orm import Session

from dgl_bot.analysis import series
from dgl_bot.bot import Bot
from dgl_bot.messages import outbox
from dgl_bot.planning.sources import Sources
from dgl_bot.reports import issues as wording
from dgl_bot.store import locks
from dgl_bot.store.models import Build, DroppedCommit, Issue, Point, ReportedStep

_LEFT = 0.25
"""At most so much of a step may remain."""
_STEADY = 3
"""So many values must agree, where no paired comparison can tell."""
_REVERT = re.compile(r"This reverts commit ([0-9a-f]{40})")


def _since(session: Session, point: Point) -> list[Point]:
    later = series.points_of(session, point.series)
    return [each for each in later if (each.depth, each.id) > (point.depth, point.id)]


def is_back(session: Session, step: Point) -> bool:
    """Whether later comparisons have taken back what a point's own comparison found."""
    changes = [each for each in _since(session, step) if each.verdict in ("slower", "faster")]
    if not changes or step.base_value is None:
        return False
    ratios = [each.ratio or 0 for each in (step, *changes)]
    if min(ratios) > 0:
        return sum(map(math.log, ratios)) / math.log(ratios[0]) <= _LEFT
    return (changes[-1].value - step.base_value) / (step.value - step.base_value) <= _LEFT


def _has_settled_back(session: Session, step: ReportedStep) -> bool:
    later = _since(session, step.point)
    # A commit that makes up for it shows at once.
    if not later or (len(later) < _STEADY and later[-1].verdict != "faster"):
        return False
    level = (
        later[-1].value
        if later[-1].verdict == "faster"
        else statistics.median(p.value for p in later[-_STEADY:])
    )
    return (level - step.level_before) / (step.level_after - step.level_before) <= _LEFT


def tell(bot: Bot, sources: Sources, run: Build) -> None:
    standing = select(ReportedStep).filter_by(is_undone=False).join(Issue).where(Issue.repo == run.repo)
    with bot.db.read() as session:
        if not session.scalar(standing.limit(1)):
            return
    reverted = set(_REVERT.findall(sources.mirror.git("log", "--format=%b", f"{run.base_sha}..{run.sha}")))
    with bot.change(locks.pull(run.repo, None)) as change:
        session, gone = change.session, defaultdict(list)
        dropped = set(session.scalars(select(DroppedCommit.sha).filter_by(repo=run.repo)))
        for step in session.scalars(standing.order_by(ReportedStep.id)).all():
            own = session.scalar(select(Point).filter_by(build_id=run.id, series_id=step.point.series_id))
            if own and _is_undone(session, step, own, reverted, dropped):
                step.is_undone = True
                gone[step.issue].append(own)
        for issue, points in gone.items():
            left = session.scalars(standing.where(Issue.id == issue.id)).all()
            outbox.issue(change, issue, wording.undone(points, [s.point for s in left], run, bot.links))


def _is_undone(
    session: Session, step: ReportedStep, newest: Point, reverted: set[str], dropped: set[str]
) -> bool:
    if step.point.commit in dropped:
        return (newest.value - step.level_before) / (step.level_after - step.level_before) <= _LEFT
    if not step.issue.commits:
        return _has_settled_back(session, step)
    # Another slowdown may have come in between, and keep the benchmark from its earlier level.
    is_reverted = newest.verdict == "faster" and not reverted.isdisjoint(step.issue.commits)
    return is_reverted or is_back(session, step.point)
