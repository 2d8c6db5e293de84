"""A comparison from beginning to end."""

import math
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from functools import partial
from pathlib import Path
from tempfile import mkdtemp

from dgl_runner.measure import causes, direction, files, selection, stats
from dgl_runner.measure.benchmark import Benchmark, plain
from dgl_runner.measure.forking import ForkServers
from dgl_runner.measure.plan import Checkout, MeasureError, Plan
from dgl_runner.measure.progress import Progress
from dgl_runner.measure.sides import SIDES, Sites
from dgl_runner.measure.suite import SuiteRun
from dgl_runner.protocol import MAX_BENCHMARKS, BenchmarkSuite, Result
from dgl_runner.suite_kinds import SUITE_KINDS
from dgl_runner.system import Guard
from dgl_runner.text import count, duration

Say = Callable[[str], None]

MAX_STORED_SAMPLES = 4_000_000
MAX_SUITE_NAME_CHARS = 200


def compare(plan: Plan, say: Say) -> Result:
    """Measure the head against the base. Whatever the suites do, the answer is a `Result`."""
    began = time.monotonic()
    try:
        with _surveyed(plan, say) as (runs, fork_servers):
            _measure(runs, fork_servers, say)
            causes.check_digests(runs, say)
            if plan.work.profile:
                causes.profile_slowdowns(runs, say)
    except MeasureError as error:
        return Result(outcome="error", message=plain(str(error)))
    rows = [row for run in runs for row in (*run.unreadable, *run.benchmarks)]
    per_side = max(1, MAX_STORED_SAMPLES // max(1, 2 * sum(len(row.pairs) for row in rows)))
    tally = ", ".join(f"{n:,} {verdict}" for verdict, n in Counter(row.verdict for row in rows).most_common())
    say(f"Compared in {duration(time.monotonic() - began)}: {tally}.")
    failed = [row for row in rows if row.verdict == "failed"]
    return Result(
        outcome="failed" if failed else "succeeded",
        message=_describe_failures(failed),
        benchmarks=[row.result(per_side) for row in rows],
    )


def list_benchmarks(plan: Plan, say: Say) -> list[str]:
    """The full names of the head's benchmarks that the selection takes. Raises `MeasureError`."""
    with _surveyed(plan, say) as (runs, _):
        if failed := [row for run in runs for row in run.unreadable if row.verdict == "failed"]:
            raise MeasureError(_describe_failures(failed))
        return [benchmark.full_name for run in runs for benchmark in run.open]


def _describe_failures(failed: Sequence[Benchmark]) -> str:
    if not failed:
        return ""
    others = f" (and {len(failed) - 1:,} more)" if len(failed) > 1 else ""
    return plain(f"`{failed[0].full_name}`{others} failed on the head: {failed[0].message}")


def _check(suite: BenchmarkSuite) -> None:
    if suite.kind not in SUITE_KINDS:
        raise MeasureError(f"This runner does not know suites of kind `{suite.kind}`; upgrade it.")
    if not getattr(suite, key := suite.traits.required):
        raise MeasureError(f"Suite `{suite.name}` is of kind `{suite.kind}`, and so needs `{key}`.")
    if len(suite.name) > MAX_SUITE_NAME_CHARS:
        raise MeasureError(f"A suite's name may have at most {MAX_SUITE_NAME_CHARS} characters.")
    if not 0 <= suite.threshold < math.inf:
        raise MeasureError(f"The `threshold` of suite `{suite.name}` must not be negative.")
    for key, seconds in (("budget", suite.budget), ("timeout", suite.timeout)):
        if seconds is not None and seconds <= 0:
            raise MeasureError(f"The `{key}` of suite `{suite.name}` must be above zero.")


def _suites_to_open(plan: Plan) -> list[BenchmarkSuite]:
    """A suite is left alone when the selection consists of other suites' names."""
    items, suites = plan.work.selection, plan.work.suites
    if not selection.takes_everything(items) and set(items) <= {suite.name for suite in suites}:
        return [suite for suite in suites if suite.name in items]
    return suites


def _resolved(plan: Plan) -> Plan:
    plan.scratch.mkdir(parents=True, exist_ok=True)
    update: dict[str, object] = {"scratch": Path(mkdtemp(prefix="measure-", dir=plan.scratch.resolve()))}
    for side, checkout in zip(SIDES, (plan.base, plan.head), strict=True):
        if not checkout.path.is_dir():
            raise MeasureError(f"The {side}'s checkout, `{checkout.path}`, does not exist.")
        update[side] = Checkout(path=checkout.path.resolve(), commit=checkout.commit)
    return plan.model_copy(update=update)


@contextmanager
def _surveyed(plan: Plan, say: Say) -> Iterator[tuple[list[SuiteRun], ForkServers]]:
    """The suites, set up and with their selected benchmarks. No process outlives this."""
    plan, suites = _resolved(plan), _suites_to_open(plan)
    for suite in suites:
        _check(suite)
    base, head = plan.base.path, plan.head.path
    try:
        layouts = [files.Layout(suite, head) for suite in suites]
        shared = [path for layout in layouts for path in layout.shared()]
        overlay = files.Overlay(shared, base, head, plan.scratch / "files")
    except OSError as error:
        raise MeasureError(f"The head's benchmark files cannot be given to the base: {error}") from error
    with ExitStack() as cleanup:
        guard = cleanup.enter_context(closing(Guard()))
        fork_servers = cleanup.enter_context(closing(ForkServers(plan.scratch, guard)))
        sites = Sites(plan, guard, cleanup, say)
        runs = [
            SuiteRun(
                suite,
                layout,
                {side: sites.get(suite, side) for side in SIDES},
                plan.scratch,
                guard,
                fork_servers,
                say,
            )
            for suite, layout in zip(suites, layouts, strict=True)
        ]
        if edited := [
            run
            for run in runs
            if (path := run.suite.path or run.suite.root)
            and overlay.changed(files.inside(head, path, run.suite.name))
        ]:
            say("The benchmark files differ: looking for benchmarks that the head has removed.")
            with overlay.lifted():
                for run in edited:
                    run.survey_old_files()
        for run in runs:
            say(f"Collecting the benchmarks of {run.suite.name}.")
            if not run.suite.imports and run.suite.traits.imports_project:
                say("It has no `imports`, so nothing checks that each side runs its own code.")
            run.survey()
            _direct(run, say)
        _select(plan, runs)
        yield runs, fork_servers


def _direct(run: SuiteRun, say: Say) -> None:
    chosen, idle = direction.settings(run.suite, [benchmark.full_name for benchmark in run.benchmarks])
    for benchmark in run.benchmarks:
        benchmark.higher_is_better = chosen.get(benchmark.full_name)
    for item in idle:
        say(f"`{item}` in its `higher_is_better` matches no benchmark.")


def _select(plan: Plan, runs: Sequence[SuiteRun]) -> None:
    def names_of(run: SuiteRun) -> list[str]:
        return [row.full_name for row in (*run.benchmarks, *run.unreadable)]

    names = {run.suite.name: names_of(run) for run in runs}
    items = list(names) if selection.takes_everything(plan.work.selection) else plan.work.selection
    chosen: set[str] = set()
    for item in items:
        if found := selection.matching(item, names):
            chosen |= found
        elif item in names:
            kind = next(run.suite.traits for run in runs if run.suite.name == item)
            raise MeasureError(f"No benchmark was found in suite `{item}`: {kind.why_empty}.")
        elif broken := [row for run in runs for row in run.unreadable if row.verdict == "failed"]:
            # It may well be in what could not be read.
            chosen.update(row.full_name for row in broken)
        else:
            raise MeasureError(selection.nothing_matches(item, names, plan.work.other_suites))
    for run in runs:
        own = {run.suite.name: names[run.suite.name]}
        wanted = chosen.difference(*(selection.matching(item, own) for item in run.suite.exclude))
        only = wanted if plan.work.only is None else wanted.intersection(plan.work.only)
        run.benchmarks = [row for row in run.benchmarks if row.full_name in only]
        run.unreadable = [row for row in run.unreadable if row.full_name in wanted]
    total = sum(len(names_of(run)) for run in runs)
    if total == 0 and plan.work.only:
        raise MeasureError(f"There is no benchmark `{plan.work.only[0]}` at this commit.")
    if total == 0:
        why = "`exclude` takes out all that were selected" if runs else "there is no benchmark suite"
        raise MeasureError(f"No benchmark was found: {why}.")
    if total > MAX_BENCHMARKS:
        raise MeasureError(f"{total:,} benchmarks were selected; the limit is {MAX_BENCHMARKS:,}.")


def _measure(runs: Sequence[SuiteRun], fork_servers: ForkServers, say: Say) -> None:
    progress = Progress(runs, say)
    for run in runs:
        if run.open:
            say(f"Warming up {count(len(run.open), 'benchmark')} of {run.suite.name}.")
            run.warm_up(progress.warming_up)
    alpha = stats.error_rate(max(1, sum(len(run.open) for run in runs)))
    # The suites take turns, which spreads each benchmark's pairs over the whole time.
    for pair in range(1, stats.CHECKS[-1] + 1):
        for run in runs:
            run.measure(partial(progress.measuring, pair))
            for benchmark in run.open:
                benchmark.check(alpha, run.suite.threshold)
                if run.budget_left <= 0:
                    benchmark.cut_short(alpha, run.suite.threshold)
        progress.measuring(pair, force=pair == 1 or pair in stats.CHECKS)
        if pair in stats.CHECKS and any(run.open for run in runs):
            fork_servers.close()
