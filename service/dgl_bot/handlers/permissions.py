"""Who may do what, and whose code is trusted. Never read from the repository."""

from enum import IntEnum
from functools import cache

from dgl_bot.bot import Bot
from dgl_bot.forges.protocol import PullRequest, UnavailableError


class Rank(IntEnum):
    UNKNOWN = -1
    """The forge will not say. Waiting for that to be fixed would hold the pull request up in silence."""
    ANYONE = 0
    DEVELOPER = 1
    ADMIN = 2


def rank(bot: Bot, repo: str, login: str) -> Rank:
    """By the settings' lists; where one is absent, the forge's permission stands in."""
    settings = bot.settings.repositories[repo]
    permission = cache(lambda: bot.forges[repo].permission(login))
    try:
        if (permission() == "admin") if settings.admins is None else (login.lower() in settings.admins):
            return Rank.ADMIN
        if (
            (permission() != "none")
            if settings.developers is None
            else (login.lower() in settings.developers)
        ):
            return Rank.DEVELOPER
    except UnavailableError as error:
        if not error.is_denial:
            raise
        return Rank.UNKNOWN
    return Rank.ANYONE


def is_trusted(bot: Bot, repo: str, pull: PullRequest) -> bool:
    if pull.fork_owner is None:
        return True
    return pull.fork_owner.lower() == pull.author.lower() and rank(bot, repo, pull.author) >= Rank.DEVELOPER
