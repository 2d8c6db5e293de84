"""A `bisect` build: a comparison of the two ends, a step for each commit tried, and the confirmations."""

from collections.abc import Mapping

from sqlalchemy import select
from sqlalchemy.orm import Session

from dgl_bot.analysis.bisection_search import Commit, Part, Reading, Search, shas
from dgl_bot.analysis.series import machine_of
from dgl_bot.analysis.sizes import Scale
from dgl_bot.builds.outcome import Outcome, of_stages
from dgl_bot.reports import bisection as wording
from dgl_bot.reports.benchmarks import worst_first
from dgl_bot.store.models import BenchmarkRecord, Bisection, Build, Cause, Job
from dgl_runner.protocol import COMPARED, BenchmarkWork

MAX_STEPS = 40
MAX_CONFIRMATIONS = 5


def search_of(session: Session, build: Build) -> Bisection | None:
    return session.scalar(select(Bisection).filter_by(build_id=build.id))


def followed_results(session: Session, bisection: Bisection, build: Build) -> dict[int, BenchmarkRecord]:
    """What each job measured of the benchmark that is followed, by the job's id."""
    query = select(BenchmarkRecord).filter_by(name=bisection.benchmark)
    rows = session.scalars(query.where(BenchmarkRecord.job_id.in_(job.id for job in build.jobs)))
    return {row.job_id: row for row in rows}


def _is_stranded(job: Job) -> bool:
    """A runner's own `error` is about the commit. One with a reason is about the machines."""
    return job.status == "error" and job.reason is not None


def outcome(session: Session, build: Build) -> Outcome:
    search = search_of(session, build)
    if not search or not search.causes:
        plain, counts = of_stages(session, build), build.verdict_counts
        is_open = counts.keys() & {"inconclusive", "not_compared"} or not counts.keys() & set(COMPARED)
        if is_open and build.jobs[0].status == "succeeded":
            return Outcome("error", "not_compared", wording.ends_unclear(counts))
        return plain
    if _is_stranded(last := build.jobs[-1]):
        return Outcome("error", last.reason, last.message)
    if search.marks and not {"good", "bad"} & set(search.marks.values()):
        return Outcome("error", "not_compared", wording.STEPS_UNCLEAR)
    return Outcome("succeeded", "slower", wording.finding(search))


def findings(session: Session, build: Build, tree: wording.Tree) -> list[str]:
    search = search_of(session, build)
    if not search or not search.causes:
        return []
    return list(wording.in_comment(search, build, followed_results(session, search, build), tree))


def next_job(session: Session, build: Build) -> Job | None:
    """Takes in the job that has just ended, and gives the next. None once the search is over."""
    if (bisection := search_of(session, build)) is None:
        return None
    first, *later = build.jobs
    if not later:
        slower = session.scalars(select(BenchmarkRecord).filter_by(job_id=first.id, verdict="slower")).all()
        if not slower:
            return None
        bisection.benchmark = worst_first(slower)[0].name
    results = followed_results(session, bisection, build)
    followed, wanted = results[first.id], _take_stock(bisection, build, results)
    if _is_stranded(build.jobs[-1]):
        return None
    checked = [job.commit for job in later if job.is_confirmation]
    if wanted and (steps := len(later) - len(checked)) < MAX_STEPS:
        name = wording.step(steps + 1, wanted["sha"])
        return _comparison(first, name, wanted["sha"], bisection.commits[-1], [followed.name], profile=False)
    unchecked = (each["commits"][0] for each in bisection.causes if not each["commits"][1:])
    for sha in unchecked if bisection.commits[1:] and len(checked) < MAX_CONFIRMATIONS else ():
        commit = next(each for each in bisection.commits if each["sha"] == sha)
        if sha not in checked and commit["parents"]:
            # A search that nobody asked for is to say which of its benchmarks each commit has slowed.
            names, name = first.work["only"] or [followed.name], wording.confirmation(len(checked) + 1)
            return _comparison(first, name, commit["parents"][0], commit, names, profile=True)
    return None


def _take_stock(bisection: Bisection, build: Build, results: Mapping[int, BenchmarkRecord]) -> Commit | None:
    """Notes what the jobs so far show. Gives the commit that is to be measured next."""
    first, *later = (job for job in build.jobs if not _is_stranded(job) or job is build.jobs[0])
    usable = {job_id: row for job_id, row in results.items() if row.verdict in COMPARED}
    scale = Scale(usable[first.id], usable.values())
    whole, head = scale.read(usable[first.id]), bisection.commits[-1]["sha"]
    readings = {
        str(job.base_commit): _reading(scale, whole, first, job, usable.get(job.id))
        for job in later
        if not job.is_confirmation
    }
    checks = (
        {job.commit: job for job in later if job.is_confirmation} if bisection.commits[1:] else {head: first}
    )
    cleared = {
        sha: row
        for sha, job in checks.items()
        if (row := usable.get(job.id)) and row.verdict in ("unchanged", "faster")
    }
    doubted = set()
    for sha, row in cleared.items():
        pair = [str(checks[sha].base_commit), sha]
        before, after = ((readings | {head: Reading(0)}).get(each) or whole for each in pair)
        # The two readings that singled it out cannot both be right.
        if before.size - after.size - before.error - after.error > sum(scale.read(row)):
            doubted |= readings.keys() & pair
    (suite,) = (each for each in first.work["suites"] if each["name"] == usable[first.id].suite)
    threshold = min([suite["threshold"], *(share for _, share in suite.get("thresholds", ()))])
    trusted = readings | dict.fromkeys(doubted)
    survey = Search(bisection.commits, whole, trusted, scale.least(threshold)).survey()
    parts = [part for part in survey.parts if part.commits[1:] or part.commits[0]["sha"] not in cleared]
    bisection.marks = survey.marks | dict.fromkeys(doubted, "unsure")
    bisection.causes = [
        _cause(part, None if part.commits[1:] else checks.get(part.commits[0]["sha"]), usable)
        for part in sorted(parts, key=lambda part: -part.share) or [Part(bisection.commits, 1)]
    ]
    return survey.wanted


def _reading(
    scale: Scale, whole: Reading, first: Job, step: Job, row: BenchmarkRecord | None
) -> Reading | None:
    if row is None:
        return None
    if machine_of(first.attempts[-1].hardware) == machine_of(step.attempts[-1].hardware):
        return scale.read(row)
    # On other hardware the same slowdown has another size.
    return {"slower": whole, "inconclusive": Reading(whole.size / 2, whole.size)}.get(row.verdict, Reading(0))


def _cause(part: Part, check: Job | None, results: Mapping[int, BenchmarkRecord]) -> Cause:
    row = results.get(check.id) if check else None
    return Cause(
        commits=shas(part.commits),
        share=part.share,
        job_id=check.id if check else None,
        confirmed=row is not None and row.verdict == "slower",
    )


def _comparison(first: Job, name: str, base: str, head: Commit, only: list[str], profile: bool) -> Job:
    owners = {each.partition(".")[0] for each in only}
    suites = [suite for suite in BenchmarkWork.model_validate(first.work).suites if suite.name in owners]
    work = BenchmarkWork(suites=suites, selection=["all"], only=only, profile=profile)
    return Job(
        name=name,
        labels=first.labels,
        instance=first.instance,
        timeout=first.timeout,
        work=work.model_dump(),
        status="waiting",
        base_commit=base,
        commit=head["sha"],
        tree=head["tree"],
    )
