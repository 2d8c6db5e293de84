"""Adds asv's results to a repository's history. Each machine and environment gets series of its own."""

import hashlib
import json
from bisect import bisect_right
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import accumulate
from pathlib import Path

from sqlalchemy import delete, insert, select
from sqlalchemy.orm import Session

from dgl_bot.bot import Bot
from dgl_bot.planning.sources import Sources
from dgl_bot.store import locks
from dgl_bot.store.models import DroppedCommit, Point, Series
from dgl_bot.tools.asv_history import results
from dgl_bot.tools.asv_history.results import Run
from dgl_runner.measure import direction

_Versions = dict[int, str | None]
"""That of each series' benchmark, as of the last commit."""


@dataclass
class Imported:
    added: int = 0
    known: int = 0
    series: set[int] = field(default_factory=set)
    commits: set[str] = field(default_factory=set)
    elsewhere: set[str] = field(default_factory=set)
    """The commits that are not on the default branch."""
    is_by_date: bool = False
    """The branch has none of them."""


@dataclass(frozen=True)
class _Branch:
    depths: Mapping[str, int]
    """Of all its commits. One that was merged in has the place just before its merge."""
    times: Sequence[float]

    @classmethod
    def read(cls, sources: Sources) -> "_Branch":
        if not (tip := sources.mirror.tip(sources.info.default_branch)):
            return cls({}, [])
        rows = [
            line.split()
            for line in sources.mirror.git("rev-list", "--timestamp", "--parents", tip).split("\n")
        ]
        parents, times = {row[1]: row[2:] for row in rows}, {row[1]: float(row[0]) for row in rows}
        line = [tip]
        while parents[line[-1]]:
            line.append(parents[line[-1]][0])
        depths = {sha: depth for depth, sha in enumerate(reversed(line), 1)}
        for merge in reversed(line):
            waiting = parents[merge][1:]
            while waiting:
                if (sha := waiting.pop()) not in depths:
                    depths[sha] = depths[merge] - 1
                    waiting += parents[sha]
        return cls(depths, list(accumulate((times[sha] for sha in reversed(line)), max)))

    def depth(self, commit: str, date: float) -> int:
        return self.depths.get(commit) or bisect_right(self.times, date)


def import_folder(bot: Bot, repo: str, suite: str, folder: Path) -> Imported:
    """Every file is read before any is stored, so a bad one changes nothing. Raises `ResultsError`."""
    files = results.files_in(folder)
    described = results.described_beside(files[0])
    dated = [(run.commit, run.date, path) for path in files for run in [results.read(path, described)]]
    branch, done = _Branch.read(Sources(bot, repo)), Imported(commits={commit for commit, _, _ in dated})
    done.is_by_date = done.commits.isdisjoint(branch.depths)
    done.elsewhere = set() if done.is_by_date else done.commits - branch.depths.keys()
    versions: _Versions = {}
    for commit, date, path in sorted(dated, key=lambda each: (branch.depth(*each[:2]), each[1])):
        run = results.read(path, described)
        with bot.db.write(locks.pull(repo, None)) as session:
            session.execute(delete(DroppedCommit).filter_by(repo=repo, sha=commit))
            if commit in done.elsewhere:
                session.add(DroppedCommit(repo=repo, sha=commit))
            counted = {} if commit in done.elsewhere else versions
            _store(
                session, _series(session, repo, suite, run), run, branch.depth(commit, date), counted, done
            )
    return done


def _key(*facts: str) -> str:
    return hashlib.sha256(json.dumps(["asv", *facts]).encode()).hexdigest()


def _series(session: Session, repo: str, suite: str, run: Run) -> list[Series]:
    """One for each value. The machine's description is typed by hand and varies, so its name alone counts."""
    keys = [_key(run.instance, suite, value.name, value.unit) for value in run.values]
    known = {
        s.key: s for s in session.scalars(select(Series).filter_by(repo=repo).where(Series.key.in_(keys)))
    }
    for key, value in zip(keys, run.values, strict=True):
        if key not in known:
            known[key] = Series(
                repo=repo, key=key, suite=suite, name=f"{suite}.{value.name}", unit=value.unit
            )
            known[key].instance, known[key].hardware = run.instance, run.hardware.model_dump()
            known[key].higher_is_better = bool(direction.higher_is_better(value.name, value.unit))
            session.add(known[key])
    session.flush()
    return [known[key] for key in keys]


def _store(
    session: Session, series: Sequence[Series], run: Run, depth: int, versions: _Versions, done: Imported
) -> None:
    ids = [each.id for each in series]
    stored = select(Point).filter_by(commit=run.commit, measured_at=run.date).where(Point.series_id.in_(ids))
    known, rows = {point.series_id: point for point in session.scalars(stored)}, []
    for series_id, value in zip(ids, run.values, strict=True):
        earlier = versions.get(series_id)
        is_edited = bool(earlier and value.version and earlier != value.version)
        versions[series_id] = value.version or earlier
        if point := known.get(series_id):
            point.depth = depth
        else:
            where = {"series_id": series_id, "commit": run.commit, "depth": depth, "measured_at": run.date}
            rows.append(where | {"value": value.value, "error": value.error, "benchmark_changed": is_edited})
    if rows:
        session.execute(insert(Point), rows)
    done.added, done.known = done.added + len(rows), done.known + len(known)
    done.series.update(ids)
