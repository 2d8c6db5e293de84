"""Slowdowns that an admin has accepted."""

from sqlalchemy import ForeignKey
from sqlalchemy.orm import Mapped, mapped_column, relationship

from dgl_bot.store.models.benchmarks import BenchmarkRecord
from dgl_bot.store.models.builds import Build
from dgl_bot.store.models.table import Table


class Acceptance(Table):
    """It holds for its pull request, on that build's instance and against that build's branch."""

    __tablename__ = "acceptances"

    pull_id: Mapped[int] = mapped_column(ForeignKey("pulls.id"), index=True)
    build_id: Mapped[int] = mapped_column(ForeignKey("builds.id"))
    benchmark_id: Mapped[int] = mapped_column(ForeignKey("benchmark_results.id"))
    author: Mapped[str]
    created_at: Mapped[float]

    build: Mapped[Build] = relationship()
    benchmark: Mapped[BenchmarkRecord] = relationship(lazy="joined")
