"""Reports what a bisection that nobody asked for has found."""

from collections.abc import Sequence

from sqlalchemy import select
from sqlalchemy.orm import Session

from dgl_bot.analysis.sizes import Scale
from dgl_bot.bot import Bot, Change
from dgl_bot.builds import acceptances, announcements, bisection
from dgl_bot.forges.protocol import PullRequest
from dgl_bot.handlers import sightings
from dgl_bot.handlers.slowdowns import issues, searches, undone
from dgl_bot.planning.bisection import landing_of
from dgl_bot.planning.sources import Sources
from dgl_bot.reports import issues as wording
from dgl_bot.reports.benchmarks import worst_first
from dgl_bot.store import locks
from dgl_bot.store.models import BenchmarkRecord, Bisection, Build, Cause, ReportedStep
from dgl_runner.protocol import COMPARED

_MOST_KEPT = 100
_EXPLAINED = 0.75
"""So much of a benchmark's slowdown must have been found, or it gets a search of its own."""


def report(bot: Bot, sources: Sources, ended: Build) -> list[str]:
    """Gives the benchmarks whose slowdown it does not explain."""
    with bot.db.read() as session:
        build = session.get_one(Build, ended.id)
        search = bisection.search_of(session, build)
        if not search or build.status == "cancelled":
            return []
        found = _findings(session, build, search)
        unexplained = _unexplained(session, build, search, found)
    for cause, rows in found:
        landing = landing_of(search.commits, cause["commits"])
        pull = issues.pull_of(bot, sources.repo, landing)[1] if landing else None
        with bot.change(locks.pull(sources.repo, None)) as change:
            _open(change, change.session.get_one(Build, build.id), search, cause, rows, pull, landing)
    return unexplained


def _findings(session: Session, build: Build, search: Bisection) -> list[tuple[Cause, list[BenchmarkRecord]]]:
    if not search.causes:
        if build.verdict_counts.keys() & set(COMPARED):
            return []  # The slowdown did not show again.
        slower = acceptances.slowdowns(session, searches.history_run_of(session, build))
        rows = [row for row in slower if row.name in build.jobs[0].work["only"]]
        return [(Cause(commits=list(search.subjects), share=1, job_id=None, confirmed=False), rows)]
    followed = [row for row in acceptances.slowdowns(session, build) if row.name == search.benchmark]
    slower_in = select(BenchmarkRecord).filter_by(verdict="slower")
    return [
        (
            cause,
            list(session.scalars(slower_in.filter_by(job_id=cause["job_id"])))
            if cause["confirmed"]
            else followed,
        )
        for cause in search.main_causes
    ]


def _unexplained(
    session: Session, build: Build, search: Bisection, found: Sequence[tuple[Cause, list[BenchmarkRecord]]]
) -> list[str]:
    left = []
    for whole in worst_first(acceptances.slowdowns(session, build)):
        parts = [row for _, rows in found for row in rows if row.name == whole.name]
        scale = Scale(whole, parts)
        explained = sum(scale.read(row).size for row in parts)
        if whole.name != search.benchmark and explained < _EXPLAINED * scale.read(whole).size:
            left.append(whole.name)
    return left


def _open(
    change: Change,
    build: Build,
    search: Bisection,
    cause: Cause,
    slower: Sequence[BenchmarkRecord],
    pull: PullRequest | None,
    landing: str | None,
) -> None:
    session = change.session
    run = searches.history_run_of(session, build)
    points, stored = issues.points_of(session, run), pull and sightings.find(session, build.repo, pull.number)
    given = acceptances.of_pull(session, stored.id, run) if stored else {}
    rows = [
        row
        for row in worst_first(slower)
        if row.name in points
        and not undone.is_back(session, points[row.name])
        and not (row.name in given and acceptances.covers(given[row.name], row))
    ]
    steps = [
        ReportedStep(point_id=point.id, level_before=point.base_value, level_after=point.value)
        for point in (points[row.name] for row in rows)
    ]
    commits, tree = cause["commits"], announcements.tree_of(change, build)

    def words(places: Sequence[int]) -> tuple[str, str]:
        chosen = [rows[place] for place in places]
        return wording.of_commits(search, cause, chosen, pull, run, build, change.bot.links, tree)

    key = "..".join(dict.fromkeys((commits[0], commits[-1])))
    issues.report(change, build.repo, key, [*commits[:_MOST_KEPT], *filter(None, [landing])], steps, words)
