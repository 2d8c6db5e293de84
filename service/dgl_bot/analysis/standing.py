"""Where a series stands now, in one line. Pure."""

import statistics
from collections.abc import Sequence
from dataclasses import replace

from dgl_bot.analysis.change_points import LEAST_CHANGE
from dgl_bot.analysis.steps import ChangePoint
from dgl_bot.store.models import Point, Series
from dgl_bot.text.units import Figures

_RECENT = 20
_LEAST_JUMP = 0.1
_SURE = 6
"""Times the median distance from the usual value."""


def overall(series: Series, changes: Sequence[ChangePoint]) -> ChangePoint | None:
    """What is left of all steps since the best level, as one. At the best level, the last step.

    Levels from before an edit of the benchmark itself do not count.
    """
    edited = max((index for index, change in enumerate(changes) if change.benchmark_changed), default=-1)
    if not (since := changes[edited + 1 :]):
        return changes[-1] if changes else None
    sign, last = -1 if series.higher_is_better else 1, since[-1]
    best = min(reversed(range(len(since))), key=lambda index: sign * since[index].level_before)
    first = since[best]
    if first is last or sign * (last.level_after - first.level_before) <= LEAST_CHANGE * abs(
        first.level_before
    ):
        return last
    confirmed = all(change.confirmed for change in since[best:] if change.verdict == "slower")
    after = Point(measured_at=first.after.measured_at)  # without a ratio, since no one run spans them all
    return replace(first, after=after, level_after=last.level_after, verdict="slower", confirmed=confirmed)


def jump(series: Series, points: Sequence[Point], changes: Sequence[ChangePoint]) -> Figures | None:
    """The newest value against the usual one, if it lies far off and is no step yet."""
    start = points.index(changes[-1].after) if changes else 0
    if not (earlier := [point.value for point in points[start:-1][-_RECENT:]]):
        return None
    usual, newest = statistics.median(earlier), points[-1].value
    noise = statistics.median(abs(value - usual) for value in earlier)
    is_far = abs(newest - usual) > max(_LEAST_JUMP * abs(usual), _SURE * noise)
    return Figures(usual, newest, series.unit) if is_far else None
