"""Whether a failing test is new, also fails on the base, or is flaky."""

import hashlib
from dataclasses import dataclass

from sqlalchemy import Select, case, func, or_, select, update
from sqlalchemy.orm import Session, aliased

from dgl_bot.store.models import BASE_SUFFIX, Build, CaseRecord, Job, Mark

FAILING = ("failed", "error")
_FLAKY_MEMORY = 30 * 86400
_SHOWN = 50
_BASE_BUILDS_SEARCHED = 20


@dataclass(frozen=True)
class Failures:
    """The failing tests of one job."""

    first: list[CaseRecord]
    """New ones first."""
    counts: dict[Mark | None, int]
    base: Job | None
    """The run on the base that they were held against."""


def identity(job: Job, classname: str, name: str) -> int:
    """A test that fails on a GPU and passes on a CPU is not flaky, so the stage and its labels count."""
    stage = job.name.removesuffix(BASE_SUFFIX) if job.side == "base" else job.name
    key = "\0".join((job.build.repo, stage, ",".join(job.labels), classname, name))
    return int.from_bytes(hashlib.blake2b(key.encode(), digest_size=8).digest(), signed=True)


def explain_failures(session: Session, build: Build) -> dict[int, Failures]:
    """Marks the failing tests of a build from stored history, and returns them by job."""
    failing = (job for job in build.jobs if job.side == "head" and job.test_counts.keys() & FAILING)
    return {job.id: _explain(session, job) for job in failing}


def _explain(session: Session, job: Job) -> Failures:
    is_failing = (CaseRecord.job_id == job.id) & CaseRecord.outcome.in_(FAILING)
    unmarked = update(CaseRecord).where(is_failing, CaseRecord.mark.is_(None))
    unmarked = unmarked.execution_options(synchronize_session=False)
    base = _base_job(session, job)
    session.execute(unmarked.where(CaseRecord.identity.in_(_flaky(job))).values(mark="flaky"))
    if base:
        session.execute(unmarked.where(CaseRecord.identity.in_(_failing(base))).values(mark="fails_on_base"))
    session.execute(unmarked.values(mark="new"))
    first = (
        select(CaseRecord).where(is_failing).order_by(CaseRecord.mark != "new", CaseRecord.id).limit(_SHOWN)
    )
    counts = session.execute(
        select(CaseRecord.mark, func.count()).where(is_failing).group_by(CaseRecord.mark)
    )
    return Failures(list(session.scalars(first)), dict(counts.all()), base)


def _failing(job: Job) -> Select[int]:
    record = aliased(CaseRecord)
    return select(record.identity).where(record.job_id == job.id, record.outcome.in_(FAILING))


def _flaky(job: Job) -> Select[int]:
    """Tests with both outcomes on one tree. An untrusted build counts only on its own pull request."""
    build, record = job.build, aliased(CaseRecord)
    passed = record.outcome == "passed"
    failed = record.outcome.in_(FAILING) | (passed & (record.mark == "flaky"))
    return (
        select(record.identity)
        .join(Job, Job.id == record.job_id)
        .join(Build, Build.id == Job.build_id)
        .where(record.identity.in_(_failing(job)), Build.created_at > build.created_at - _FLAKY_MEMORY)
        .where(or_(Build.trusted, Build.pull_id == build.pull_id))
        .group_by(record.identity, Job.tree)
        .having(func.count(case((passed, 1))) > 0, func.count(case((failed, 1))) > 0)
    )


def _base_job(session: Session, job: Job) -> Job | None:
    """A `run` has its own. For CI it is the same stage on the base commit, or the latest before it."""
    build = job.build
    if build.kind == "regression":
        candidates = [other for other in build.jobs if other.name == job.name + BASE_SUFFIX]
    else:
        on_branch = select(Job).join(Build).where(Job.name == job.name, Build.pull_id.is_(None))
        on_branch = on_branch.where(Build.repo == build.repo, Build.base_ref == build.base_ref)
        exact = on_branch.where(Build.sha == build.base_sha)
        earlier = on_branch.where(Build.id < build.id).order_by(Build.id.desc()).limit(_BASE_BUILDS_SEARCHED)
        candidates = [*session.scalars(exact), *session.scalars(earlier)]
    return next((candidate for candidate in candidates if candidate.test_counts), None)
