"""Keys, tokens, and the runners that hold them."""

from typing import Any, Literal

from sqlalchemy import ForeignKey, UniqueConstraint
from sqlalchemy.orm import Mapped, mapped_column, relationship

from dgl_bot.store.models.table import Table

Role = Literal["runner", "read", "admin"]


class SigningKey(Table):
    __tablename__ = "signing_keys"

    secret: Mapped[str]


class Token(Table):
    __tablename__ = "tokens"

    name: Mapped[str]
    role: Mapped[Role]
    digest: Mapped[str] = mapped_column(unique=True)
    labels: Mapped[list[str]]
    """Empty: any."""
    repos: Mapped[list[str]]
    """Empty: all."""
    untrusted: Mapped[bool]
    job_id: Mapped[int | None]
    """Set for a machine that was started for one job: it takes no other."""
    created_at: Mapped[float]
    revoked_at: Mapped[float | None]

    def covers(self, repo: str) -> bool:
        return not self.repos or repo in self.repos


class SignIn(Table):
    """A browser that has signed in with a token. Its cookie works for as long as this row exists."""

    __tablename__ = "sign_ins"

    token_id: Mapped[int] = mapped_column(ForeignKey("tokens.id"))
    nonce: Mapped[str] = mapped_column(unique=True)
    until: Mapped[float]


class Runner(Table):
    __tablename__ = "runners"
    __table_args__ = (UniqueConstraint("token_id", "name"),)

    token_id: Mapped[int] = mapped_column(ForeignKey("tokens.id"))
    name: Mapped[str]
    labels: Mapped[list[str]]
    hardware: Mapped[dict[str, Any]]
    seen_at: Mapped[float]
    has_left: Mapped[bool] = mapped_column(default=False)
    """The last that it said was that it stops."""
    slots: Mapped[int] = mapped_column(default=1)
    sandbox: Mapped[str | None]
    capabilities: Mapped[list[str]] = mapped_column(default=list)
    paused: Mapped[str | None]
    """Why it takes no jobs, in its own words."""
    resting_until: Mapped[float | None]
    """It has lost several attempts in a row, and gets no job before then."""
    last_comparison_id: Mapped[int | None]
    """Its latest attempt at a comparison."""

    token: Mapped[Token] = relationship(lazy="joined")
