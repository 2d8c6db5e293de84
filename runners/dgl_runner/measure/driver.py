"""A comparison from beginning to end."""

import math
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from functools import partial
from pathlib import Path
from tempfile import mkdtemp

from dgl_runner.measure import causes, choice, direction, selection, stats
from dgl_runner.measure.adapter_job import adapter_job
from dgl_runner.measure.benchmark import Benchmark, plain
from dgl_runner.measure.forking import ForkServers
from dgl_runner.measure.launcher import Launcher
from dgl_runner.measure.plan import Checkout, MeasureError, Plan
from dgl_runner.measure.preparation import files
from dgl_runner.measure.preparation.provenance import Provenance
from dgl_runner.measure.preparation.sides import SIDES, Sites
from dgl_runner.measure.progress import Progress
from dgl_runner.measure.suite import SuiteRun
from dgl_runner.protocol import COMPARED, BenchmarkSuite, Result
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
    _doubt_what_compared_nothing(runs)
    for row in rows if plan.work.broken_fails else ():
        row.verdict = "failed" if row.verdict == "broken" else row.verdict
    per_side = max(1, MAX_STORED_SAMPLES // max(1, 2 * sum(len(row.pairs) for row in rows)))
    tally = ", ".join(f"{n:,} {verdict}" for verdict, n in Counter(row.verdict for row in rows).most_common())
    say(f"Compared in {duration(time.monotonic() - began)}: {tally}.")
    failed = [row for row in rows if row.verdict == "failed"]
    return Result(
        outcome="failed" if failed else "succeeded",
        message=_describe_failures(failed),
        benchmarks=[row.result(per_side) for row in rows],
    )


def _doubt_what_compared_nothing(runs: Sequence[SuiteRun]) -> None:
    """Rows that would pass for nothing to compare, where it is likelier that the comparison went wrong."""
    for run in runs:
        verdicts = {row.verdict for row in run.benchmarks}
        if verdicts.isdisjoint(COMPARED) and {"new", "removed"} <= verdicts and not run.files_differ:
            for row in (row for row in run.benchmarks if row.verdict == "removed"):
                row.settle("not_compared", "The two sides have no benchmark's name in common.")
    rows = [row for run in runs for row in (*run.unreadable, *run.benchmarks)]
    if all(row.verdict == "skipped" for row in rows):
        for row in rows:
            row.settle("not_compared", f"It is skipped, like all the others: {row.message}")


def list_benchmarks(plan: Plan, say: Say) -> tuple[list[str], list[str]]:
    """The full names of the head's benchmarks that the selection takes, and why any may be missing.

    Raises `MeasureError`.
    """
    with _surveyed(plan, say) as (runs, _):
        unread = [row for run in runs for row in run.unreadable if row.verdict != "skipped"]
        problems = [plain(f"`{row.full_name}` cannot be listed: {row.message}") for row in unread]
        return [benchmark.full_name for run in runs for benchmark in run.open], problems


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
        # Before any set-up, which may leave copies of the code in the checkouts.
        layouts = [
            {side: files.Layout(suite, getattr(plan, side).path) for side in SIDES} for suite in suites
        ]
        overlay = files.Overlay(
            [path for each in layouts for path in each["head"].shared], base, head, plan.scratch / "files"
        )
    except OSError as error:
        raise MeasureError(f"The head's benchmark files cannot be given to the base: {error}") from error
    with ExitStack() as cleanup:
        guard = cleanup.enter_context(closing(Guard()))
        fork_servers = cleanup.enter_context(closing(ForkServers(plan.scratch, guard)))
        all_sites, runs = Sites(plan, overlay, guard, cleanup, say), []
        # All are set up first: a later set-up could undo what a check has proved.
        sites = [{side: all_sites.get(suite, side) for side in SIDES} for suite in suites]
        for suite, layout, own_sites in zip(suites, layouts, sites, strict=True):
            say(f"Collecting the benchmarks of {suite.name}.")
            provenance = Provenance(suite, layout, own_sites)
            job = adapter_job(suite, layout["head"], provenance.packages, plan.scratch)
            launcher = Launcher(suite, job, plan.scratch, guard, fork_servers, say)
            runs.append(run := SuiteRun(suite, own_sites, overlay, launcher))
            own_paths = [*layout["head"].shared, *([layout["head"].path] if suite.path else [])]
            run.survey(provenance, files_differ=any(map(overlay.changed, own_paths)))
            _direct(run, say)
        choice.narrow(plan.work, runs)
        yield runs, fork_servers


def _direct(run: SuiteRun, say: Say) -> None:
    chosen, idle = direction.settings(run.suite, [benchmark.full_name for benchmark in run.benchmarks])
    for benchmark in run.benchmarks:
        benchmark.higher_is_better = chosen.get(benchmark.full_name)
    for item in idle:
        say(f"`{item}` in its `higher_is_better` matches no benchmark.")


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
            was_open = bool(run.open)
            run.measure(partial(progress.measuring, pair))
            for benchmark in run.open:
                benchmark.check(alpha, run.suite.threshold)
                if run.budget_left <= 0:
                    benchmark.cut_short(alpha, run.suite.threshold)
            if was_open and run.budget_left <= 0:
                say(f"The `budget` of {run.suite.name} is spent.")
        progress.measuring(pair, force=pair == 1 or pair in stats.CHECKS)
        if pair in stats.CHECKS and any(run.open for run in runs):
            fork_servers.close()
