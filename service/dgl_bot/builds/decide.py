"""Hands each event of the inbox to the code that decides on it."""

from sqlalchemy import select

from dgl_bot.bot import Bot, Change
from dgl_bot.builds import conversation, inbox, lifecycle, outbox, pulls, tracking
from dgl_bot.builds.mirror import FetchError
from dgl_bot.forges.protocol import Commented, ForgeError, PullChanged, Pushed
from dgl_bot.git import GitError
from dgl_bot.planning import ci
from dgl_bot.planning.sources import Sources
from dgl_bot.reports import replies
from dgl_bot.store import locks
from dgl_bot.store.models import Build, Delivery


def decide(bot: Bot, delivery: Delivery) -> None:
    match event := inbox.event_of(delivery):
        case PullChanged():
            pulls.on_change(bot, delivery.repo, event)
        case Commented():
            conversation.on_comment(bot, delivery.repo, event)
        case Pushed():
            _on_push(bot, delivery.repo, event)


def tell_of_trouble(change: Change, delivery: Delivery, error: Exception) -> None:
    """Silence would leave people waiting. While the forge itself is down, there is no way to tell them."""
    event = inbox.event_of(delivery)
    if isinstance(event, Pushed):
        return
    if delivery.state == "failed":
        body = replies.gave_up(
            change.bot.settings.name, str(error) if isinstance(error, ForgeError | GitError) else None
        )
    elif isinstance(error, FetchError):
        body = replies.delayed(str(error))
    else:
        return
    # Each poll may bring the same change up again: that edits the comment, and adds none.
    marker = change.bot.links.marker(f"{delivery.lane} {body}") if isinstance(event, PullChanged) else None
    outbox.comment(change, delivery.repo, event.number, body, marker)


def _on_push(bot: Bot, repo: str, event: Pushed) -> None:
    sources = Sources(bot, repo)
    build = ci.plan_branch(sources, event.branch, event.sha)
    built = select(Build.id).filter_by(repo=repo, sha=event.sha, pull_id=None, kind="ci")
    with bot.change(locks.pull(repo, None)) as change:
        if build and not change.session.scalar(built):
            lifecycle.start(change, build, None)
    tracking.on_push(bot, sources, event.branch, event.sha)
