"""What the verdicts leave open: where a slowdown's time goes, and whether a benchmark's output changed."""

import math
import statistics
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any

from dgl_runner.measure import direction
from dgl_runner.measure.benchmark import Benchmark
from dgl_runner.measure.suite import SuiteRun
from dgl_runner.measure.turns import Turn
from dgl_runner.protocol import FunctionTime, Side
from dgl_runner.text import count

MOST_PROFILED = 5
_PAIRS = 3
_MOST_FUNCTIONS = 5
"""Of the project's, and as many again of its libraries'."""
_LEAST_SHARE = 0.1
"""Of the growth of all functions of its sort."""

_Key = tuple[str, str, bool]
"""A function's name, its file, and whether it is the project's. Its line moves from commit to commit."""


def profile_slowdowns(runs: Sequence[SuiteRun], say: Callable[[str], None]) -> None:
    def size(benchmark: Benchmark) -> float:
        found = benchmark.finding and benchmark.finding.estimate
        return abs(math.log(found.ratio)) if found and found.ratio > 0 else math.inf

    slower = [
        b for run in runs if run.suite.traits.imports_project for b in run.benchmarks if b.verdict == "slower"
    ]
    worst = sorted(filter(_took_longer, slower), key=size, reverse=True)[:MOST_PROFILED]
    for run in runs:
        if chosen := [benchmark for benchmark in worst if benchmark.suite == run.suite.name]:
            say(f"Profiling {count(len(chosen), 'slowdown')} of {run.suite.name}.")
            for benchmark, turns in run.replay(chosen, _PAIRS, profile=True):
                benchmark.profile = grown(turns) if len(turns) == _PAIRS else []


def _took_longer(benchmark: Benchmark) -> bool:
    """A size or an accuracy is not explained by where the time goes, and a constant by nothing that runs."""
    varies = len({value for pair in benchmark.pairs for value in pair["head"]}) > 1
    may_be_a_time = benchmark.unit in ("", "unit") and not benchmark.higher_is_better
    return benchmark.unit is None or (varies and (may_be_a_time or direction.is_about_time(benchmark.unit)))


def grown(turns: Sequence[Turn]) -> list[FunctionTime]:
    """The functions that took longer on the head in every pair, most growth first."""
    pairs = [{side: _typical(turn.profiles[side]) for side in ("base", "head")} for turn in turns]
    lines = {(name, file, own): line for name, file, line, own, _ in turns[0].profiles["head"][0][::-1]}
    rows = []
    for key in pairs[0]["head"]:
        times = [(pair["base"].get(key, 0.0), pair["head"].get(key, 0.0)) for pair in pairs]
        if all(head > base for base, head in times):
            base = statistics.median(base for base, _ in times)
            head = base + statistics.median(head - base for base, head in times)
            name, file, own = key
            rows.append(
                FunctionTime(function=name, file=file, line=lines.get(key, 0), own=own, base=base, head=head)
            )
    rows.sort(key=lambda row: row.base - row.head)
    own_rows, others = [row for row in rows if row.own], [row for row in rows if not row.own]
    least = _LEAST_SHARE * max(sum(row.head - row.base for row in sort) for sort in (own_rows, others))
    return [
        row for sort in (own_rows, others) for row in sort[:_MOST_FUNCTIONS] if row.head - row.base >= least
    ]


def _typical(samples: Sequence[Sequence[Any]]) -> dict[_Key, float]:
    """Each function's lower quartile. The profiler's clock counts waiting for a core, which only adds."""
    seconds: dict[_Key, list[float]] = defaultdict(lambda: [0.0] * len(samples))
    for index, rows in enumerate(samples):
        for name, file, _, own, time in rows:
            seconds[name, file, own][index] += time
    return {key: sorted(times)[len(times) // 4] for key, times in seconds.items()}


def check_digests(runs: Sequence[SuiteRun], say: Callable[[str], None]) -> None:
    """Each pair has a seed of its own, so an output that follows the seed needs pairs that repeat one."""
    for run in runs:
        differing = [benchmark for benchmark in run.benchmarks if _differ(benchmark.digests)]
        for benchmark in differing:
            benchmark.results_changed = _steady(benchmark.digests)
        if unsteady := [benchmark for benchmark in differing if not benchmark.results_changed]:
            say(f"Checking whether the output of {count(len(unsteady), 'benchmark')} follows the seed.")
            for benchmark, turns in run.replay(unsteady, _PAIRS, seed=0):
                digests = [turn.digests for turn in turns]
                benchmark.results_changed = _differ(digests) and _steady(digests)


def _differ(pairs: Sequence[dict[Side, str]]) -> bool:
    return len(pairs) > 1 and all(len(set(pair.values())) == 2 for pair in pairs)


def _steady(pairs: Sequence[dict[Side, str]]) -> bool:
    return all(pair == pairs[0] for pair in pairs)
