"""`@dgl-bot status`."""

from __future__ import annotations

from typing import TYPE_CHECKING

from dgl_bot.commands.model import Syntax
from dgl_bot.handlers.verbs.record import Verb, Who

if TYPE_CHECKING:
    from dgl_bot.bot import Change
    from dgl_bot.store.models import Pull

_MOST_BUILDS = 10


def _list_builds(change: Change, pull: Pull) -> None:
    from sqlalchemy import select

    from dgl_bot.builds import announcements
    from dgl_bot.reports import replies
    from dgl_bot.scheduling import queue
    from dgl_bot.store.models import Build

    newest = select(Build).filter_by(pull_id=pull.id).order_by(Build.id.desc()).limit(_MOST_BUILDS)
    builds = change.session.scalars(newest).all()
    announcements.say(change, pull, replies.status(builds, queue.places(change.session), change.bot.links))


VERB = Verb(
    Syntax("status", is_noun=True),
    who=Who.ANYONE,
    help="Lists the builds, and their place in the queue",
    handle=lambda asked, command: _list_builds,
    may_pass=True,
)
