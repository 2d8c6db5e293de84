"""Hands each event of the inbox to the code that decides on it."""

from dgl_bot.bot import Bot, Change
from dgl_bot.forges.protocol import Commented, ForgeError, PullChanged, Pushed, QueueChanged
from dgl_bot.git import GitError
from dgl_bot.handlers import comments, merge_queue, pulls, slowdowns
from dgl_bot.handlers.pushes import on_push
from dgl_bot.messages import inbox, outbox
from dgl_bot.mirrors.mirror import FetchError
from dgl_bot.reports import replies
from dgl_bot.store.models import Delivery

_TRIES_WHILE_LAGGING = 6
"""They span a minute. After that the forge is believed."""


def decide(bot: Bot, delivery: Delivery) -> None:
    repo, may_lag = delivery.repo, delivery.failures < _TRIES_WHILE_LAGGING
    try:
        match event := inbox.event_of(delivery):
            case PullChanged():
                pulls.on_change(bot, repo, event, may_lag)
            case Commented():
                comments.on_comment(bot, delivery, event, may_lag)
            case Pushed():
                on_push(bot, repo, event, may_lag)
            case inbox.BranchBuildEnded():
                slowdowns.on_build_ended(bot, repo, event.build_id)
            case QueueChanged():
                merge_queue.on_change(bot, repo, event, may_lag)
    except pulls.BehindItsEventError:
        with bot.db.read() as session:
            later = inbox.later_of_its_kind(session, delivery)
        # Such a one waits for the forge too, and the head may be back where it was for good.
        own_time = delivery.payload["updated_at"]
        if not any(
            each.head_sha and each.updated_at >= own_time and not each.is_in_passing
            for each in later
            if isinstance(each, PullChanged)
        ):
            raise


def tell_of_trouble(change: Change, delivery: Delivery, error: Exception) -> None:
    """Silence would leave people waiting. While the forge itself is down, there is no way to tell them."""
    event = inbox.event_of(delivery)
    if isinstance(event, Pushed | inbox.BranchBuildEnded):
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
