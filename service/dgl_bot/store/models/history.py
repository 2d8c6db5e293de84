"""The history of benchmarks, and bisections."""

from functools import cached_property
from typing import Any

from sqlalchemy import JSON, ForeignKey, Index, UniqueConstraint
from sqlalchemy.orm import Mapped, mapped_column, relationship

from dgl_bot.store.models.table import Table
from dgl_runner.protocol import Verdict


class HistoryRun(Table):
    """A build whose values go into the history."""

    __tablename__ = "history_runs"
    __table_args__ = (UniqueConstraint("repo", "occasion"), Index(None, "repo", "depth"))

    repo: Mapped[str]
    occasion: Mapped[str]
    """Stands for an instance with a push or a scheduled time, so that each starts one build."""
    build_id: Mapped[int] = mapped_column(ForeignKey("builds.id"), unique=True)
    depth: Mapped[int]
    """The commit's place along the default branch."""


class Series(Table):
    """One benchmark on one kind of machine."""

    __tablename__ = "series"
    __table_args__ = (UniqueConstraint("repo", "key"),)

    repo: Mapped[str]
    key: Mapped[str]
    suite: Mapped[str]
    name: Mapped[str]
    unit: Mapped[str]
    higher_is_better: Mapped[bool]
    instance: Mapped[str]
    hardware: Mapped[dict[str, Any]]
    """As of its last point."""


class Point(Table):
    __tablename__ = "points"
    __table_args__ = (Index(None, "series_id", "depth", "id"), Index(None, "series_id", "id"))

    series_id: Mapped[int] = mapped_column(ForeignKey("series.id"))
    build_id: Mapped[int] = mapped_column(ForeignKey("builds.id"))
    commit: Mapped[str]
    depth: Mapped[int]
    value: Mapped[float]
    base_commit: Mapped[str | None]
    """What `ratio` and `verdict` compare it with."""
    ratio: Mapped[float | None]
    verdict: Mapped[Verdict]
    measured_at: Mapped[float]

    series: Mapped[Series] = relationship()


class Bisection(Table):
    """How far a `bisect` build has come."""

    __tablename__ = "bisections"

    build_id: Mapped[int] = mapped_column(ForeignKey("builds.id"), unique=True)
    commits: Mapped[list[Any]] = mapped_column(JSON)
    """Of `analysis.bisection_search.Commit`: all that follow the base, parents first."""
    benchmark: Mapped[str | None]
    """The one that it follows, once the two ends have been compared."""
    marks: Mapped[dict[str, Any]] = mapped_column(default=dict)
    """The `analysis.bisection_search.Mark` of each commit tried."""
    suspects: Mapped[list[str]] = mapped_column(default=list)
    confirmed: Mapped[bool] = mapped_column(default=False)

    @cached_property
    def subjects(self) -> dict[str, str]:
        return {commit["sha"]: commit["subject"] for commit in self.commits}
