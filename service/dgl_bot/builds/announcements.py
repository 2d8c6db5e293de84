"""Which comments and commit statuses a change of a build calls for."""

from sqlalchemy import select

from dgl_bot.analysis.failures import explain_failures
from dgl_bot.bot import Change
from dgl_bot.builds.courses import course_of
from dgl_bot.messages import outbox
from dgl_bot.reports import replies, results, statuses
from dgl_bot.store import locks
from dgl_bot.store.models import UNFINISHED, BenchmarkRecord, Build, Job, Pull

_HISTORY = 20
_STOPPED = ("cancelled", "overrun")


def say(change: Change, pull: Pull, body: str) -> None:
    outbox.comment(change, pull.repo, pull.number, body)


def build_started(change: Change, build: Build) -> None:
    _all_statuses(change, build)
    if build.pull and build.traits.compares:
        say(change, build.pull, results.regression_started(build, change.bot.links))


def job_status(change: Change, job: Job) -> None:
    if not job.build.traits.compares:
        outbox.status(change, job.build.repo, statuses.of_job(job, change.bot.links))


def no_runner(change: Change, build: Build, jobs: list[Job]) -> None:
    for job in jobs:
        job_status(change, job)
    if build.pull:
        say(change, build.pull, replies.no_runner(build, jobs, change.bot.settings.runner_wait))


def build_finished(change: Change, build: Build) -> None:
    session = change.session
    failures = explain_failures(session, build)
    _build_status(change, build)
    if not build.traits.compares and build.status in _STOPPED:
        _restore_others_statuses(change, build)
    if not build.pull:
        return
    compared = select(BenchmarkRecord).where(BenchmarkRecord.job_id.in_(job.id for job in build.comparisons))
    benchmarks = session.scalars(compared).all()
    marker = _sticky_marker(change, build)
    earlier = select(Build).filter_by(pull_id=build.pull_id, command=build.command).where(Build.id < build.id)
    history = session.scalars(earlier.order_by(Build.id.desc()).limit(_HISTORY)).all() if marker else []
    body = results.result(
        build,
        failures,
        benchmarks,
        course_of(build).findings(session, build),
        history,
        change.bot.links,
        change.bot.settings.name,
    )
    outbox.comment(change, build.repo, build.pull.number, body, marker)


def _build_status(change: Change, build: Build) -> None:
    if not build.traits.context:
        return
    change.lock(locks.commit(build.repo, build.sha))
    if build.traits.compares:
        # Different runs on one instance share a status, and a later pass must not hide a failure.
        alike = select(Build).filter_by(
            repo=build.repo, sha=build.sha, kind=build.kind, instance=build.instance
        )
        latest = {other.command: other for other in change.session.scalars(alike.order_by(Build.id))}.values()
        failed = [other for other in latest if other.status == "failed" or other.reason == "not_compared"]
        unfinished = [other for other in latest if other.status in UNFINISHED]
        whole = [other for other in latest if build.is_partial and not other.is_partial]
        build = [*failed, *unfinished, *sorted(whole, key=lambda other: -other.id), build][0]
    outbox.status(change, build.repo, statuses.of_build(build, change.bot.links))


def _restore_others_statuses(change: Change, stopped: Build) -> None:
    """Statuses belong to a commit, which another pull request or the default branch may share."""
    others = select(Build).filter_by(repo=stopped.repo, sha=stopped.sha, kind=stopped.kind)
    others = others.where(Build.pull_id.is_distinct_from(stopped.pull_id), Build.status.not_in(_STOPPED))
    if other := change.session.scalar(others.order_by(Build.id.desc()).limit(1)):
        _all_statuses(change, other)


def _all_statuses(change: Change, build: Build) -> None:
    _build_status(change, build)
    for job in build.jobs:
        job_status(change, job)


def _sticky_marker(change: Change, build: Build) -> str | None:
    """CI has one sticky comment, and each distinct `run` its own, so that a push wipes no benchmark table."""
    settings = change.bot.settings.repositories.get(build.repo)
    if not settings or settings.comment_style != "sticky":
        return None
    return change.bot.links.marker(f"{build.pull_id} {build.command}")
