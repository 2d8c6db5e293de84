"""What an `accept` command does."""

from collections import defaultdict
from collections.abc import Sequence

from sqlalchemy import select

from dgl_bot.bot import Change
from dgl_bot.builds import acceptances, announcements, commit_statuses
from dgl_bot.handlers.start_build import Request
from dgl_bot.reports import acceptances as wording
from dgl_bot.store.models import Acceptance, BenchmarkRecord, Build, Pull
from dgl_runner import selection

_ROUNDING = 1
"""Forges give whole seconds."""


def accept(change: Change, pull: Pull, request: Request, items: Sequence[str]) -> None:
    builds = _last_runs(change, pull, request)
    slower = {
        (build.instance, build.base_ref, row.name): (build, row)
        for build in builds
        for row in acceptances.slowdowns(change.session, build)
    }
    names = defaultdict(list)
    for _, row in slower.values():
        names[row.suite].append(row.name)
    matches = {item: _matching(item, names) for item in items}
    if idle := [item for item, found in matches.items() if not found]:
        rows = [row for _, row in slower.values()]
        announcements.say(change, pull, wording.nothing_accepted(idle[0], builds, rows))
        return
    wanted = set().union(*matches.values())
    chosen: list[tuple[Build, BenchmarkRecord]] = [each for each in slower.values() if each[1].name in wanted]
    change.session.add_all(
        Acceptance(pull_id=pull.id, build=build, benchmark=row, author=request.author, created_at=change.now)
        for build, row in chosen
    )
    change.session.flush()
    # A run that has ended since the comment was written may be covered too.
    since = select(Build).filter_by(pull_id=pull.id, kind="regression").where(Build.id >= builds[0].id)
    latest = {(each.sha, each.instance): each for each in change.session.scalars(since.order_by(Build.id))}
    for _, build in sorted(latest.items()):
        commit_statuses.of_build(change, build, with_stages=False)
    failing = [
        build
        for build in builds
        if build.status == "failed" and not acceptances.is_let_through(change.session, build)
    ]
    announcements.say(change, pull, wording.accepted(request.author, chosen, failing))


def _matching(item: str, names: dict[str, list[str]]) -> set[str]:
    if selection.takes_everything([item]):
        return {name for each in names.values() for name in each}
    return selection.matching(item, names)


def _last_runs(change: Change, pull: Pull, request: Request) -> list[Build]:
    """Those of the last commit that had a result when the comment was written: the last of each command."""
    lag = change.now - request.now.seen_at if request.now.seen_at else 0
    written_at = (request.written_at or change.now) + lag + _ROUNDING
    ended = select(Build).filter_by(pull_id=pull.id, kind="regression").order_by(Build.id)
    ended = ended.where(Build.status.in_(("succeeded", "failed")), Build.finished_at <= written_at)
    runs = [build for build in change.session.scalars(ended) if build.verdict_counts]
    latest = {build.command: build for build in runs if build.sha == runs[-1].sha}
    return sorted(latest.values(), key=lambda build: build.id)
