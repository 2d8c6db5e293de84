"""How a build ends, once all of its jobs have."""

from typing import NamedTuple

from sqlalchemy.orm import Session

from dgl_bot.analysis import headline
from dgl_bot.builds import acceptances, verdicts
from dgl_bot.reports import causes
from dgl_bot.reports.statuses import is_gating
from dgl_bot.store.models import Build, BuildStatus, Reason


class Outcome(NamedTuple):
    status: BuildStatus
    reason: Reason | None = None
    message: str = ""


def of_stages(session: Session, build: Build) -> Outcome:
    """Also notes on the build what its status line needs."""
    jobs = [job for job in build.jobs if job.side == "head" and not job.allow_failure]
    rows = verdicts.of_build(session, build) if build.comparisons else []
    build.slower_count = sum(verdict == "slower" for _, verdict in rows)
    if failed := next((job for job in jobs if job.status == "failed"), None):
        build.failed_stage = failed.name
        return Outcome("failed")
    if broken := next((job for job in jobs if job.status == "error"), None):
        return Outcome("error", broken.reason or "stage_error", broken.message)
    if not is_gating(build) and not build.traits.compares and all(j.status == "skipped" for j in build.jobs):
        return Outcome("error", "stage_error", causes.ALL_SKIPPED)
    if any(verdict == "failed" for _, verdict in rows):  # of a comparison that was cut short
        build.failed_stage = build.comparisons[0].name
    return Outcome(*headline.choose(rows, acceptances.gated(session, build)))
