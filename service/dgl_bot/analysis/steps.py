"""The steps of a series: those that a paired comparison showed, and those that only the values do. Pure."""

import math
import statistics
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Literal

from dgl_bot.analysis import change_points
from dgl_bot.store.models import Point, Series
from dgl_bot.text.units import Figures

_CHANGES = ("slower", "faster")
_AROUND = 10
"""So many points on each side can overrule a paired verdict, from three on."""
_SURE = 3
"""Times the noise."""
_FAR_APART, _ASVS_FACTOR = 30 * 86400, 0.1


@dataclass(frozen=True)
class ChangePoint:
    before: Point
    after: Point
    """The cause is one of the commits after `before`'s, up to and including this one's."""
    level_before: float
    level_after: float
    verdict: Literal["slower", "faster"]
    confirmed: bool | None
    """Whether the paired comparison of the two commits agrees. None if no comparison tells."""
    benchmark_changed: bool
    """The benchmark itself was edited between the two."""

    @property
    def ratio(self) -> float | None:
        """The paired one, where that confirms the step: it leaves out what the machine did meanwhile."""
        if self.confirmed:
            return self.after.ratio
        return self.level_after / self.level_before if self.level_before else None

    def figures(self, unit: str) -> Figures:
        return Figures(self.level_before, self.level_after, unit, self.ratio)


def find(series: Series, points: Sequence[Point]) -> list[ChangePoint]:
    values = [point.value for point in points]
    told = [index for index, point in enumerate(points) if point.verdict in _CHANGES]
    ends = [0, *told, len(points)]
    paired = {
        index
        for start, index, end in zip(ends, told, ends[2:], strict=False)
        if not _is_overruled(points[index], values[start:index][-_AROUND:], values[index:end][:_AROUND])
    }
    places = paired | {index for index, pair in enumerate(pairwise(points), 1) if _differ_far_apart(*pair)}
    for start, end in pairwise(sorted({0, *places, len(points)})):
        places.update(start + index for index in change_points.find_steps(values[start:end]))
    bounds, found = [0, *sorted(places), len(points)], []
    for start, place, end in zip(bounds, bounds[1:], bounds[2:], strict=False):
        if place in paired:
            found += _paired(points, start, place, end)
        else:
            found.append(_unpaired(series, points, start, place, end))
    return found


def _is_overruled(point: Point, before: Sequence[float], after: Sequence[float]) -> bool:
    """One run in twenty may raise a false alarm. Steady values that go on as before show which."""
    if min(len(before), len(after)) < 3 or not point.ratio or point.benchmark_changed:
        return False
    level = statistics.median(before)
    moved, claimed = statistics.median(after) - level, (point.ratio - 1) * level
    doubt = _SURE * _noise([*before, *after]) * math.sqrt(1 / len(before) + 1 / len(after))
    return abs(moved) + doubt < abs(claimed) / 2


def _differ_far_apart(before: Point, after: Point) -> bool:
    """Imported values of releases each stand alone. They differ as `asv compare` would say that they do."""
    if before.error is None or after.error is None or after.measured_at - before.measured_at < _FAR_APART:
        return False
    gap = abs(after.value - before.value)
    return gap > max(before.error + after.error, _ASVS_FACTOR * min(abs(before.value), abs(after.value)))


def _noise(values: Sequence[float]) -> float:
    return change_points.SPREAD_PER_STEP * statistics.median(abs(b - a) for a, b in pairwise(values))


def _level(points: Sequence[Point]) -> float:
    return statistics.median(point.value for point in points)


def _paired(points: Sequence[Point], start: int, place: int, end: int) -> list[ChangePoint]:
    after = points[place]
    if place and points[place - 1].commit == after.base_commit:
        before, level = points[place - 1], _level(points[start:place])
    else:  # Its base has no point here, and only this run has measured it.
        level = after.value / (after.ratio or 1) if after.base_value is None else after.base_value
        before = Point(build_id=after.build_id, commit=after.base_commit, value=level)
        before.measured_at, before.benchmark_changed = after.measured_at, False
    if before.commit == after.commit:
        return []
    verdict: Literal["slower", "faster"] = "slower" if after.verdict == "slower" else "faster"
    return [
        ChangePoint(before, after, level, _level(points[place:end]), verdict, True, after.benchmark_changed)
    ]


def _unpaired(series: Series, points: Sequence[Point], start: int, place: int, end: int) -> ChangePoint:
    old, new = _level(points[start:place]), _level(points[place:end])
    margin = max(
        _SURE * _noise([each.value for each in points[start:end]]), change_points.LEAST_CHANGE * abs(old)
    )

    def is_on_the_way(point: Point) -> bool:
        return min(old, new) + margin < point.value < max(old, new) - margin

    # Values between the two levels belong to the step, which then spans their commits.
    first, last = place - 1, place
    while first > start and is_on_the_way(points[first]):
        first -= 1
    while last < end - 1 and is_on_the_way(points[last]):
        last += 1
    spanned = list(pairwise(points[first : last + 1]))
    is_refuted = all(b.base_commit == a.commit and b.verdict == "unchanged" for a, b in spanned)
    return ChangePoint(
        points[first],
        points[last],
        old,
        new,
        "faster" if (new > old) == series.higher_is_better else "slower",
        False if is_refuted else None,
        any(point.benchmark_changed for _, point in spanned),
    )
