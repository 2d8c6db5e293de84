"""The commands of a comment. Each has a module that is named after its verb, and defines `VERB`.

A handler imports what it needs of the service when it is called, so that `dgl-bot parse` starts quickly.
"""

from importlib import import_module

from dgl_bot.commands import parser
from dgl_bot.commands.model import Invalid, Parsed
from dgl_bot.handlers.verbs.record import Verb
from dgl_bot.reports import usage

# In the order in which `help` lists them.
_NAMES = [
    "ci",
    "bench",
    "run",
    "bisect",
    "accept",
    "retry",
    "cancel",
    "status",
    "help",
]

VERBS: dict[str, Verb] = {name: import_module(f"{__name__}.{name}").VERB for name in _NAMES}
_GRAMMAR = {name: verb.syntax for name, verb in VERBS.items()}


def parse(comment: str, name: str = "dgl-bot") -> list[Parsed]:
    """Every command that a comment gives to the bot of that name."""
    return parser.parse(comment, name, _GRAMMAR)


def explain(mistake: Invalid, name: str = "dgl-bot") -> str:
    return usage.invalid(mistake, name, _GRAMMAR)
