"""`@dgl-bot run <instance> [tests] [branch]`."""

from dgl_bot.commands import arguments
from dgl_bot.commands.model import Syntax
from dgl_bot.handlers.verbs.record import Verb, Who, start

VERB = Verb(
    Syntax("run", "<instance> [tests] [branch]", arguments.run),
    who=Who.ADMINS,
    help="Compares tests and benchmarks with a branch",
    handle=start,
)
