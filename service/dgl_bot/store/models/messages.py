"""The inbox and the outbox."""

from typing import Any, Literal

from sqlalchemy import BigInteger, Index, UniqueConstraint
from sqlalchemy.orm import Mapped, mapped_column

from dgl_bot.store.models.table import Table
from dgl_bot.store.types import partial_index


class Message(Table):
    """A row of the inbox or the outbox. Those of one lane are handled one at a time, in order."""

    __abstract__ = True

    repo: Mapped[str]
    lane: Mapped[str]
    kind: Mapped[str]
    payload: Mapped[dict[str, Any]]
    state: Mapped[Literal["pending", "done", "failed"]] = mapped_column(default="pending")
    holder: Mapped[str | None]
    """The replica that is handling it."""
    tries: Mapped[int] = mapped_column(default=0)
    failures: Mapped[int] = mapped_column(default=0)
    """The tries that failed, and not through an outage."""
    not_before: Mapped[float] = mapped_column(default=0)
    error: Mapped[str | None]
    created_at: Mapped[float]


def _indexes(table: str) -> tuple[Index, ...]:
    held = partial_index(f"ix_{table}_held", "holder", "holder IS NOT NULL")
    return Index(None, "state", "not_before", "id"), Index(None, "lane", "state", "id"), held


class Delivery(Message):
    __tablename__ = "inbox"
    __table_args__ = (UniqueConstraint("repo", "key"), *_indexes("inbox"))

    key: Mapped[str]


class Announcement(Message):
    __tablename__ = "outbox"
    __table_args__ = _indexes("outbox")

    marker: Mapped[str | None] = mapped_column(index=True)
    comment_id: Mapped[int | None] = mapped_column(BigInteger)
    is_sticky: Mapped[bool] = mapped_column(default=False)
    """A later row may edit its comment, so retention keeps the newest of each marker."""
    sent_at: Mapped[float | None] = mapped_column(index=True)
