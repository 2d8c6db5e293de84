"""The lines that say how far a comparison has come."""

import time
from collections.abc import Callable, Sequence

from dgl_runner.measure.suite import SuiteRun
from dgl_runner.text import count, duration

_QUIET_SECONDS = 5.0


def _longest_left(run: SuiteRun) -> float:
    """How long a suite goes on if none of its benchmarks stops early."""
    left = [(benchmark.most_pairs - len(benchmark.pairs), benchmark.seconds) for benchmark in run.open]
    rounds = max((pairs for pairs, _ in left), default=0)
    return max(0.0, min(run.budget_left, rounds * run.overhead + sum(pairs * each for pairs, each in left)))


class Progress:
    def __init__(self, runs: Sequence[SuiteRun], say: Callable[[str], None]) -> None:
        self._runs, self._say = runs, say
        self._total = sum(len(run.benchmarks) for run in runs)
        self._said = time.monotonic()
        self._pair_told = self._most = 0

    def _due(self) -> bool:
        return time.monotonic() - self._said >= _QUIET_SECONDS

    def _tell(self, line: str) -> None:
        self._said = time.monotonic()
        self._say(line)

    def warming_up(self) -> None:
        if self._due():
            done = sum(b.seconds > 0 or b.verdict is not None for run in self._runs for b in run.benchmarks)
            self._tell(f"Warmed up {done:,} of {count(self._total, 'benchmark')}.")

    def measuring(self, pair: int, force: bool = False) -> None:
        undecided = sum(len(run.open) for run in self._runs) if force or self._due() else 0
        if undecided and pair > self._pair_told:
            most = max(self._most, *(benchmark.most_pairs for run in self._runs for benchmark in run.open))
            self._pair_told, self._most = pair, most
            self._tell(
                f"Pair {pair} of up to {most}: {undecided:,} of {count(self._total, 'benchmark')} "
                f"undecided, at most about {duration(sum(map(_longest_left, self._runs)))} left."
            )
