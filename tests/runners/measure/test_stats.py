"""The statistics on simulated pairs, through the same interim checks as a real comparison."""

import math
import random
from collections import Counter

import pytest
from scipy.stats import ttest_1samp

from dgl_runner.measure import stats
from dgl_runner.measure.benchmark import Benchmark
from dgl_runner.measure.turns import Turn


def estimate(log_ratios, alpha):
    change = stats._Change.of(log_ratios, 0)
    return stats._ratios(change.centre, change.reach(alpha))


def normal(chance):
    return chance.gauss(0, 0.02)


def spiky(chance):
    """One process in ten has bad luck, on either side."""
    return chance.gauss(0, 0.02) + sum(sign * 0.3 * (chance.random() < 0.1) for sign in (1, -1))


def wild(chance):
    return chance.gauss(0, 0.1)


def add_pair(benchmark, log_ratio):
    benchmark.measured(Turn(None, samples={"base": [1.0], "head": [math.exp(log_ratio)]}))


def simulate(chance, noise, ratios, threshold=0.02):
    alpha = stats.error_rate(len(ratios))
    benchmarks = [Benchmark("suite", "name", threshold=threshold) for _ in ratios]
    for benchmark, ratio in zip(benchmarks, ratios, strict=True):
        while benchmark.verdict is None:
            add_pair(benchmark, math.log(ratio) + noise(chance))
            benchmark.check(alpha)
    return benchmarks


def alarms(benchmarks):
    return any(benchmark.verdict in ("slower", "faster") for benchmark in benchmarks)


def test_an_untrimmed_interval_is_students():
    values = [0.1, 0.13, 0.08, 0.2]
    found = estimate(values, 0.01)
    low, high = ttest_1samp(values, 0).confidence_interval(0.99)
    assert (found.low, found.high) == pytest.approx((math.exp(low), math.exp(high)))


def test_an_unlucky_pair_moves_neither_estimate_nor_interval():
    values = [0.1, 0.13, 0.08, 0.12, 0.09, 0.11, 0.1, 0.12]
    assert estimate([*values, 0.14], 0.01) == estimate([*values, 5], 0.01)


@pytest.mark.parametrize("noise", [normal, spiky])
@pytest.mark.parametrize("count", stats.CHECKS)
def test_intervals_cover_the_truth_as_often_as_they_claim(noise, count):
    chance = random.Random(1)
    found = [estimate([math.log(1.1) + noise(chance) for _ in range(count)], 0.05) for _ in range(2000)]
    assert 0.93 <= sum(each.low <= 1.1 <= each.high for each in found) / 2000 <= 0.99


def test_intervals_also_hold_far_out_in_the_tails():
    chance = random.Random(8)
    found = (estimate([normal(chance) for _ in range(9)], 0.002) for _ in range(50_000))
    assert sum(not each.low <= 1 <= each.high for each in found) <= 0.002 * 50_000


@pytest.mark.parametrize("noise", [normal, spiky, wild])
def test_identical_code_seldom_raises_any_alarm(noise):
    chance = random.Random(2)
    assert sum(alarms(simulate(chance, noise, [1] * 8)) for _ in range(500)) <= 0.05 * 500


def test_700_benchmarks_with_ten_percent_noise_seldom_raise_any_alarm():
    chance = random.Random(3)
    assert sum(alarms(simulate(chance, wild, [1] * 700)) for _ in range(20)) <= 2


@pytest.mark.parametrize(("ratio", "verdict"), [(1.05, "slower"), (1 / 1.05, "faster")])
def test_a_lone_change_of_five_percent_is_found(ratio, verdict):
    chance = random.Random(4)
    assert sum(simulate(chance, normal, [ratio] + [1] * 7)[0].verdict == verdict for _ in range(200)) >= 190


def test_a_lone_slowdown_is_found_among_700():
    found = simulate(random.Random(5), normal, [1.1] + [1] * 699)
    assert found[0].verdict == "slower"
    assert Counter(each.verdict for each in found[1:])["unchanged"] >= 0.95 * 699


def test_clear_cases_stop_at_the_first_look_and_hopeless_ones_soon_after():
    [clear] = simulate(random.Random(6), normal, [2])
    [unclear] = simulate(random.Random(6), lambda chance: chance.gauss(0, 0.3), [1])
    assert (clear.verdict, len(clear.pairs)) == ("slower", 6)
    assert (unclear.verdict, len(unclear.pairs)) == ("inconclusive", 9)


def test_only_a_benchmark_that_leans_towards_a_change_goes_on_to_48_pairs():
    chance = random.Random(9)

    def memory_bound(chance):
        return chance.gauss(0, 0.06)

    runs = [simulate(chance, memory_bound, [1.05] + [1] * 7) for _ in range(200)]
    assert sum(run[0].verdict == "slower" for run in runs) >= 0.75 * 200
    assert sum(len(run[0].pairs) == 48 for run in runs) >= 0.2 * 200
    assert sum(len(same.pairs) == 48 for run in runs for same in run[1:]) <= 0.03 * 7 * 200


@pytest.mark.parametrize("noise", [normal, spiky])
def test_a_change_as_large_as_the_margin_is_seldom_called_unchanged(noise):
    found = simulate(random.Random(10), noise, [1.05] * 700)
    assert sum(each.verdict == "unchanged" for each in found) <= 0.02 * 700


@pytest.mark.parametrize("spread", [0.01, 0.02, 0.03, 0.05, 0.08, 0.15])
def test_the_early_checks_seldom_clear_such_a_change_whatever_the_noise(spread):
    chance, alpha, cleared = random.Random(12), stats.error_rate(8), 0
    for _ in range(1000):
        benchmark = Benchmark("suite", "name")
        for _ in range(stats.CHECKS[0] - 1):
            add_pair(benchmark, math.log(1.05) + chance.gauss(0, spread))
            benchmark.check(alpha)
        cleared += benchmark.verdict is not None
    assert cleared <= 0.04 * 1000


def test_a_steady_benchmark_is_cleared_by_three_pairs():
    found = simulate(random.Random(13), lambda chance: chance.gauss(0, 0.01), [1] * 200)
    assert sum((each.verdict, len(each.pairs)) == ("unchanged", 3) for each in found) >= 190


@pytest.mark.parametrize(
    ("ratio", "low", "high", "threshold", "verdict"),
    [
        (1.03, 1.01, 1.05, 0.02, "slower"),
        (1.03, 0.99, 1.07, 0.02, "inconclusive"),
        (1.015, 1.01, 1.02, 0.02, "unchanged"),
        (1.0, 0.94, 1.04, 0.02, "inconclusive"),
        (0.9, 0.85, 0.95, 0.02, "faster"),
        (1.07, 1.05, 1.09, 0.1, "unchanged"),
        (1.07, 1.02, 1.12, 0.1, "inconclusive"),
        (1.0, 0.98, 1.02, 0.005, "inconclusive"),
    ],
)
def test_verdicts(ratio, low, high, threshold, verdict):
    assert stats.judge(stats.Estimate(ratio, low, high), threshold) == verdict


def test_a_pair_shrugs_off_drift_and_a_spike():
    assert stats.pair_log_ratio([1, 2, 3, 4, 50], [1.1, 2.2, 3.3, 4.4, 5.5]) == pytest.approx(math.log(1.1))


@pytest.mark.parametrize(("pairs", "verdict"), [(0, "not_compared"), (3, "not_compared"), (5, "slower")])
def test_a_spent_budget_gives_the_verdict_reached_so_far(pairs, verdict):
    benchmark, chance = Benchmark("suite", "name"), random.Random(7)
    for _ in range(pairs):
        add_pair(benchmark, math.log(2) + normal(chance))
    benchmark.cut_short(stats.error_rate(1), "No time.")
    assert benchmark.verdict == verdict
    assert benchmark.message == ("No time." if verdict == "not_compared" else "")


def test_coarse_values_that_often_tie_seldom_raise_an_alarm_and_still_show_a_change():
    chance = random.Random(11)

    def verdict(heads):
        benchmark = Benchmark("suite", "name")
        while benchmark.verdict is None:
            samples = {"base": [chance.choice((0.11, 0.12))], "head": [chance.choice(heads)]}
            benchmark.measured(Turn(None, samples=samples))
            benchmark.check(stats.error_rate(100))
        return benchmark.verdict

    # Once in 2,048 runs, six pairs make both sides look constant.
    assert sum(verdict((0.11, 0.12)) in ("slower", "faster") for _ in range(1000)) <= 2
    assert {verdict((0.13, 0.14)) for _ in range(50)} == {"slower"}
