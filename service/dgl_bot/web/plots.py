"""The geometry of the charts. Places are in percent, so that a chart fits any width without a script."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from dgl_bot.store.models import BenchmarkRecord
from dgl_bot.text import units

_MARGIN = 4
_KNEE = 0.05
"""A ratio's axis is linear up to about this change, and ever tighter beyond."""
_ROUND_RATIOS = (2, 0.5, 1.1, 0.9, 10, 0.1, 1.5, 1.25, 0.75, 1.05, 0.95, 4, 0.25, 100, 0.01, 1.02, 0.98)
"""Ticks, the most welcome first."""
_LEAST_RATIOS = (0.94, 1.06)
_MOST_RATIO = 200
_HUGE = 1e200


@dataclass(frozen=True)
class Axis:
    low: float
    high: float
    stretch: Callable[[float], float] = float

    def __call__(self, value: float) -> float:
        """What lies beyond an end is drawn at that end."""
        low, high = self.stretch(self.low), self.stretch(self.high)
        share = (self.stretch(min(max(value, self.low), self.high)) - low) / (high - low)
        return round(_MARGIN + share * (100 - 2 * _MARGIN), 2)

    def down(self, value: float) -> float:
        """From the top, as SVG counts."""
        return round(100 - self(value), 2)


def ratios(row: BenchmarkRecord) -> list[float | None]:
    """Its ratio and its interval's ends, as they are drawn: a rise lies above 1."""
    return [
        None if each is None else units.upright(each, row.base) for each in (row.ratio, row.low, row.high)
    ]


def by_ratio(rows: Iterable[BenchmarkRecord]) -> list[BenchmarkRecord]:
    """Those that have one."""
    return sorted((row for row in rows if row.ratio is not None), key=lambda row: ratios(row)[0] or 0)


def ratio_axis(rows: Iterable[BenchmarkRecord]) -> Axis:
    """Shows a change of 3% and a tenfold one side by side."""
    known = [*_LEAST_RATIOS, *(ratio for row in rows for ratio in ratios(row) if ratio is not None)]
    low, high = max(min(known), 1 / _MOST_RATIO), min(max(known), _MOST_RATIO)
    return Axis(low, high, lambda ratio: math.asinh(math.log(ratio) / _KNEE))


def ratio_ticks(axis: Axis, gap: float) -> list[tuple[float, str]]:
    """Values and labels, at least `gap` percent apart."""
    chosen = [1.0]
    for ratio in _ROUND_RATIOS:
        if axis.low <= ratio <= axis.high and all(abs(axis(ratio) - axis(other)) >= gap for other in chosen):
            chosen.append(ratio)
    return [(ratio, "0" if ratio == 1 else units.percent(ratio, 0)) for ratio in sorted(chosen)]


def value_axis(values: Sequence[float], least: float = 0.02) -> Axis:
    """At least so wide, as a share of the values, so that noise does not look like a change."""
    low, high = (min(max(end, -_HUGE), _HUGE) for end in (min(values), max(values)))
    size = max(abs(low), abs(high))
    padding = max(0.0, (size * least if size > 1 / _HUGE else 1) - (high - low)) / 2
    return Axis(low - padding, high + padding)


def value_ticks(axis: Axis, unit: str) -> list[tuple[float, str]]:
    """A unit's own name may be long, so it is left to the caption."""
    rough = (axis.high - axis.low) / 5
    power = 10 ** math.floor(math.log10(rough))
    step = next(size * power for size in (1, 2, 5, 10) if size * power >= rough)
    values = [count * step for count in range(math.ceil(axis.low / step), math.floor(axis.high / step) + 1)]
    # Labels have three digits; a tick that needs more would carry a wrong one.
    exact = [value for value in values if math.isclose(value, float(f"{value:.3g}"))]
    return [(value, units.quantity(value, "" if units.own_name(unit) else unit)) for value in exact]


def spread(index: float, count: int) -> float:
    """The middle of one of `count` equal places."""
    return round((index + 0.5) * 100 / count, 3)


def dots(points: Iterable[tuple[float, float]]) -> str:
    """An SVG path whose round line ends are the dots: thousands of them cost one element."""
    return "".join(f"M{x} {y}h0" for x, y in points)


def intervals(rows: Sequence[BenchmarkRecord], axis: Axis) -> dict[str, tuple[str, str]]:
    """For each verdict, the paths of its intervals and of its ratios, side by side in the order given."""
    paths: dict[str, tuple[list[str], list[tuple[float, float]]]] = {}
    for index, row in enumerate(rows):
        x, (ranges, points) = spread(index, len(rows)), paths.setdefault(row.verdict, ([], []))
        ratio, low, high = ratios(row)
        if low is not None and high is not None:
            ranges.append(f"M{x} {axis.down(low)}V{axis.down(high)}")
        if ratio is not None:
            points.append((x, axis.down(ratio)))
    return {verdict: ("".join(ranges), dots(points)) for verdict, (ranges, points) in paths.items()}
