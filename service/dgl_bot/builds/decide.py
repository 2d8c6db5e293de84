"""Hands each event of the inbox to the code that decides on it."""

from sqlalchemy import select

from dgl_bot.bot import Bot, Change
from dgl_bot.builds import conversation, inbox, lifecycle, outbox, planning, pulls
from dgl_bot.forges.protocol import Commented, ForgeError, PullChanged, Pushed
from dgl_bot.git import GitError
from dgl_bot.reports import replies
from dgl_bot.store.models import Build, Delivery


def decide(bot: Bot, delivery: Delivery) -> None:
    match event := inbox.event_of(delivery):
        case PullChanged():
            pulls.on_change(bot, delivery.repo, event)
        case Commented():
            conversation.on_comment(bot, delivery.repo, event)
        case Pushed():
            _on_push(bot, delivery.repo, event)


def give_up(change: Change, delivery: Delivery, error: Exception) -> None:
    """Silence would leave people waiting."""
    event = inbox.event_of(delivery)
    if not isinstance(event, Pushed):
        cause = str(error) if isinstance(error, ForgeError | GitError) else None
        outbox.comment(change, delivery.repo, event.number, replies.gave_up(change.bot.settings.name, cause))


def _on_push(bot: Bot, repo: str, event: Pushed) -> None:
    build = planning.plan_branch(planning.Sources(bot, repo), event.branch, event.sha)
    with bot.change() as change:
        built = change.session.scalar(select(Build.id).filter_by(repo=repo, sha=event.sha, pull_id=None))
        if build and not built:
            lifecycle.start(change, build, None)
