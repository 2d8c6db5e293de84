"""What a command's handler is given."""

from collections.abc import Collection
from dataclasses import dataclass

from dgl_bot.handlers import start_build
from dgl_bot.handlers.permissions import Rank
from dgl_bot.handlers.verbs.record import Verb


@dataclass(frozen=True)
class Asked(start_build.Request):
    """The comment that holds the command."""

    comment_id: int
    rank: Rank
    told_unauthorized: bool
    verbs: Collection[Verb]

    @property
    def name(self) -> str:
        return self.bot.settings.name
