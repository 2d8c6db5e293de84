"""A comparison from beginning to end."""

import itertools
import math
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager

from dgl_runner import selection
from dgl_runner.measure import choice, digests, stats, suite_settings
from dgl_runner.measure.adapter_job import adapter_job
from dgl_runner.measure.benchmark import Benchmark, plain
from dgl_runner.measure.causes import profiles
from dgl_runner.measure.launcher import Launcher
from dgl_runner.measure.plan import Checkout, MeasureError, Plan
from dgl_runner.measure.preparation import files, packages
from dgl_runner.measure.preparation.provenance import Provenance
from dgl_runner.measure.preparation.sides import SIDES, Sites
from dgl_runner.measure.progress import Progress, Show, in_lines
from dgl_runner.measure.reach.decision import Reach
from dgl_runner.measure.reach.diff import Diff
from dgl_runner.measure.suite import SuiteRun
from dgl_runner.protocol import ALL_SKIPPED, BenchmarkSuite, BenchmarkWork, Result
from dgl_runner.result_lines import MAX_SAMPLES
from dgl_runner.suite_kinds import SUITE_KINDS
from dgl_runner.system import Guard
from dgl_runner.text import count, duration

Say = Callable[[str], None]

MAX_SUITE_NAME_CHARS = 200


def compare(plan: Plan, say: Say, show: Show | None = None) -> Result:
    """Measure the head against the base. Whatever the suites do, the answer is a `Result`."""
    began = time.monotonic()
    try:
        with _surveyed(plan, say) as (runs, diff):
            rows = [row for run in runs for row in (*run.unreadable, *run.benchmarks)]
            for row in rows if plan.work.profile else ():
                row.about_cause = profiles.UNFINISHED
            most_samples = MAX_SAMPLES // max(1, len(rows) + len(plan.work.settled))
            _measure(plan.work, runs, Progress(runs, show or in_lines(say), plan.journal, most_samples), say)
            heads = {run.suite.name: run.sites["head"] for run in runs if plan.work.lists_packages}
            installed = packages.installed(heads)
            digests.check_digests(runs, say)
            if plan.work.profile and diff:
                profiles.profile_slowdowns(runs, diff, say)
    except (MeasureError, selection.SelectionError) as error:
        return Result(outcome="error", message=plain(str(error)))
    if plan.work.share == 1 and not plan.work.settled and all(row.verdict == "skipped" for row in rows):
        for row in rows:
            row.settle("not_compared", f"{ALL_SKIPPED} {row.message}")
    for row in rows if plan.work.broken_fails else ():
        row.verdict = "failed" if row.verdict == "broken" else row.verdict
    tally = ", ".join(f"{n:,} {verdict}" for verdict, n in Counter(row.verdict for row in rows).most_common())
    say(f"Compared in {duration(time.monotonic() - began)}: {tally or 'nothing was left for this job'}.")
    failed = [row for row in rows if row.verdict == "failed"]
    return Result(
        outcome="failed" if failed else "succeeded",
        message=_describe_failures(failed),
        benchmarks=[row.result(most_samples) for row in rows],
        packages=installed,
    )


def list_benchmarks(plan: Plan, say: Say) -> tuple[list[str], list[str]]:
    """The full names of the head's benchmarks that the selection takes, and why any may be missing.

    Raises `MeasureError`.
    """
    with _surveyed(plan, say) as (runs, _):
        unread = [row for run in runs for row in run.unreadable if row.verdict != "skipped"]
        problems = [plain(f"`{row.full_name}` cannot be listed: {row.message}") for row in unread]
        for run in runs:
            run.leave_out_unreached(lambda: None)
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
    if unfit := [each for each in suite.measure if each not in suite.traits.measures]:
        raise MeasureError(
            f"Suite `{suite.name}` is of kind `{suite.kind}`, which cannot measure `{unfit[0]}`."
        )
    if len(suite.name) > MAX_SUITE_NAME_CHARS:
        raise MeasureError(f"A suite's name may have at most {MAX_SUITE_NAME_CHARS} characters.")
    if suite.shards < 1:
        raise MeasureError(f"The `shards` of suite `{suite.name}` must be at least 1.")
    if not all(0 <= each < math.inf for each in (suite.threshold, *dict(suite.thresholds).values())):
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
    # The same path in every comparison, since a cached build folder remembers where Python was.
    names = (plan.scratch.resolve() / f"measure-{number}" for number in itertools.count(1))
    (scratch := next(name for name in names if not name.exists())).mkdir()
    update: dict[str, object] = {"scratch": scratch}
    for side, checkout in zip(SIDES, (plan.base, plan.head), strict=True):
        if not checkout.path.is_dir():
            raise MeasureError(f"The {side}'s checkout, `{checkout.path}`, does not exist.")
        update[side] = Checkout(path=checkout.path.resolve(), commit=checkout.commit)
    return plan.model_copy(update=update)


@contextmanager
def _surveyed(plan: Plan, say: Say) -> Iterator[tuple[list[SuiteRun], Diff | None]]:
    """The suites, set up and with their selected benchmarks. No process outlives this."""
    deadline = time.monotonic() + (plan.seconds or math.inf)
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
        diff = Diff(base, head) if plan.work.affected or plan.work.profile else None
    except OSError as error:
        raise MeasureError(f"The head's benchmark files cannot be given to the base: {error}") from error
    with ExitStack() as cleanup:
        guard = cleanup.enter_context(closing(Guard()))
        # All are set up first: a later set-up could undo what a check has proved.
        sites = Sites(plan, overlay, guard, cleanup, say).set_up(suites)
        runs: list[SuiteRun] = []
        # The first suite comes last, since the pair that lists it stays to measure it.
        for suite, layout, own_sites in reversed(list(zip(suites, layouts, sites, strict=True))):
            for run in runs[:1]:
                run.launcher.rest()
            say(f"Collecting the benchmarks of {suite.name}.")
            provenance = Provenance(suite, layout, own_sites, plan.is_one_code)
            job = adapter_job(suite, layout["head"], provenance.packages, plan.scratch)
            launcher = Launcher(suite, own_sites, overlay, job, plan.scratch, guard, say)
            cleanup.callback(launcher.close)
            reach = Reach(diff, suite, layout["head"], own_sites) if diff and plan.work.affected else None
            runs.insert(0, run := SuiteRun(suite, own_sites, overlay, launcher, deadline, reach))
            own_paths = [*layout["head"].shared, *([layout["head"].path] if suite.path else [])]
            modules = choice.modules_to_list(plan.work, suite, [base / suite.path, head / suite.path])
            files_differ = any(map(overlay.changed, own_paths))
            run.survey(provenance, files_differ, None if files_differ else modules)
            is_whole = (files_differ or modules is None) and not run.unreadable
            suite_settings.apply(suite, run.benchmarks, is_whole, say)
        choice.narrow(plan.work, runs)
        yield runs, diff


def _measure(work: BenchmarkWork, runs: Sequence[SuiteRun], progress: Progress, say: Say) -> None:
    for run in runs:
        run.plan()
    for run in runs if work.affected else ():
        if total := len(run.open):
            say(f"Finding what the change can reach in {run.suite.name}.")
            run.leave_out_unreached(progress.report)
            say(f"It can reach {len(run.open):,} of {count(total, 'benchmark')}.")
        run.plan()
        progress.report(run.benchmarks)
    alpha = work.share * stats.error_rate(max(1, len(work.settled) + sum(len(run.open) for run in runs)))
    for run in runs:
        if run.open:
            say(f"Measuring {count(len(run.open), 'benchmark')} of {run.suite.name}.")
        run.measure(alpha, progress.report)
