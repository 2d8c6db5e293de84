"""`@dgl-bot bisect <instance> <tests> [branch]`."""

from dgl_bot.commands import arguments
from dgl_bot.commands.model import Syntax
from dgl_bot.handlers.verbs.record import Verb, Who, start

VERB = Verb(
    Syntax("bisect", "<instance> <tests> [branch]", arguments.bisect),
    who=Who.ADMINS,
    help="Finds the commit that caused a slowdown",
    handle=start,
)
