"""How a build ends, once all of its jobs have."""

from typing import NamedTuple

from sqlalchemy import select
from sqlalchemy.orm import Session

from dgl_bot.analysis import headline
from dgl_bot.store.models import BenchmarkRecord, Build, BuildStatus, Reason


class Outcome(NamedTuple):
    status: BuildStatus
    reason: Reason | None = None
    message: str = ""


def of_stages(session: Session, build: Build) -> Outcome:
    """Also notes on the build what its status line needs."""
    jobs = [job for job in build.jobs if job.side == "head"]
    rows = []
    if build.traits.compares:
        verdicts = select(BenchmarkRecord.suite, BenchmarkRecord.verdict).filter_by(job_id=build.jobs[0].id)
        rows = [(suite, verdict) for suite, verdict in session.execute(verdicts)]
    build.slower_count = sum(verdict == "slower" for _, verdict in rows)
    if failed := next((job for job in jobs if job.status == "failed"), None):
        build.failed_stage = failed.name
        return Outcome("failed")
    if broken := next((job for job in jobs if job.status == "error"), None):
        return Outcome("error", broken.reason or "stage_error", broken.message)
    return Outcome(*headline.choose(rows, build.must_not_regress))
