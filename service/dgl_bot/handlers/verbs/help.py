"""`@dgl-bot help`."""

from __future__ import annotations

from contextlib import suppress
from typing import TYPE_CHECKING

from dgl_bot.commands.model import Bare, Syntax
from dgl_bot.handlers.verbs.record import Effect, Verb, Who, say

if TYPE_CHECKING:
    from dgl_bot.handlers.verbs.asked import Asked


def _help(asked: Asked, _: Bare) -> Effect:
    from dgl_bot.git import GitError
    from dgl_bot.handlers import permissions
    from dgl_bot.mirrors.mirror import FetchError
    from dgl_bot.planning.ci import plan_pull
    from dgl_bot.planning.errors import UnbuildableError
    from dgl_bot.planning.sources import Sources
    from dgl_bot.reports import greeting

    sources, offer = Sources(asked.bot, asked.repo), asked.offer()
    pipeline = None
    with suppress(UnbuildableError, FetchError, GitError):  # it is of use without the suites too
        if permissions.is_trusted(asked.bot, asked.repo, asked.now) and asked.now.is_open:
            pipeline = plan_pull(sources, asked.now, trusted=True)[1]
        pipeline = pipeline or sources.pipeline(sources.tip(asked.now.base_ref))
    commands = [(verb.syntax, verb.who, verb.help) for verb in asked.verbs]
    return say(greeting.help_text(asked.name, commands, offer.instances, offer.labels, pipeline))


VERB = Verb(
    Syntax("help", ignores_extra_words=True), who=Who.ANYONE, help="Shows this", handle=_help, may_pass=True
)
