"""`@dgl-bot`, or `@dgl-bot ci [sha]`."""

from __future__ import annotations

from typing import TYPE_CHECKING

from dgl_bot.commands import arguments
from dgl_bot.commands.model import Ci, Syntax
from dgl_bot.handlers.verbs.record import Effect, Verb, Who, start

if TYPE_CHECKING:
    from dgl_bot.handlers.verbs.asked import Asked


def _start(asked: Asked, command: Ci) -> Effect:
    return start(asked, command, command.sha)


def _explain_approval(asked: Asked) -> Effect | None:
    """An outsider's first try is told how their commit gets tested."""
    from dgl_bot.handlers import pulls

    return None if asked.told_unauthorized else pulls.tell_unauthorized


VERB = Verb(
    Syntax("ci", "[sha]", arguments.ci, mistaken_for=("test", "build", "ic"), is_noun=True),
    who=Who.DEVELOPERS,
    help="Runs CI on the head commit, and approves it if it is an outsider's",
    handle=_start,
    refuse=_explain_approval,
)
