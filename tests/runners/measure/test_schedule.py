"""Where a suite's time goes, on simulated pairs and a simulated clock."""

import math
import random
from collections import Counter
from types import SimpleNamespace

import pytest

from dgl_runner.measure import stats, suite
from dgl_runner.measure.benchmark import Benchmark
from dgl_runner.measure.shards import part
from dgl_runner.measure.survey import Listing, Survey
from dgl_runner.measure.turns import Pace, Turn
from dgl_runner.protocol import BenchmarkSuite


class Simulation:
    """Stands in for the launcher. Each benchmark is a ratio and the spread of its pairs."""

    def __init__(self, monkeypatch, benchmarks, start=1.0, turn=1.0, deadline=math.inf, **settings):
        self.now, self.starts, self.settled_at, self.most_open = 0.0, 0, {}, 0
        self._truth, self._start, self._turn, self._chance = benchmarks, start, turn, random.Random(1)
        monkeypatch.setattr(suite, "time", SimpleNamespace(monotonic=lambda: self.now))
        settings = BenchmarkSuite(name="s", kind="asv", path="p", **settings)
        self._run = run = suite.SuiteRun(settings, {}, None, self, deadline, None)
        names = Listing(dict.fromkeys(map(str, range(len(benchmarks))), ""))
        run.found, run.benchmarks = Survey(names, names, names), [Benchmark("s", n) for n in names.names]
        run.plan()
        run.measure(stats.error_rate(len(benchmarks)), self._report)
        self.rows, self.verdicts = run.benchmarks, Counter(row.verdict for row in run.benchmarks)

    def _report(self, rows):
        self.most_open = max(self.most_open, len(self._run.schedule.started))
        for row in rows:
            if row.verdict:
                self.settled_at.setdefault(row.name, self.now)

    def turns(self, chosen, sides, errand):
        for index, benchmark in enumerate(chosen):
            if not errand.goes_on(benchmark):
                return
            if index == 0:
                self.now, self.starts = self.now + self._start, self.starts + 1
                errand.started(SimpleNamespace(start_seconds=self._start))
            ratio, spread = self._truth[int(benchmark.name)]
            self.now += self._turn
            samples = {"base": [1.0], "head": [ratio * math.exp(self._chance.gauss(0, spread))]}
            yield benchmark, Turn(Pace(), samples, seconds=self._turn)

    def rest(self): ...


SAME, DOUBLED, NOISY = (1, 0.005), (2, 0.01), (1, 0.3)


def test_a_steady_suite_is_imported_three_times(monkeypatch):
    run = Simulation(monkeypatch, [SAME] * 40, start=25)
    assert (run.verdicts, run.starts) == ({"unchanged": 40}, 3)


@pytest.mark.parametrize("kind", [SAME, DOUBLED])
def test_a_budget_finishes_some_benchmarks_and_says_how_long_the_rest_would_take(monkeypatch, kind):
    run = Simulation(monkeypatch, [kind] * 2000, budget=120)
    finished = [row for row in run.rows if row.verdict != "not_compared"]
    assert run.now < 122 and len(finished) >= 0.7 * 120 / len(finished[0].pairs)
    assert sum(row.verdict == "not_compared" and bool(row.pairs) for row in run.rows) <= 1
    assert run.rows[-1].message.startswith(
        "The suite's `budget` left no time for a verdict.\nThe rest of the suite would take about 2h "
    )


def test_the_end_of_the_build_s_time_is_named(monkeypatch):
    run = Simulation(monkeypatch, [SAME] * 100, deadline=60, budget=600)
    assert run.verdicts["unchanged"] and run.rows[-1].message.startswith("The build's `timeout` left no time")


def test_hopeless_noise_is_dropped_and_a_likely_change_is_followed_up(monkeypatch):
    run = Simulation(monkeypatch, [(1.06, 0.03)] + [NOISY] * 10 + [SAME] * 20, turn=2)
    assert run.verdicts == {"slower": 1, "inconclusive": 10, "unchanged": 20}
    assert sum(len(row.pairs) for row in run.rows[1:11]) <= 10 * 12


def test_ten_times_the_benchmarks_take_ten_times_as_long_and_verdicts_come_steadily(monkeypatch):
    few, many = (Simulation(monkeypatch, [(1, 0.015)] * count, turn=0.3) for count in (200, 2000))
    assert many.now <= 11 * few.now and many.most_open <= 2 * few.most_open
    assert sum(when < many.now / 2 for when in many.settled_at.values()) >= 800


@pytest.mark.parametrize("shards", [1, 2, 7])
def test_each_benchmark_has_one_shard_however_the_runners_list_it(shards):
    names = [f"s.m.f{number}[{parameter}]" for number in range(1400) for parameter in "abc"]
    parts = [part(random.Random(shard).sample(names, len(names)), shard, shards) for shard in range(shards)]
    assert sorted(name for each in parts for name in each) == sorted(names)
    assert min(map(len, parts)) >= 0.85 * len(names) / shards
    assert part(["s.m.f0[0]", *names], 0, shards) - {"s.m.f0[0]"} == parts[0]
