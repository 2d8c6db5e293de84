"""`@dgl-bot bench [tests] [on <instance>]`."""

from __future__ import annotations

from typing import TYPE_CHECKING

from dgl_bot.commands import arguments
from dgl_bot.commands.model import Bench, Syntax
from dgl_bot.handlers.verbs.record import Effect, Verb, Who, say, start

if TYPE_CHECKING:
    from dgl_bot.handlers.verbs.asked import Asked


def _bench(asked: Asked, command: Bench) -> Effect:
    from dgl_bot.handlers.permissions import Rank
    from dgl_bot.reports import replies

    instance = asked.offer().resolve(command.instance)
    if instance and not instance.is_open_to_ci and asked.rank < Rank.ADMIN:
        return say(replies.instance_for_admins(command.instance))
    return start(asked, command)


VERB = Verb(
    Syntax("bench", "[tests] [on <instance>]", arguments.bench, mistaken_for=("benchmark", "benchmarks")),
    who=Who.DEVELOPERS,
    help="Compares what the change can reach with the target",
    handle=_bench,
)
