"""A `bisect` build: a comparison of the two ends, a step for each commit tried, and a confirmation."""

from sqlalchemy import select
from sqlalchemy.orm import Session

from dgl_bot.analysis.bisection_search import Commit, Search, judge
from dgl_bot.analysis.series import machine_of
from dgl_bot.builds.outcome import Outcome, of_stages
from dgl_bot.reports import bisection as wording
from dgl_bot.reports.benchmarks import worst_first
from dgl_bot.store.models import BenchmarkRecord, Bisection, Build, Job
from dgl_runner.protocol import BenchmarkWork

MAX_STEPS = 30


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


def _compared_nothing(session: Session, build: Build) -> bool:
    """Whether every benchmark ran on the head alone, or on neither side."""
    compared = (
        select(BenchmarkRecord.id).filter_by(job_id=build.jobs[0].id).where(BenchmarkRecord.base.is_not(None))
    )
    return build.jobs[0].status == "succeeded" and not session.scalar(compared.limit(1))


def outcome(session: Session, build: Build) -> Outcome:
    search = search_of(session, build)
    if _compared_nothing(session, build):
        return Outcome("error", "stage_error", wording.NOTHING_COMPARED)
    if not search or not search.suspects:
        return of_stages(session, build)
    if _is_stranded(last := build.jobs[-1]):
        return Outcome("error", last.reason, last.message)
    return Outcome("succeeded", "slower", wording.finding(search))


def findings(session: Session, build: Build) -> list[str]:
    search = search_of(session, build)
    if not search or not search.suspects:
        return []
    return list(wording.in_comment(search, build, followed_results(session, search, build)))


def next_job(session: Session, build: Build) -> Job | None:
    """Takes in the job that has just ended, and gives the next. None once the search is over."""
    if (bisection := search_of(session, build)) is None:
        return None
    first, last = build.jobs[0], build.jobs[-1]
    if last is first:
        slower = session.scalars(select(BenchmarkRecord).filter_by(job_id=first.id, verdict="slower")).all()
        if not slower:
            return None
        bisection.benchmark = worst_first(slower)[0].name
    measured = followed_results(session, bisection, build)
    whole, step = measured[first.id], measured.get(last.id)
    if last.is_confirmation:
        _take_confirmation(bisection, last, step)
        return None
    if last is not first and not _is_stranded(last):
        machines = [machine_of(job.attempts[-1].hardware) for job in (first, last)]
        mark = judge(whole, step, same_machine=machines[0] == machines[1])
        bisection.marks = {**bisection.marks, str(last.base_commit): mark}
    search = Search(bisection.commits, bisection.marks)
    suspects = search.suspects
    bisection.suspects = [commit["sha"] for commit in suspects]
    if _is_stranded(last):
        return None
    if len(build.jobs) <= MAX_STEPS and (commit := search.next()):
        name = wording.step(len(build.jobs), commit["sha"])
        return _comparison(first, whole, name, commit["sha"], bisection.commits[-1], profile=False)
    if len(bisection.commits) == 1:
        bisection.confirmed = True
    elif len(suspects) == 1 and suspects[0]["parents"]:
        (guilty,) = suspects
        return _comparison(first, whole, wording.CONFIRMATION, guilty["parents"][0], guilty, profile=True)
    return None


def _take_confirmation(bisection: Bisection, job: Job, found: BenchmarkRecord | None) -> None:
    bisection.confirmed = found is not None and found.verdict == "slower"
    if found and found.verdict in ("unchanged", "faster"):
        # The two marks that singled it out cannot both be right.
        doubted = (job.commit, job.base_commit)
        bisection.marks = {sha: "unsure" if sha in doubted else mark for sha, mark in bisection.marks.items()}
        suspects = [commit["sha"] for commit in Search(bisection.commits, bisection.marks).suspects]
        bisection.suspects = suspects if suspects[1:] else [commit["sha"] for commit in bisection.commits]


def _comparison(
    first: Job, followed: BenchmarkRecord, name: str, base: str, head: Commit, profile: bool
) -> Job:
    suites = [
        suite for suite in BenchmarkWork.model_validate(first.work).suites if suite.name == followed.suite
    ]
    work = BenchmarkWork(suites=suites, selection=["all"], only=[followed.name], profile=profile)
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
