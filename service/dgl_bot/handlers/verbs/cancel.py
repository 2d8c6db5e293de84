"""`@dgl-bot cancel [build]`."""

from __future__ import annotations

from typing import TYPE_CHECKING

from dgl_bot.commands import arguments
from dgl_bot.commands.model import Cancel, Syntax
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
        if not chosen:
            numbers = [build.number for build in unfinished]
            announcements.say(change, pull, replies.nothing_to_cancel(command.build, numbers))

    return effect


VERB = Verb(
    Syntax("cancel", "[build]", arguments.cancel, mistaken_for=("stop", "abort")),
    who=Who.DEVELOPERS_AND_AUTHOR,
    help="Stops unfinished builds",
    handle=_cancel,
)
