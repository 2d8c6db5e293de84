"""What the values of a series do not tell: whether it is still measured, and the commits of a step.

A replica's mirror is read as it is. Nothing is fetched for a page.
"""

import json
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

from sqlalchemy import func, select
from sqlalchemy.orm import Session

from dgl_bot.analysis.steps import ChangePoint
from dgl_bot.config import reader
from dgl_bot.config.pipeline import FILE_NAME, Pipeline, read_pipeline
from dgl_bot.git import GitError
from dgl_bot.mirrors.mirror import FetchError, Mirror, TooLargeError
from dgl_bot.store.models import Build, DroppedCommit, HistoryRun, Point, Series

_MOST_SUBJECTS = 10


@dataclass(frozen=True)
class Lapse:
    """Why a series' newest value is not that of the branch."""

    run: Build | None
    """The later run that gave it no value. None if the pipeline file no longer has its suite measured."""


@dataclass(frozen=True)
class Coverage:
    last_runs: dict[tuple[str, str], Build]
    """The last that ran to its end, by instance and suite."""
    pipeline: Pipeline | None

    @classmethod
    def read(cls, session: Session, mirror: Mirror, repo: str) -> "Coverage":
        last = select(func.max(Build.id)).join(HistoryRun).where(HistoryRun.repo == repo)
        last = last.where(Build.sha.not_in(select(DroppedCommit.sha).filter_by(repo=repo)))
        last = last.where(Build.status.in_(("succeeded", "failed", "error"))).group_by(Build.command)
        runs = session.scalars(select(Build).where(Build.id.in_(last)).order_by(Build.id)).all()
        by_suite = {(run.instance or "", suite): run for run in runs for suite in json.loads(run.command)[2]}
        return cls(by_suite, _pipeline(mirror, runs[-1].base_ref) if runs else None)

    def lapse(self, series: Series, points: Sequence[Point]) -> Lapse | None:
        if self.pipeline:
            suite = self.pipeline.suites.get(series.suite)
            if not suite or not suite.history:
                return Lapse(None)
        run = self.last_runs.get((series.instance, series.suite))
        is_missed = run and all((point.build_id or 0) < run.id for point in points)
        return Lapse(run) if is_missed else None


def _pipeline(mirror: Mirror, branch: str) -> Pipeline | None:
    with suppress(GitError, FetchError, TooLargeError, reader.FileError):
        if mirror.exists and (tip := mirror.tip(branch)):
            data = mirror.read(tip, FILE_NAME, reader.MAX_BYTES)
            return None if data is None else read_pipeline(data)
    return None


@dataclass(frozen=True)
class Span:
    count: int
    subjects: list[tuple[str, str]]
    """The newest commits, each with its subject."""


def span_of(mirror: Mirror, change: ChangePoint) -> Span | None:
    """The branch's own commits in a step, so that a merge counts as one. None if the mirror lacks them."""
    ends = change.before.commit, change.after.commit
    with suppress(GitError, FetchError):
        if mirror.has_all(ends):
            walk = "--first-parent", "--end-of-options", "..".join(ends), "--"
            lines = mirror.git("log", f"--max-count={_MOST_SUBJECTS}", "--format=%H %s", *walk).split("\n")
            subjects = [(sha, subject) for sha, _, subject in (line.partition(" ") for line in lines) if sha]
            return Span(int(mirror.git("rev-list", "--count", *walk)), subjects)
    return None
