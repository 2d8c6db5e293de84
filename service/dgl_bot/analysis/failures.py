"""Whether a failing test is new, also fails on the base, or is flaky."""

import hashlib
import re
from dataclasses import dataclass

from sqlalchemy import ColumnElement, Select, func, insert, or_, select, update
from sqlalchemy.orm import Session, aliased

from dgl_bot.store.models import BASE_SUFFIX, Build, CaseRecord, Flake, Job, Mark

FAILING = ("failed", "error")
FLAKY_MEMORY = 30 * 86400
_RUNS_COMPARED = 10
_GROUPED = 2000
_MOST_FLAKES = 2000
"""Between two runs. Where more tests than that change their outcome, the cause is not theirs."""
_BASE_BUILDS_SEARCHED = 20
_ADDRESS = re.compile(r"0x[0-9a-fA-F]+")
_GENERIC = re.compile(r"assert|expect|^\S*$|^collection failure|^test failed", re.IGNORECASE)


@dataclass(frozen=True)
class Failures:
    """The failing tests of one job."""

    by_cause: list[list[CaseRecord]]
    """Those in the files that the pull request changes first, and then new ones. It may lack the last."""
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
    if base:
        session.execute(
            unmarked.where(CaseRecord.identity.in_(_with(base.executed, FAILING))).values(
                mark="fails_on_base"
            )
        )
    session.execute(unmarked.where(_flaky(job.build)).values(mark="flaky"))
    if base:  # With nothing to hold them against, none is known to be new.
        session.execute(unmarked.values(mark="new"))
    order = CaseRecord.touched.desc(), func.coalesce(CaseRecord.mark, "new") != "new", CaseRecord.id
    by_cause: dict[object, list[CaseRecord]] = {}
    for case in session.scalars(select(CaseRecord).where(is_failing).order_by(*order).limit(_GROUPED)):
        by_cause.setdefault((case.mark, _cause(case.message) or case.id), []).append(case)
    counts = session.execute(
        select(CaseRecord.mark, func.count()).where(is_failing).group_by(CaseRecord.mark)
    )
    return Failures(list(by_cause.values()), dict(counts.all()), base)


def _cause(message: str) -> str:
    """A message's first line. Unrelated assertions can read alike, so for them its last too: the place."""
    lines = _ADDRESS.sub("", message).strip().split("\n")
    return lines[0] + lines[-1] if _GENERIC.search(lines[0]) else lines[0]


def _with(job: Job, outcomes: tuple[str, ...]) -> Select[int]:
    record = aliased(CaseRecord)
    return select(record.identity).where(record.job_id == job.id, record.outcome.in_(outcomes))


def _flaky(build: Build) -> ColumnElement[bool]:
    flakes = select(Flake.id).where(Flake.identity == CaseRecord.identity)
    flakes = flakes.where(Flake.seen_at > build.created_at - FLAKY_MEMORY)
    return flakes.where(or_(Flake.pull_id.is_(None), Flake.pull_id == build.pull_id)).exists()


def note_flakes(session: Session, job: Job, now: float) -> None:
    """Holds a job's results against the latest runs of the same tree, so that marking scans no history."""
    build = job.build

    def note(trusted: bool, *which: ColumnElement[bool]) -> None:
        shared = {"repo": build.repo, "pull_id": None if trusted else build.pull_id, "seen_at": now}
        cases = session.execute(select(CaseRecord.id, CaseRecord.identity).where(*which).limit(_MOST_FLAKES))
        if rows := [{"case_id": case.id, "identity": case.identity, **shared} for case in cases]:
            session.execute(insert(Flake), rows)

    note(build.trusted, CaseRecord.job_id == job.id, CaseRecord.mark == "flaky")
    stage = job.name.removesuffix(BASE_SUFFIX)
    same_tree = select(Job).join(Build).where(Job.tree == job.tree, Job.id != job.id, Job.reused_id.is_(None))
    same_tree = same_tree.where(
        Job.name.in_((stage, stage + BASE_SUFFIX)), Job.status.in_(("succeeded", "failed"))
    )
    same_tree = same_tree.where(or_(Build.trusted, Build.pull_id == build.pull_id))
    for other in session.scalars(same_tree.order_by(Job.id.desc()).limit(_RUNS_COMPARED)).all():
        for failed, passed in ((job, other), (other, job)):
            if failed.test_counts.keys() & FAILING:
                note(
                    build.trusted and other.build.trusted,
                    CaseRecord.job_id == failed.id,
                    CaseRecord.outcome.in_(FAILING),
                    CaseRecord.identity.in_(_with(passed, ("passed",))),
                )


def _base_job(session: Session, job: Job) -> Job | None:
    """A `run` has its own. For CI it is the same stage on the base commit, or the latest before it."""
    build = job.build
    if build.traits.has_sides:
        candidates = [other for other in build.jobs if other.name == job.name + BASE_SUFFIX]
    else:
        on_branch = select(Job).join(Build).where(Job.name == job.name, Build.pull_id.is_(None))
        on_branch = on_branch.where(
            Build.repo == build.repo, Build.base_ref == build.base_ref, Build.event != "tag"
        )
        exact = on_branch.where(Build.sha == build.base_sha).order_by(Build.id.desc())
        earlier = on_branch.where(Build.id < build.id).order_by(Build.id.desc()).limit(_BASE_BUILDS_SEARCHED)
        candidates = [*session.scalars(exact), *session.scalars(earlier)]
    return next(
        (candidate for candidate in candidates if candidate.test_counts and not candidate.has_lost_tests),
        None,
    )
