"""Tells how far a comparison has come, and writes down each verdict as it is reached."""

import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

from dgl_runner.measure.benchmark import Benchmark
from dgl_runner.measure.suite import SuiteRun
from dgl_runner.protocol import Interim
from dgl_runner.result_lines import lines_of
from dgl_runner.text import count, duration

_QUIET_SECONDS = 10.0
_ROWS_ON_A_LINE = 100


class Standing(NamedTuple):
    settled: int
    total: int
    seconds_spent: float
    seconds_left: float
    """An estimate."""

    def __str__(self) -> str:
        done = f"{self.settled:,} of {count(self.total, 'benchmark')} done"
        return f"{done}, about {duration(self.seconds_left)} left."


Show = Callable[[Standing], None]


def in_lines(say: Callable[[str], None]) -> Show:
    said = time.monotonic()

    def show(standing: Standing) -> None:
        nonlocal said
        if time.monotonic() - said >= _QUIET_SECONDS and standing.settled < standing.total:
            said = time.monotonic()
            say(str(standing))

    return show


class Progress:
    def __init__(self, runs: Sequence[SuiteRun], show: Show, journal: Path | None, most_samples: int) -> None:
        self._runs, self._show, self._journal, self._most_samples = runs, show, journal, most_samples
        rows = [row for run in runs for row in (*run.unreadable, *run.benchmarks)]
        self._total, self._began = len(rows), time.monotonic()
        self._pending = {row.full_name for row in rows}
        self._write(
            Interim(pending=[(row.suite, row.full_name) for row in rows], listed=[r.suite.name for r in runs])
        )
        self.report(rows)

    def report(self, rows: Sequence[Benchmark] = ()) -> None:
        """Of these, some may have got their verdicts."""
        news = [row for row in rows if row.verdict and row.full_name in self._pending]
        self._pending.difference_update(row.full_name for row in news)
        for first in range(0, len(news) if self._journal else 0, _ROWS_ON_A_LINE):
            results = [row.result(self._most_samples) for row in news[first : first + _ROWS_ON_A_LINE]]
            unlimited = sum(run.schedule.seconds_left() for run in self._runs)
            self._write(Interim(benchmarks=results, seconds_left=unlimited))
        left = sum(run.seconds_left() for run in self._runs)
        self._show(
            Standing(self._total - len(self._pending), self._total, time.monotonic() - self._began, left)
        )

    def _write(self, news: Interim) -> None:
        if self._journal:
            with self._journal.open("ab") as journal:
                journal.writelines(lines_of(news))
