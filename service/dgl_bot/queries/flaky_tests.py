"""A repository's flaky tests."""

from dataclasses import dataclass

from sqlalchemy import distinct, func, select, tuple_
from sqlalchemy.orm import Session, joinedload

from dgl_bot.analysis.failures import FLAKY_MEMORY
from dgl_bot.store.models import CaseRecord, Flake, Job

CURSOR_PATTERN = r"^[0-9]{1,9}-[0-9]{1,18}$"


@dataclass(frozen=True)
class FlakyTest:
    case: CaseRecord
    """The latest time that it flaked."""
    times: int
    first_seen_at: float
    last_seen_at: float

    @property
    def cursor(self) -> str:
        return f"{self.times}-{self.case.id}"


def flaky_tests(
    session: Session, repo: str, now: float, after: str | None = None, limit: int = 100
) -> list[FlakyTest]:
    """Most frequent first. What an outsider's commit had a part in is left out: it can be made up."""
    tally = (
        select(
            func.max(Flake.case_id).label("case_id"),
            func.count(distinct(Flake.case_id)).label("times"),
            func.min(Flake.seen_at).label("first"),
            func.max(Flake.seen_at).label("last"),
        )
        .where(Flake.repo == repo, Flake.seen_at > now - FLAKY_MEMORY, Flake.pull_id.is_(None))
        .group_by(Flake.identity)
        .subquery()
    )
    query = select(CaseRecord, tally.c.times, tally.c.first, tally.c.last)
    query = query.join(tally, tally.c.case_id == CaseRecord.id)
    if after:
        query = query.where(tuple_(tally.c.times, tally.c.case_id) < tuple(map(int, after.split("-"))))
    query = query.order_by(tally.c.times.desc(), tally.c.case_id.desc()).limit(limit)
    query = query.options(joinedload(CaseRecord.job).joinedload(Job.build))
    return [FlakyTest(*row) for row in session.execute(query)]
