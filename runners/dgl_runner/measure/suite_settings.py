"""Gives each benchmark its own part of a suite's `thresholds` and `higher_is_better`. Pure."""

from collections.abc import Callable, Iterable, Sequence
from typing import TypeVar

from dgl_runner import selection
from dgl_runner.measure.benchmark import Benchmark
from dgl_runner.protocol import PEAK_MEMORY, BenchmarkSuite

_T = TypeVar("_T")


def apply(
    suite: BenchmarkSuite, benchmarks: Sequence[Benchmark], is_whole: bool, say: Callable[[str], None]
) -> None:
    """Only where these are the whole suite is an item that matches none of them a mistake."""
    names = [benchmark.full_name for benchmark in benchmarks]
    # An item may be meant for the runs with `--memory`.
    names += [name + PEAK_MEMORY for name in names if "memory" not in suite.measure]
    notes = set()

    def by_last_match(key: str, items: Iterable[tuple[str, _T]]) -> dict[str, _T]:
        chosen: dict[str, _T] = {}
        for item, value in items:
            found = selection.matching(item, {suite.name: names})
            chosen |= dict.fromkeys(found, value)
            if is_whole and not found:
                notes.add(note := f"`{item}` in the suite's `{key}` matches no benchmark.")
                say(note)
        return chosen

    thresholds = by_last_match("thresholds", suite.thresholds)
    if isinstance(suite.higher_is_better, bool):
        higher = dict.fromkeys(names, suite.higher_is_better)
    else:
        items = ((item.removeprefix("!"), not item.startswith("!")) for item in suite.higher_is_better)
        higher = by_last_match("higher_is_better", items)
    for benchmark in benchmarks:
        benchmark.threshold = thresholds.get(benchmark.full_name, suite.threshold)
        benchmark.higher_is_better = higher.get(benchmark.full_name)
        benchmark.notes |= notes
