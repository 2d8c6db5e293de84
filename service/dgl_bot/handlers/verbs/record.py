"""What describes a command, and what its handler is given."""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from enum import StrEnum
from typing import Any

from dgl_bot.bot import Change
from dgl_bot.builds import announcements
from dgl_bot.commands.model import Syntax
from dgl_bot.handlers import start_build
from dgl_bot.handlers.permissions import Rank
from dgl_bot.store.models import Pull

Effect = Callable[[Change, Pull], None]
"""Runs in the one transaction that records the command as handled."""


class Who(StrEnum):
    """Who may give a command, in the words of `help`. Admins are developers."""

    ANYONE = "anyone"
    DEVELOPERS_AND_AUTHOR = "developers, the author"
    DEVELOPERS = "developers"
    ADMINS = "admins"


@dataclass(frozen=True)
class Asked(start_build.Request):
    """The comment that holds the command."""

    comment_id: int
    rank: Rank
    told_unauthorized: bool
    verbs: Collection["Verb"]

    @property
    def name(self) -> str:
        return self.bot.settings.name


@dataclass(frozen=True)
class Verb:
    syntax: Syntax
    who: Who
    help: str
    handle: Callable[[Asked, Any], Effect]
    """Gets what `syntax` has read. It may call the forge and git, and raise `DeclinedError`."""
    refuse: Callable[[Asked], Effect | None] = lambda _: None
    """Its own answer to somebody who may not give it, in place of the usual one."""


def say(body: str) -> Effect:
    return lambda change, pull: announcements.say(change, pull, body)


def start(asked: Asked, command: start_build.Starting, sha: str | None = None) -> Effect:
    return start_build.plan(asked, command, sha).start
