"""Narrows a comparison's suites down to the benchmarks that were asked for."""

from collections.abc import Sequence

from dgl_runner.measure import selection
from dgl_runner.measure.benchmark import Benchmark
from dgl_runner.measure.plan import MeasureError
from dgl_runner.measure.suite import SuiteRun
from dgl_runner.protocol import MAX_BENCHMARKS, BenchmarkWork


def _names(run: SuiteRun) -> list[str]:
    return [name for row in (*run.benchmarks, *run.unreadable) for name in (row.full_name, *row.stands_for)]


def narrow(work: BenchmarkWork, runs: Sequence[SuiteRun]) -> None:
    """Raises `MeasureError`."""
    chosen = _selected(work, runs)
    for run in runs:
        own = {run.suite.name: _names(run)}
        excluded = set[str]().union(*(selection.matching(item, own) for item in run.suite.exclude))
        wanted = chosen - excluded
        only = wanted if work.only is None else wanted.intersection(work.only)
        run.benchmarks = [row for row in run.benchmarks if row.full_name in only]
        run.unreadable = [
            row
            for row in run.unreadable
            if row.full_name not in excluded and wanted & {row.full_name, *row.stands_for}
        ]
    total = sum(len(run.benchmarks) + len(run.unreadable) for run in runs)
    if total == 0 and work.only:
        raise MeasureError(f"There is no benchmark `{work.only[0]}` at this commit.")
    if total == 0:
        why = "`exclude` takes out all that were selected" if runs else "there is no benchmark suite"
        raise MeasureError(f"No benchmark was found: {why}.")
    if total > MAX_BENCHMARKS:
        raise MeasureError(f"{total:,} benchmarks were selected; the limit is {MAX_BENCHMARKS:,}.")


def _selected(work: BenchmarkWork, runs: Sequence[SuiteRun]) -> set[str]:
    names = {run.suite.name: _names(run) for run in runs}
    unread: list[Benchmark] = [row for run in runs for row in run.unreadable if row.verdict != "skipped"]
    chosen: set[str] = set()
    for item in list(names) if selection.takes_everything(work.selection) else work.selection:
        if found := selection.matching(item, names):
            chosen |= found
        elif item in names:
            kind = next(run.suite.traits for run in runs if run.suite.name == item)
            raise MeasureError(f"No benchmark was found in suite `{item}`: {kind.why_empty}.")
        elif whole := [row.full_name for row in unread if not row.name]:
            chosen.update(whole)  # It may well be in a suite that did not start.
        else:
            message = selection.nothing_matches(item, names, work.other_suites)
            if unread:
                cause = unread[0].message.partition("\n")[0]
                message += f"\n`{unread[0].full_name}` was not searched: {cause}"
            raise MeasureError(message)
    return chosen
