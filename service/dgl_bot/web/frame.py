"""What all pages of one build share: its heading, its tabs and its buttons."""

from fastapi import Response
from sqlalchemy import ColumnElement, func, select
from sqlalchemy.orm import Session

from dgl_bot.handlers import requests
from dgl_bot.store.models import BenchmarkRecord, Build
from dgl_bot.web.rendering import View


def is_compared(build: Build) -> ColumnElement[bool]:
    """A bisection's comparison is that of its two ends, and not its steps."""
    return BenchmarkRecord.job_id.in_([job.id for job in build.stages])


def build_page(view: View, session: Session, build: Build, template: str, /, **values: object) -> Response:
    measured = select(func.count()).where(is_compared(build))
    return view.page(
        template,
        build=build,
        sees_repo=build.repo in view.caller.repos,
        test_count=sum(sum(job.test_counts.values()) for job in build.jobs),
        benchmark_count=session.scalar(measured),
        successor_id=successor.id if (successor := build.successor) else None,
        can_retry=view.caller.is_admin(build.repo) and requests.can_retry(session, build),
        **values,
    )
