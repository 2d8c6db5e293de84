"""`@dgl-bot accept <tests>`."""

from __future__ import annotations

from typing import TYPE_CHECKING

from dgl_bot.commands import arguments
from dgl_bot.commands.model import Accept, Syntax
from dgl_bot.handlers.verbs.record import Effect, Verb, Who

if TYPE_CHECKING:
    from dgl_bot.handlers.verbs.asked import Asked


def _accept(asked: Asked, command: Accept) -> Effect:
    from dgl_bot.handlers import accepting

    return lambda change, pull: accepting.accept(change, pull, asked, command.tests)


VERB = Verb(
    Syntax("accept", "<tests>", arguments.accept, mistaken_for=("acknowledge", "ack", "accepted")),
    who=Who.ADMINS,
    help="Accepts those slowdowns of the last run, so that they fail no status",
    handle=_accept,
)
