"""The results of benchmarks."""

from typing import Any

from sqlalchemy import JSON, ForeignKey
from sqlalchemy.orm import Mapped, mapped_column, relationship

from dgl_bot.store.models.table import Table
from dgl_runner.protocol import Verdict


class BenchmarkRecord(Table):
    __tablename__ = "benchmark_results"

    job_id: Mapped[int] = mapped_column(ForeignKey("jobs.id"), index=True)
    suite: Mapped[str]
    name: Mapped[str]
    verdict: Mapped[Verdict]
    ratio: Mapped[float | None]
    low: Mapped[float | None]
    high: Mapped[float | None]
    base: Mapped[float | None]
    head: Mapped[float | None]
    unit: Mapped[str]
    higher_is_better: Mapped[bool] = mapped_column(default=False)
    message: Mapped[str]
    results_changed: Mapped[bool] = mapped_column(default=False)
    profile: Mapped[list[dict[str, Any]]] = mapped_column(JSON, default=list)
    """Of `protocol.FunctionTime`."""
    flame: Mapped[list[dict[str, Any]]] = mapped_column(JSON, default=list, deferred=True)
    """Of `protocol.FlameFrame`."""
    chosen: Mapped[str] = mapped_column(default="")

    samples: Mapped[list["SampleRecord"]] = relationship(order_by="SampleRecord.id")


class SampleRecord(Table):
    """What one pair of processes measured."""

    __tablename__ = "benchmark_samples"

    benchmark_id: Mapped[int] = mapped_column(ForeignKey("benchmark_results.id"), index=True)
    base: Mapped[list[float]] = mapped_column(JSON)
    head: Mapped[list[float]] = mapped_column(JSON)


class InterimVerdict(Table):
    """A benchmark of a comparison that is in progress. When its job ends, it becomes a `BenchmarkRecord`."""

    __tablename__ = "interim_verdicts"

    job_id: Mapped[int] = mapped_column(ForeignKey("jobs.id"), index=True)
    attempt_id: Mapped[int]
    suite: Mapped[str]
    name: Mapped[str]
    verdict: Mapped[Verdict | None]
    """None while it waits to be measured."""
    result: Mapped[str]
    """A `protocol.BenchmarkResult` as JSON."""
    size: Mapped[int]
