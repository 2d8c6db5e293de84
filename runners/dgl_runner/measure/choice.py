"""Narrows a comparison's suites down to the benchmarks that were asked for."""

import re
from collections.abc import Sequence
from pathlib import Path

from dgl_runner import selection
from dgl_runner.measure import shards
from dgl_runner.measure.benchmark import Benchmark
from dgl_runner.measure.plan import MeasureError
from dgl_runner.measure.preparation.tested_code import walk
from dgl_runner.measure.suite import SuiteRun
from dgl_runner.protocol import MAX_BENCHMARKS, PEAK_MEMORY, BenchmarkSuite, BenchmarkWork


def _names(run: SuiteRun) -> list[str]:
    return [name for row in (*run.benchmarks, *run.unreadable) for name in (row.full_name, *row.stands_for)]


def modules_to_list(work: BenchmarkWork, suite: BenchmarkSuite, folders: Sequence[Path]) -> list[str] | None:
    """Those that can hold what was asked for. None unless each item names its module, or another suite."""
    if not suite.traits.imports_project or not all(folder.is_dir() for folder in folders):
        return None
    files = [
        (".".join(file.with_suffix("").parts).removesuffix("__init__").removesuffix("."), folder / file)
        for folder in folders
        for file in walk(folder)
        if file.suffix == ".py"
    ]
    modules, others = set(), {each.name for each in work.suites} - {suite.name}
    for item in work.only or work.selection:
        if item in others or (work.only and item.partition(".")[0] in others):
            continue
        short = item.removeprefix(f"{suite.name}.")
        named = {module for module, _ in files if module and f"{short}.".startswith(f"{module}.")}
        if not named or item == suite.name or not (work.only or re.fullmatch(r"[\w.]+", item)):
            return None
        # As a part of a name, it may also match elsewhere.
        last = short.partition("[")[0].rpartition(".")[2].encode()
        modules |= named | {
            module
            for module, file in files
            if short in module or (not work.only and file.is_file() and last in file.read_bytes())
        }
    return sorted(modules) or None


def narrow(work: BenchmarkWork, runs: Sequence[SuiteRun]) -> None:
    """Raises `MeasureError`."""
    chosen, total = _selected(work, runs), 0
    chosen |= {name + PEAK_MEMORY for name in chosen}
    for run in runs:
        own = {run.suite.name: _names(run)}
        excluded = set[str]().union(*(selection.matching(item, own) for item in run.suite.exclude))
        wanted = chosen - excluded
        only = wanted if work.only is None else wanted.intersection(work.only)
        mine = shards.part((row.full_name for row in run.benchmarks), work.shard, run.suite.shards)
        mine.difference_update(work.settled)
        run.benchmarks = [row for row in run.benchmarks if row.full_name in only]
        run.unreadable = [
            row
            for row in run.unreadable
            if row.full_name not in excluded and wanted & {row.full_name, *row.stands_for}
        ]
        total += len(run.benchmarks) + len(run.unreadable)
        _doubt_other_names(run)
        run.benchmarks = [row for row in run.benchmarks if row.full_name in mine]
    if total == 0 and work.only:
        raise MeasureError(f"There is no benchmark `{work.only[0]}` at this commit.")
    if total == 0 and not work.shard:
        why = "`exclude` takes out all that were selected" if runs else "there is no benchmark suite"
        raise MeasureError(f"No benchmark was found: {why}.")
    if total > MAX_BENCHMARKS:
        raise MeasureError(f"{total:,} benchmarks were selected; the limit is {MAX_BENCHMARKS:,}.")


def _doubt_other_names(run: SuiteRun) -> None:
    """All would pass as new or removed, where it is likelier that the comparison went wrong."""
    if run.open and not run.files_differ and not any(row.case in run.found.own.names for row in run.open):
        for row in (row for row in run.benchmarks if row.verdict == "removed"):
            row.settle("not_compared", "The two sides have no benchmark's name in common.")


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
        elif not work.shard:  # The first shard has all suites, and so can tell.
            message = selection.nothing_matches(item, names, work.other_suites)
            if unread:
                cause = unread[0].message.partition("\n")[0]
                message += f"\n`{unread[0].full_name}` was not searched: {cause}"
            raise MeasureError(message)
    return chosen
