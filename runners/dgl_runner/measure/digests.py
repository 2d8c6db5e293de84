"""Whether a benchmark's output changed."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from dgl_runner.measure.suite import SuiteRun
from dgl_runner.measure.turns import SAME_CALLS
from dgl_runner.protocol import Side
from dgl_runner.text import count

_PAIRS = 3


def check_digests(runs: Sequence[SuiteRun], say: Callable[[str], None]) -> None:
    """Each pair has a seed of its own, so an output that follows the seed needs pairs that repeat one."""
    for run in runs:
        differing = [
            benchmark
            for benchmark in run.benchmarks
            if _differ(benchmark.digests) and not benchmark.is_memory
        ]
        for benchmark in differing:
            benchmark.results_changed = _steady(benchmark.digests)
        if unsteady := [benchmark for benchmark in differing if not benchmark.results_changed]:
            say(f"Checking whether the output of {count(len(unsteady), 'benchmark')} follows the seed.")
            copies = [replace(b, pace=b.pace and replace(b.pace, shared=False, alone=None)) for b in unsteady]
            turns = run.replay(copies, _PAIRS, SAME_CALLS, {"seed": 0})
            for benchmark in unsteady:
                digests = [turn.digests for turn in turns[benchmark.name] if not turn.problems]
                benchmark.results_changed = _differ(digests) and _steady(digests)


def _differ(pairs: Sequence[dict[Side, str]]) -> bool:
    return len(pairs) > 1 and all(len(set(pair.values())) == 2 for pair in pairs)


def _steady(pairs: Sequence[dict[Side, str]]) -> bool:
    return all(pair == pairs[0] for pair in pairs)
