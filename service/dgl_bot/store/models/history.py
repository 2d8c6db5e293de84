"""The history of benchmarks, and bisections."""

from functools import cached_property
from typing import Any, TypedDict

from sqlalchemy import JSON, ForeignKey, Index, UniqueConstraint
from sqlalchemy.orm import Mapped, mapped_column, relationship

from dgl_bot.store.models.table import Table
from dgl_runner.protocol import Verdict

_LARGE_SHARE = 0.1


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
    edited: Mapped[list[str]] = mapped_column(default=list)
    """How the names begin of the benchmarks that were edited since its base."""
    watched: Mapped[list[str]] = mapped_column(default=list)
    """The suites whose slowdowns become issues."""


class DroppedCommit(Table):
    """One that was measured, and that a force push has taken off the default branch."""

    __tablename__ = "dropped_commits"
    __table_args__ = (UniqueConstraint("repo", "sha"),)

    repo: Mapped[str]
    sha: Mapped[str]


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
    build_id: Mapped[int | None] = mapped_column(ForeignKey("builds.id"), index=True)
    """None if it was imported."""
    commit: Mapped[str]
    depth: Mapped[int]
    value: Mapped[float]
    error: Mapped[float | None]
    """If it was imported: half the width of its interval, or 0."""
    base_commit: Mapped[str | None]
    """What `ratio` and `verdict` compare it with."""
    base_value: Mapped[float | None]
    ratio: Mapped[float | None]
    verdict: Mapped[Verdict | None]
    benchmark_changed: Mapped[bool] = mapped_column(default=False)
    measured_at: Mapped[float]

    series: Mapped[Series] = relationship()


class Cause(TypedDict):
    commits: list[str]
    """It is one of these. Oldest first."""
    share: float
    """Of the whole slowdown."""
    job_id: int | None
    """The comparison of that one commit with its parent."""
    confirmed: bool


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
    causes: Mapped[list[Cause]] = mapped_column(JSON, default=list)
    """The largest first."""

    @cached_property
    def subjects(self) -> dict[str, str]:
        return {commit["sha"]: commit["subject"] for commit in self.commits}

    @property
    def main_causes(self) -> list[Cause]:
        return [cause for cause in self.causes if cause["share"] >= _LARGE_SHARE] or self.causes[:1]

    @property
    def suspects(self) -> list[str]:
        """The commits of its main causes, oldest first."""
        named = {sha for cause in self.main_causes for sha in cause["commits"]}
        return [sha for sha in self.subjects if sha in named]

    @property
    def confirmed(self) -> bool:
        return bool(self.causes) and all(cause["confirmed"] for cause in self.main_causes)


class Issue(Table):
    """One that the bot has opened, or is about to."""

    __tablename__ = "issues"
    __table_args__ = (UniqueConstraint("repo", "cause"),)

    repo: Mapped[str]
    cause: Mapped[str]
    """A commit, a range of them, or a digest of what changed on the machine."""
    commits: Mapped[list[str]] = mapped_column(default=list)
    """To revert one of these undoes it. Empty if the machine is at fault."""
    number: Mapped[int | None]


class ReportedStep(Table):
    """A slowdown that an issue tells of."""

    __tablename__ = "reported_steps"
    __table_args__ = (UniqueConstraint("issue_id", "point_id"),)

    issue_id: Mapped[int] = mapped_column(ForeignKey("issues.id"))
    point_id: Mapped[int] = mapped_column(ForeignKey("points.id"))
    """The first that had it."""
    level_before: Mapped[float]
    level_after: Mapped[float]
    is_undone: Mapped[bool] = mapped_column(default=False)

    issue: Mapped[Issue] = relationship()
    point: Mapped[Point] = relationship()
