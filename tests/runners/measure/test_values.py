"""Verdicts on values that benchmarks report for themselves."""

import random

import pytest

from dgl_runner.measure import direction, stats, suite_settings
from dgl_runner.measure.benchmark import Benchmark
from dgl_runner.protocol import BenchmarkSuite

ALPHA = stats.error_rate(8)


@pytest.mark.parametrize(
    ("base", "head", "verdict", "ratio"),
    [
        (5, 5, "unchanged", 1),
        (100, 101, "unchanged", 1.01),
        (100, 103, "slower", 1.03),
        (0, 0, "unchanged", None),
        (0, 1e-9, "slower", None),
        (0, -1, "faster", None),
        (4, 0, "faster", 0),
        (-4, 0, "slower", 0),
        (-4, -2, "slower", 0.5),
        (-100, -101, "unchanged", 1.01),
        (-1, 2, "slower", -2),
        (1, -2, "faster", -2),
        (1e-100, 1e100, "slower", 1e200),
    ],
)
def test_constants(base, head, verdict, ratio):
    pairs = [([base], [head])] * 6
    found = stats.weigh(pairs, ALPHA, 0.02, higher_is_better=False)
    assert (found.verdict, found.base, found.head) == (verdict, base, pytest.approx(head))
    assert (found.estimate and found.estimate.ratio) == pytest.approx(ratio)
    opposite = {"slower": "faster", "faster": "slower"}.get(verdict, verdict)
    assert stats.weigh(pairs, ALPHA, 0.02, higher_is_better=True).verdict == opposite


def test_noise_around_zero_seldom_alarms_and_a_shift_is_found():
    chance = random.Random(1)

    def verdict(shift):
        pairs = [([chance.gauss(0, 1)], [chance.gauss(shift, 1)]) for _ in range(24)]
        found = stats.weigh(pairs, 0.01, 0.02, higher_is_better=False)
        assert found.estimate.low < found.estimate.ratio < found.estimate.high
        assert found.head / found.base == pytest.approx(found.estimate.ratio)
        return found.verdict

    assert sum(verdict(0) != "inconclusive" for _ in range(1000)) <= 20
    assert {verdict(3) for _ in range(100)} == {"slower"}


@pytest.mark.parametrize(
    ("name", "units", "is_higher_better"),
    [
        (
            "track_it",
            ["GFLOPS", "MB/s", "items_per_second", "ops", "kHz", "fps", "top-1 accuracy", "F1 score"],
            True,
        ),
        ("track_it", ["seconds", "ms", "ns/op", "s/it", "bytes", "loss", "% overhead"], False),
        ("track_it", ["%", "unit", "", "accesses", "steps", "errors/s"], None),
        ("Accuracy.track_errors", ["%", ""], False),
        ("track_accuracy[loss]", ["%", ""], True),
        ("track_accuracy_loss", [""], None),
        ("track_score", ["ms", "ms/batch", "milliseconds", "ns/byte", "usec per row", "MB/batch"], False),
        ("track_score", ["B/s", "MB / sec", "bytes per second"], True),
    ],
)
def test_direction_follows_the_unit_and_the_name(name, units, is_higher_better):
    assert {unit: direction.higher_is_better(name, unit) for unit in units} == dict.fromkeys(
        units, is_higher_better
    )


@pytest.mark.parametrize(
    ("setting", "expected"),
    [
        ([], {}),
        (True, {"s.hits": True, "s.hits_missed": True}),
        (False, {"s.hits": False, "s.hits_missed": False}),
        (["hits", "!missed"], {"s.hits": True, "s.hits_missed": False}),
        (["hits$"], {"s.hits": True}),
    ],
)
def test_the_last_item_that_matches_decides(setting, expected):
    suite = BenchmarkSuite(name="s", kind="asv", path="p", higher_is_better=setting)
    rows = [Benchmark("s", "hits"), Benchmark("s", "hits_missed")]
    suite_settings.apply(suite, rows, True, pytest.fail)
    assert [row.higher_is_better for row in rows] == [expected.get(row.full_name) for row in rows]
