"""What a push does: to the default branch, and to the branches and tags that its pipeline file names."""

from sqlalchemy import select, update

from dgl_bot.bot import Bot
from dgl_bot.builds import lifecycle
from dgl_bot.forges.protocol import LaggingError, Pushed
from dgl_bot.handlers import dropped_commits, history_runs, watched_refs
from dgl_bot.planning import ci
from dgl_bot.planning.sources import Sources
from dgl_bot.store import locks
from dgl_bot.store.models import Build, BuildEvent, Repository


def on_push(bot: Bot, repo: str, event: Pushed, may_lag: bool) -> None:
    if not event.is_default and not watched_refs.is_watched(bot, repo, event):
        return
    sources = Sources(bot, repo)
    if event.is_tag:
        # The event has the id of an annotated tag, and not of its commit.
        sha = sources.mirror.tags().get(event.branch)
        if may_lag and not (sha and sources.mirror.has(event.sha)):
            raise LaggingError(f"git does not yet serve the tag {event.branch}")
        if sha:
            _build_once(bot, sources, "tag", event.branch, sha)
    elif sources.is_on(event.branch, event.sha):
        _build_once(bot, sources, "push", event.branch, event.sha)
        if event.is_default:
            watched_refs.read_patterns(bot, sources, event.branch)
            dropped_commits.note(bot, sources, event.branch)
            history_runs.on_push(bot, sources, event.branch, event.sha)
    elif may_lag and sources.may_yet_reach(event.branch, event.sha):
        raise LaggingError(f"git does not yet serve {event.sha} on {event.branch}")
    elif event.is_default:
        with bot.change(locks.ROWS) as change:  # Should it be the tip after all, a poll brings it again.
            change.session.execute(update(Repository).filter_by(repo=repo, tip=event.sha).values(tip=None))


def _build_once(bot: Bot, sources: Sources, event: BuildEvent, name: str, sha: str) -> None:
    built = select(Build.id).filter_by(repo=sources.repo, sha=sha, kind="ci", event=event, base_ref=name)
    if build := ci.plan_ref(sources, event, name, sha):
        with bot.change(locks.pull(sources.repo, None)) as change:
            if not change.session.scalar(built):
                lifecycle.start(change, build, None)
