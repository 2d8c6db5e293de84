"""What describes a command."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from enum import StrEnum
from typing import TYPE_CHECKING, Any

from dgl_bot.commands.model import Syntax

if TYPE_CHECKING:
    from dgl_bot.bot import Change
    from dgl_bot.handlers.start_build import Starting
    from dgl_bot.handlers.verbs.asked import Asked
    from dgl_bot.store.models import Pull

Effect = Callable[["Change", "Pull"], None]
"""Runs in the one transaction that records the command as handled."""


class Who(StrEnum):
    """Who may give a command, in the words of `help`. Admins are developers."""

    ANYONE = "anyone"
    DEVELOPERS_AND_AUTHOR = "developers, the author"
    DEVELOPERS = "developers"
    ADMINS = "admins"


@dataclass(frozen=True)
class Verb:
    syntax: Syntax
    who: Who
    help: str
    handle: Callable[[Asked, Any], Effect]
    """Gets what `syntax` has read. It may call the forge and git, and raise `DeclinedError`."""
    refuse: Callable[[Asked], Effect | None] = lambda _: None
    """Its own answer to somebody who may not give it, in place of the usual one."""
    may_pass: bool = False
    """It starts nothing, and so need not wait behind an event of its pull request that is held up."""


def say(body: str) -> Effect:
    from dgl_bot.builds import announcements

    return lambda change, pull: announcements.say(change, pull, body)


def start(asked: Asked, command: Starting, sha: str | None = None) -> Effect:
    from dgl_bot.handlers import start_build

    return start_build.plan(asked, command, sha).start
