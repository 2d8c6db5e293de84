"""The outcomes of tests."""

from typing import Literal

from sqlalchemy import BigInteger, ForeignKey, Index
from sqlalchemy.orm import Mapped, mapped_column, relationship

from dgl_bot.store.models.builds import Job
from dgl_bot.store.models.table import Table
from dgl_runner.protocol import Outcome

Mark = Literal["new", "fails_on_base", "flaky"]


class CaseRecord(Table):
    """One test's outcome in one job."""

    __tablename__ = "test_results"
    __table_args__ = (Index(None, "job_id", "outcome", "id"),)

    job_id: Mapped[int] = mapped_column(ForeignKey("jobs.id"), index=True)
    identity: Mapped[int] = mapped_column(BigInteger)
    """Equal for the same test in the same stage on the same labels, across a repository's builds."""
    classname: Mapped[str]
    name: Mapped[str]
    outcome: Mapped[Outcome]
    seconds: Mapped[float | None]
    message: Mapped[str]
    mark: Mapped[Mark | None]
    touched: Mapped[bool] = mapped_column(default=False)
    """It failed, and lies in a file that its pull request changes."""

    job: Mapped[Job] = relationship()


class Flake(Table):
    """A test was seen both to pass and to fail on one tree."""

    __tablename__ = "flakes"
    __table_args__ = (Index(None, "identity", "seen_at"), Index(None, "repo", "seen_at"))

    repo: Mapped[str]
    identity: Mapped[int] = mapped_column(BigInteger)
    case_id: Mapped[int]
    """The result in which it failed. Not a foreign key, since a flake still marks tests once that is gone."""
    pull_id: Mapped[int | None] = mapped_column(ForeignKey("pulls.id"))
    """Set if an untrusted build had a part in it, and then it counts only in that pull request."""
    seen_at: Mapped[float]
