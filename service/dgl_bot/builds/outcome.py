"""How a build ends, once all of its jobs have."""

from typing import NamedTuple

from sqlalchemy import select
from sqlalchemy.orm import Session

from dgl_bot.store.models import BenchmarkRecord, Build, BuildStatus, Job, Reason


class Outcome(NamedTuple):
    status: BuildStatus
    reason: Reason | None = None
    message: str = ""


def of_stages(session: Session, build: Build) -> Outcome:
    """Also notes on the build what its status line needs."""
    jobs = [job for job in build.jobs if job.side == "head"]
    slower = select(BenchmarkRecord.suite).filter_by(verdict="slower").join(Job).filter_by(build_id=build.id)
    suites = session.scalars(slower).all()
    build.slower_count = len(suites)
    if failed := next((job for job in jobs if job.status == "failed"), None):
        build.failed_stage = failed.name
        return Outcome("failed")
    if broken := next((job for job in jobs if job.status == "error"), None):
        return Outcome("error", broken.reason or "stage_error", broken.message)
    if suites:
        return Outcome("failed" if set(suites) & set(build.must_not_regress) else "succeeded", "slower")
    return Outcome("succeeded")
