"""Which slowdowns of a build an admin has accepted, and what that does to its gate."""

from sqlalchemy import select
from sqlalchemy.orm import Session

from dgl_bot.analysis import headline
from dgl_bot.analysis.sizes import has_surely_grown
from dgl_bot.store.models import Acceptance, BenchmarkRecord, Build


def slowdowns(session: Session, build: Build) -> list[BenchmarkRecord]:
    own = BenchmarkRecord.job_id.in_([job.id for job in build.comparisons])
    return list(session.scalars(select(BenchmarkRecord).where(own).filter_by(verdict="slower")))


def of_pull(session: Session, pull_id: int | None, like: Build) -> dict[str, Acceptance]:
    """The last one of each benchmark, of those that hold for a build's instance and branch."""
    query = (
        select(Acceptance).filter_by(pull_id=pull_id).join(Build, Acceptance.build).order_by(Acceptance.id)
    )
    alike = query.where(Build.instance == like.instance, Build.base_ref == like.base_ref)
    return {each.benchmark.name: each for each in session.scalars(alike)} if pull_id else {}


def covers(given: Acceptance, row: BenchmarkRecord) -> bool:
    suites = (suite for job in given.build.comparisons for suite in job.work["suites"])
    threshold = next(suite["threshold"] for suite in suites if suite["name"] == given.benchmark.suite)
    return row.unit == given.benchmark.unit and not has_surely_grown(given.benchmark, row, threshold)


def judged(session: Session, build: Build) -> list[tuple[BenchmarkRecord, Acceptance, bool]]:
    """Its slowdowns that were once accepted, and whether that still holds."""
    given = of_pull(session, build.pull_id, build) if build.kind == "regression" else {}
    rows = [row for row in slowdowns(session, build) if row.name in given] if given else []
    return [(row, given[row.name], covers(given[row.name], row)) for row in rows]


def gated(session: Session, build: Build) -> list[str]:
    """The suites with `fail_on_regression`, less those that only accepted slowdowns would fail."""
    if not (accepted := [row.id for row, _, holds in judged(session, build) if holds]):
        return build.must_not_regress
    others = select(BenchmarkRecord.suite).where(
        BenchmarkRecord.job_id.in_([job.id for job in build.comparisons]),
        BenchmarkRecord.verdict.in_(headline.STOP_A_GATE),
        BenchmarkRecord.id.not_in(accepted),
    )
    return list(set(build.must_not_regress).intersection(session.scalars(others)))


def is_let_through(session: Session, build: Build) -> bool:
    """It failed its gate, and all of that has since been accepted."""
    return (build.status, build.reason) == ("failed", "slower") and not gated(session, build)
