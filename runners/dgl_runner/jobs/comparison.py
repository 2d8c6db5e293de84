"""Runs a comparison: two checkouts, and `dgl_runner.measure` as a process of the job."""

import math
from contextlib import closing
from itertools import islice
from pathlib import Path

from pydantic import ValidationError

from dgl_runner import protocol, system
from dgl_runner.jobs import submodules
from dgl_runner.jobs.cache import JobCache, cache_variables
from dgl_runner.jobs.checkout import check_out
from dgl_runner.jobs.confinement import confine
from dgl_runner.jobs.interim import InterimSender
from dgl_runner.jobs.job import Job, JobEnded
from dgl_runner.measure.plan import Checkout, Plan
from dgl_runner.protocol import MAX_PACKAGES, BenchmarkSuite, BenchmarkWork, Result
from dgl_runner.result_lines import read_result
from dgl_runner.workspace import paths
from dgl_runner.workspace.removal import remove

_SHARE_TO_WIND_UP, _MOST_TO_WIND_UP = 0.15, 120.0
"""Of a job's time, and in seconds: what is left for the last turn, the cache and the result."""


def run_benchmarks(job: Job, work: BenchmarkWork) -> Result:
    base_commit = job.assignment.source.base_commit
    if base_commit is None:
        raise JobEnded("error", "The service asked for a comparison without naming a base commit.")
    results, parts = [], split_by_isolation(work)
    for index, part in enumerate(parts):
        named = {item.partition(".")[0] for later in parts[index + 1 :] for item in later.selection}
        try:
            results.append(_compare(job, part, base_commit, sorted(named)))
        except JobEnded as ended:
            if ended.result.outcome != "error":
                raise
            results.append(ended.result)
        job.end_processes()
    worst = min(results, key=lambda result: (result.outcome != "error", result.outcome == "succeeded"))
    worst.benchmarks = [row for result in results for row in result.benchmarks]
    packages = (each for result in results for each in result.packages.items())
    worst.packages = dict(islice(packages, MAX_PACKAGES))
    return worst


def split_by_isolation(work: BenchmarkWork) -> list[BenchmarkWork]:
    """One driver runs in one container or sandbox, so suites that differ in that are measured apart."""
    groups: dict[object, list[BenchmarkSuite]] = {}
    for suite in work.suites:
        groups.setdefault((suite.image, suite.user, suite.shm_size, suite.network), []).append(suite)
    if len(groups) <= 1:
        return [work]
    names = [suite.name for suite in work.suites]
    owners = {
        item: item.partition(".")[0] for item in (names if work.selection == ["all"] else work.selection)
    }
    if not work.shard and (stray := [item for item, owner in owners.items() if owner not in names]):
        raise JobEnded(
            "error",
            f"The suites differ in their `image` or `network`, so `{stray[0]}` must start with the name "
            f"of one, as in `{names[0]}.*{stray[0]}`.",
        )
    parts = []
    for suites in groups.values():
        own = {suite.name for suite in suites}
        selection = [item for item, owner in owners.items() if owner in own]
        only = work.only and [name for name in work.only if name.partition(".")[0] in own]
        if selection and (only or not work.only):
            parts.append(work.model_copy(update={"suites": suites, "selection": selection, "only": only}))
    return [part.model_copy(update={"share": work.share / len(parts)}) for part in parts] or [work]


def _compare(job: Job, work: BenchmarkWork, base_commit: str, later_suites: list[str]) -> Result:
    # Names of equal length: the length of a path shifts a process's memory, and with it its speed.
    base = Checkout(path=job.folder / "base", commit=base_commit)
    head = Checkout(path=job.folder / "head", commit=job.assignment.source.commit)
    check_out(job, {side.path: side.commit for side in (base, head)})
    submodules.fetch(job, work.suites, [base.path, head.path])
    environment = work.suites[0] if work.suites else protocol.Environment()
    cache = JobCache(job, environment.image)
    cache.restore()
    inside = confine(job, environment, [base.path, head.path], measures=True)
    plan = Plan(
        work=work,
        base=base,
        head=head,
        python=inside.python or "python3",
        scratch=job.scratch,
        variables=cache_variables(job) | job.assignment.variables,
        inherited=inside.variables,
        drivers_python=inside.runners_python,
        seconds=_seconds_to_measure(job),
        journal=job.scratch / f"journal-{work.suites[0].name if work.suites else ''}.jsonl",
        kept=job.cache / "kept" if job.assignment.cache else None,
    )
    plan_file, result_file = job.scripts / "plan.json", job.scratch / "result.json"
    plan_file.write_text(plan.model_dump_json(), encoding="utf-8")
    argv = [inside.runners_python, "-P", "-m", "dgl_runner.measure", str(plan_file), str(result_file)]
    assert plan.journal
    if later_suites:  # A time-out must show them as not compared.
        waiting = protocol.Interim(pending=[(name, name) for name in later_suites])
        remove(plan.journal)
        plan.journal.write_text(waiting.model_dump_json() + "\n", encoding="utf-8")
    try:
        with closing(InterimSender(job, plan.journal)):
            code = job.run(argv, job.scratch, inside.variables)
    except OSError as error:
        raise JobEnded("error", f"The comparison could not be run: {error}") from error
    job.end_processes()
    result = _read_result(result_file, job.scratch, code)
    if result.outcome == "succeeded":
        cache.save()
    return result


def _seconds_to_measure(job: Job) -> float:
    allowed = min(job.assignment.timeout, job.assignment.build_seconds or math.inf)
    return max(0.001, allowed - min(_MOST_TO_WIND_UP, _SHARE_TO_WIND_UP * allowed) - job.age)


def _read_result(file: Path, scratch: Path, code: int) -> Result:
    """The benchmarks could have put anything in its place."""
    ending = f"The comparison {system.describe_exit(code)} and left"
    if not file.is_file() or not paths.is_inside(file, scratch):
        raise JobEnded("error", f"{ending} no result.")
    try:
        with file.open("rb") as stream:
            return read_result(stream)
    except (OSError, ValidationError) as error:
        raise JobEnded("error", f"{ending} a result that cannot be read.") from error
    except ValueError as error:
        raise JobEnded("error", f"{ending} a result that cannot be read. {error}") from error
