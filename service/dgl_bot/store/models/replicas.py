"""What replicas know of each other, and the commits that they keep for each other."""

from typing import Any

from sqlalchemy import ForeignKey, Index, UniqueConstraint
from sqlalchemy.orm import Mapped, mapped_column

from dgl_bot.store.models.table import Table

ABSENT = 12
"""After so many seconds of silence a replica no longer leads."""


class Replica(Table):
    """One process of the service."""

    __tablename__ = "replicas"

    name: Mapped[str] = mapped_column(unique=True)
    repos: Mapped[list[str]]
    up_since: Mapped[float]
    """Since when some replica has been answering."""
    seen_at: Mapped[float]


class Pin(Table):
    """A commit that a build needs, or a state of a repository's branches and tags."""

    __tablename__ = "pins"
    __table_args__ = (UniqueConstraint("repo", "sha"), Index(None, "repo", "is_state", "pinned_at", "id"))

    repo: Mapped[str]
    sha: Mapped[str]
    """For a state, a digest of `refs`."""
    is_state: Mapped[bool]
    refs: Mapped[dict[str, Any] | None]
    blob: Mapped[str]
    """A git pack of all that it reaches and its parent does not."""
    parent_id: Mapped[int | None] = mapped_column(ForeignKey("pins.id"), index=True)
    depth: Mapped[int]
    """How many parents lie above it."""
    pinned_at: Mapped[float] = mapped_column(index=True)
