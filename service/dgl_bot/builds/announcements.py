"""Which comments and commit statuses a change of a build calls for."""

from functools import partial

from sqlalchemy import select

from dgl_bot.analysis.failures import explain_failures
from dgl_bot.bot import Change
from dgl_bot.builds import acceptances, commit_statuses
from dgl_bot.builds.courses import course_of
from dgl_bot.forges.table import files_address
from dgl_bot.messages import inbox, outbox
from dgl_bot.reports import acceptances as accepted
from dgl_bot.reports import replies, results
from dgl_bot.reports.bisection import Tree
from dgl_bot.store.models import BenchmarkRecord, Build, HistoryRun, Job, Pull

_HISTORY = 20


def say(change: Change, pull: Pull, body: str, marker: str | None = None) -> None:
    outbox.comment(change, pull.repo, pull.number, body, marker)


def build_started(change: Change, build: Build) -> None:
    commit_statuses.of_build(change, build, with_stages=True)
    if build.pull and build.traits.compares and not build.is_automatic:
        say(change, build.pull, results.regression_started(build, change.bot.links))


def no_runner(change: Change, build: Build, jobs: list[Job]) -> None:
    for job in jobs:
        commit_statuses.of_job(change, job)
    if build.pull:
        body = replies.no_runner(build, jobs, change.bot.settings.runner_wait)
        say(change, build.pull, body, _sticky_marker(change, build) if build.is_automatic else None)


def build_finished(change: Change, build: Build) -> None:
    session = change.session
    failures = explain_failures(session, build)
    commit_statuses.of_build(change, build, with_stages=False)
    if not build.pull:
        watched = session.scalar(select(HistoryRun.watched).filter_by(build_id=build.id))
        if watched or build.is_automatic:
            inbox.put(change, build.repo, inbox.BranchBuildEnded(build.id))
        return
    is_pointless = build.is_automatic and build.reason in ("superseded", "closed")
    if is_pointless or (build.traits.is_quiet and build.status in ("succeeded", "cancelled")):
        return
    compared = select(BenchmarkRecord).where(BenchmarkRecord.job_id.in_(job.id for job in build.comparisons))
    benchmarks = session.scalars(compared).all()
    marker = _sticky_marker(change, build)
    earlier = select(Build).filter_by(pull_id=build.pull_id, command=build.command).where(Build.id < build.id)
    history = session.scalars(earlier.order_by(Build.id.desc()).limit(_HISTORY)).all() if marker else []
    tree = tree_of(change, build)
    notes = [
        *course_of(build).findings(session, build, tree),
        *accepted.in_result(acceptances.judged(session, build)),
    ]
    body = results.result(
        build,
        failures,
        benchmarks,
        notes,
        history,
        change.bot.links,
        change.bot.settings.name,
        tree(build.sha),
    )
    outbox.comment(change, build.repo, build.pull.number, body, marker)


def tree_of(change: Change, build: Build) -> Tree:
    settings = change.bot.settings.repositories.get(build.repo)
    home = (
        build.pull.url.rsplit("/", 2)[0]
        if build.pull and build.pull.url
        else build.origin.removesuffix(".git")
    )
    return partial(files_address, settings.forge if settings else None, home)


def _sticky_marker(change: Change, build: Build) -> str | None:
    """CI has one sticky comment, and each distinct `run` its own, so that a push wipes no benchmark table."""
    settings = change.bot.settings.repositories.get(build.repo)
    if not settings or (settings.comment_style != "sticky" and not build.is_automatic):
        return None
    return change.bot.links.marker(f"{build.pull_id} {build.command}")
