"""What a push to the default branch does."""

from sqlalchemy import select, update

from dgl_bot.bot import Bot
from dgl_bot.builds import lifecycle
from dgl_bot.forges.protocol import LaggingError, Pushed
from dgl_bot.handlers import dropped_commits, history_runs
from dgl_bot.planning import ci
from dgl_bot.planning.sources import Sources
from dgl_bot.store import locks
from dgl_bot.store.models import Build, Repository


def on_push(bot: Bot, repo: str, event: Pushed, may_lag: bool) -> None:
    sources = Sources(bot, repo)
    if not sources.is_on(event.branch, event.sha):
        if may_lag and sources.may_yet_reach(event.branch, event.sha):
            raise LaggingError(f"git does not yet serve {event.sha} on {event.branch}")
        with bot.change(locks.ROWS) as change:  # Should it be the tip after all, a poll brings it again.
            change.session.execute(update(Repository).filter_by(repo=repo, tip=event.sha).values(tip=None))
        return
    build = ci.plan_branch(sources, event.branch, event.sha)
    built = select(Build.id).filter_by(repo=repo, sha=event.sha, pull_id=None, kind="ci")
    with bot.change(locks.pull(repo, None)) as change:
        if build and not change.session.scalar(built):
            lifecycle.start(change, build, None)
    dropped_commits.note(bot, sources, event.branch)
    history_runs.on_push(bot, sources, event.branch, event.sha)
