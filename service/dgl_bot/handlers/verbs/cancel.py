"""`@dgl-bot cancel [build]`."""

from __future__ import annotations

from typing import TYPE_CHECKING

from dgl_bot.commands import arguments
from dgl_bot.commands.model import Cancel, Invalid, Syntax
from dgl_bot.handlers.verbs.record import Effect, Verb, Who

if TYPE_CHECKING:
    from dgl_bot.bot import Change
    from dgl_bot.handlers.verbs.asked import Asked
    from dgl_bot.store.models import Pull


def _cancel(asked: Asked, command: Cancel) -> Effect:
    from dgl_bot.builds import announcements, lifecycle
    from dgl_bot.reports import causes, replies

    def effect(change: Change, pull: Pull) -> None:
        unfinished = lifecycle.unfinished_builds(change, pull)
        chosen = [build for build in unfinished if command.build in (None, build.number)]
        for build in chosen:
            lifecycle.finish(change, build, "cancelled", "command", causes.cancelled_by(asked.author))
        withdrawn = _withdraw_earlier_commands(change, pull, asked) if command.build is None else 0
        if not chosen and not withdrawn:
            numbers = [build.number for build in unfinished]
            announcements.say(change, pull, replies.nothing_to_cancel(command.build, numbers))

    return effect


def _withdraw_earlier_commands(change: Change, pull: Pull, asked: Asked) -> int:
    """Those that this one has passed would start their builds afterwards."""
    from sqlalchemy import select

    from dgl_bot.builds import announcements
    from dgl_bot.handlers.verbs import VERBS, parse
    from dgl_bot.messages import inbox, outbox
    from dgl_bot.reports import replies
    from dgl_bot.store.models import HandledCommand

    count = 0
    for row in inbox.comments_passed(change, asked.repo, pull.number, asked.comment_id):
        done = select(HandledCommand.position).filter_by(
            pull_id=pull.id, comment_id=row.payload["comment_id"]
        )
        handled = set(change.session.scalars(done))  # an outage may have left the row waiting afterwards
        commands = [] if outbox.is_own(body := row.payload["body"]) else parse(body, asked.name)
        left = [
            each for at, each in enumerate(commands) if at not in handled and not isinstance(each, Invalid)
        ]
        if not all(VERBS[each.verb].may_pass for each in left):
            row.state, row.holder, count = "done", None, count + 1
            announcements.say(change, pull, replies.withdrawn(row.payload["author"], asked.author))
    return count


VERB = Verb(
    Syntax("cancel", "[build]", arguments.cancel, mistaken_for=("stop", "abort")),
    who=Who.DEVELOPERS_AND_AUTHOR,
    help="Stops unfinished builds",
    handle=_cancel,
    may_pass=True,
)
