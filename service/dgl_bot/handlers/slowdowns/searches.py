"""Starts the bisections that nobody asks for."""

import json
from collections.abc import Collection

from sqlalchemy import select
from sqlalchemy.orm import Session

from dgl_bot.analysis.bisection_search import Commit
from dgl_bot.bot import Bot
from dgl_bot.builds import acceptances, lifecycle
from dgl_bot.handlers import permissions
from dgl_bot.handlers.slowdowns import issues, undone
from dgl_bot.planning import bisection
from dgl_bot.planning.sources import Sources
from dgl_bot.reports.benchmarks import worst_first
from dgl_bot.store import locks
from dgl_bot.store.models import Bisection, Build

MAX_SEARCHES = 5
"""For one history run. Each follows the worst of the slowdowns that those before it leave unexplained."""
MAX_BENCHMARKS = 200
_MAX_ASKED = 300
"""The forge is asked about so many commits. The others are stepped over."""


def history_run_of(session: Session, search: Build) -> Build:
    return session.get_one(Build, json.loads(search.command)[1])


def after_run(bot: Bot, sources: Sources, run: Build, watched: Collection[str]) -> None:
    with bot.db.read() as session:
        rows = acceptances.slowdowns(session, session.get_one(Build, run.id))
        points = issues.points_of(session, run)
        names = [
            row.name
            for row in worst_first(rows)
            if row.suite in watched and row.name in points and not undone.is_back(session, points[row.name])
        ]
    if names and run.base_sha != run.sha:
        _start(bot, sources, run.id, 1, names[:MAX_BENCHMARKS])


def go_on(bot: Bot, sources: Sources, search: Build, unexplained: list[str]) -> None:
    _, run_id, number = json.loads(search.command)
    if unexplained and number < MAX_SEARCHES:
        _start(bot, sources, run_id, number + 1, unexplained)


def _start(bot: Bot, sources: Sources, run_id: int, number: int, names: list[str]) -> None:
    command = json.dumps(["bisect", run_id, number])
    with bot.db.read() as session:
        run = session.get_one(Build, run_id)
        build = bisection.plan_for_history(sources, run, names, command)
    commits = _safe_to_run(bot, sources, bisection.commits_between(sources, str(run.base_sha), run.sha))
    for sha in (run.sha, str(run.base_sha)):
        sources.mirror.pin(sha)
    started = select(Build.id).filter_by(repo=run.repo, sha=run.sha, command=command)
    with bot.change(locks.pull(run.repo, None)) as change:
        if not change.session.scalar(started):
            lifecycle.start(change, build, None)
            change.session.add(Bisection(build_id=build.id, commits=commits))


def _safe_to_run(bot: Bot, sources: Sources, commits: list[Commit]) -> list[Commit]:
    """A review covers what an outsider's pull request came to, and not each commit on the way there."""
    on_the_line = {commit["sha"] for commit in bisection.first_parents(commits)}
    closed, rebased = set(), None
    for count, commit in enumerate(each for each in reversed(commits) if each["sha"] in on_the_line):
        is_known, pull = (
            issues.pull_of(bot, sources.repo, commit["sha"]) if count < _MAX_ASKED else (False, None)
        )
        # Gitea knows a rebased pull request only by its last commit.
        if count and (not is_known or (rebased and (pull is None or pull.number == rebased))):
            commit["is_closed"] = True
        if not (permissions.is_trusted(bot, sources.repo, pull) if pull else is_known):
            closed.update(commit["parents"][1:])
            rebased = pull.number if pull and not commit["parents"][1:] else None
        elif pull:
            rebased = None
    for commit in reversed(commits):
        if commit["sha"] in closed and commit["sha"] not in on_the_line:
            closed.update(commit["parents"])
    left_out = closed - on_the_line
    return [commit for commit in commits if commit["sha"] not in left_out]
