from itertools import pairwise

import pytest

from dgl_bot.analysis import standing
from dgl_bot.analysis.steps import ChangePoint
from dgl_bot.store.models import Point, Series
from dgl_bot.text import units


def steps_through(levels, series, edited):
    return [
        ChangePoint(
            Point(),
            Point(ratio=after / before, measured_at=index),
            before,
            after,
            "faster" if (after > before) == series.higher_is_better else "slower",
            True,
            index == edited,
        )
        for index, (before, after) in enumerate(pairwise(levels))
    ]


@pytest.mark.parametrize(
    ("levels", "higher_is_better", "edited", "told"),
    [
        ((100, 200, 190), False, None, ("slower", "+90.0%", 0)),
        ((1000, 100, 200), False, None, ("slower", "+100.0%", 1)),
        ((100, 200, 101), False, None, ("faster", "-49.5%", 1)),
        ((100, 50, 55), True, None, ("slower", "-45.0%", 0)),
        ((100, 200, 190), False, 0, ("faster", "-5.0%", 1)),
    ],
)
def test_a_series_is_held_against_its_best_level(levels, higher_is_better, edited, told):
    series = Series(higher_is_better=higher_is_better)
    found = standing.overall(series, steps_through(levels, series, edited))
    assert (found.verdict, units.change(found.figures("unit")), found.after.measured_at) == told


@pytest.mark.parametrize(
    ("values", "is_marked"),
    [((100, 100, 300), True), ((100, 100, 105), False), ((80, 120, 100, 75, 125, 140), False), ((1,), False)],
)
def test_the_newest_value_is_marked_only_beyond_the_noise(values, is_marked):
    points = [Point(value=value) for value in values]
    assert bool(standing.jump(Series(unit="unit"), points, [])) == is_marked
