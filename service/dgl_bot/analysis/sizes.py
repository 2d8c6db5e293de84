"""Slowdowns of one benchmark on a scale on which they add up, and on which more is worse. Pure."""

import math
from collections.abc import Iterable

from dgl_bot.analysis.bisection_search import Reading
from dgl_bot.text.units import Compared


class Scale:
    """Logarithms of ratios. Where a value is zero or changes its sign, differences."""

    def __init__(self, slowdown: Compared, others: Iterable[Compared]) -> None:
        rows = (slowdown, *others)
        self._of_ratios = all(row.ratio and min(row.ratio, row.low or 1, row.high or 1) > 0 for row in rows)
        self._base, self._sign = abs(slowdown.base or 0), 1.0
        self._sign = math.copysign(1, self.read(slowdown).size)

    def read(self, row: Compared) -> Reading:
        if self._of_ratios and row.ratio:
            low, ratio, high = (math.log(each or row.ratio) for each in (row.low, row.ratio, row.high))
            return Reading(self._sign * ratio, abs(high - low) / 2)
        width = abs((row.high or 0) - (row.low or 0)) * abs(row.base or 0)
        return Reading(self._sign * ((row.head or 0) - (row.base or 0)), width / 2)

    def least(self, threshold: float) -> float:
        return math.log1p(threshold) if self._of_ratios else threshold * self._base


def has_surely_grown(earlier: Compared, later: Compared, threshold: float) -> bool:
    """Both are slowdowns. One in the other direction is a new one."""
    scale = Scale(earlier, [later])
    then, now = scale.read(earlier), scale.read(later)
    margin = max(scale.least(threshold), math.hypot(then.error, now.error))
    return now.size < 0 or now.size - then.size > margin
