"""`@dgl-bot retry`."""

from dgl_bot.commands.model import Retry, Syntax
from dgl_bot.handlers.verbs.record import Verb, Who, start

VERB = Verb(
    Syntax("retry", read=lambda _: Retry(), mistaken_for=("rerun", "re-run", "retest", "rebuild")),
    who=Who.DEVELOPERS,
    help="Runs the stages of the last CI build that did not pass",
    handle=start,
)
