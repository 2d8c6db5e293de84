"""Starts the runs that feed the history: after a push to the default branch, and on a schedule."""

import hashlib
import json
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import suppress

from sqlalchemy import and_, or_, select
from sqlalchemy.exc import IntegrityError

from dgl_bot.analysis import edited_benchmarks
from dgl_bot.bot import Bot
from dgl_bot.builds import lifecycle
from dgl_bot.config.pipeline import Pipeline
from dgl_bot.config.schedule import last_occasion
from dgl_bot.planning import regression
from dgl_bot.planning.errors import errors_into
from dgl_bot.planning.sources import Sources
from dgl_bot.scheduling.capacity import Offer
from dgl_bot.store import locks
from dgl_bot.store.models import (
    UNFINISHED,
    BenchmarkRecord,
    Build,
    DroppedCommit,
    HistoryRun,
    Job,
    Series,
)

_Due = Mapping[tuple[str, str], list[str]]
"""Suites, by their instance and the occasion."""


def on_push(bot: Bot, sources: Sources, branch: str, sha: str) -> None:
    if pipeline := sources.usable_pipeline(sha):
        due = defaultdict(list)
        for name, suite in pipeline.suites.items():
            if suite.history and suite.history.push:
                due[suite.history.instance, sha].append(name)
        start(bot, sources, pipeline, branch, sha, due)


def due(bot: Bot, repo: str, pipeline: Pipeline) -> _Due:
    """By their schedules."""
    found = defaultdict(list)
    for name, suite in pipeline.suites.items():
        if suite.history and suite.history.schedule:
            found[suite.history.instance, last_occasion(suite.history.schedule, bot.clock())].append(name)
    return dict(_not_started(bot, repo, found))


def _key(instance: str, occasion: str) -> str:
    return hashlib.sha256(f"{instance} {occasion}".encode()).hexdigest()


def _not_started(bot: Bot, repo: str, due: _Due) -> Iterator[tuple[tuple[str, str], list[str]]]:
    for key, suites in due.items():
        with bot.db.read() as session:
            started = session.scalar(select(HistoryRun.id).filter_by(repo=repo, occasion=_key(*key)))
        if not started:
            yield key, suites


def start(bot: Bot, sources: Sources, pipeline: Pipeline, branch: str, sha: str, due: _Due) -> None:
    for (instance, occasion), suites in _not_started(bot, sources.repo, due):
        depth = int(sources.mirror.git("rev-list", "--count", "--first-parent", sha))
        build = sources.new_build(
            kind="regression",
            event="push" if occasion == sha else "schedule",
            command=json.dumps(["history", instance, sorted(suites)]),
            sha=sha,
            tested_sha=sha,
            base_ref=branch,
            instance=instance,
            trusted=True,
            timeout=pipeline.timeout,
        )
        build.base_sha = _last_measured(bot, sources, build, depth, suites)
        with errors_into(build):
            _add_job(bot, sources, build, pipeline, instance, suites)
        watched = [name for name in suites if (wish := pipeline.suites[name].history) and wish.issues]
        run = HistoryRun(repo=build.repo, occasion=_key(instance, occasion), depth=depth, watched=watched)
        run.edited = _edited(bot, sources, build, pipeline, suites)
        # Another replica may have started it meanwhile.
        with suppress(IntegrityError), bot.change(locks.pull(build.repo, None)) as change:
            lifecycle.start(change, build, None)
            run.build_id = build.id
            change.session.add(run)


def _edited(bot: Bot, sources: Sources, build: Build, pipeline: Pipeline, suites: list[str]) -> list[str]:
    base = build.base_sha or build.sha
    files = sources.mirror.git(
        "diff", "--name-only", "--no-renames", "--diff-filter=a", "-z", base, build.sha
    )
    earlier = found.suites if (found := sources.usable_pipeline(base)) else {}
    with bot.db.read() as session:

        def is_known(beginning: str) -> bool:
            alike = Series.name.startswith(beginning, autoescape=True)
            return (
                session.scalar(select(Series.id).filter_by(repo=build.repo).where(alike).limit(1)) is not None
            )

        return [
            beginning
            for name in suites
            for beginning in edited_benchmarks.beginnings(
                name, pipeline.suites[name], earlier.get(name), files.split("\0")[:-1], is_known
            )
        ]


def _last_measured(bot: Bot, sources: Sources, build: Build, depth: int, suites: list[str]) -> str:
    """The last commit that has values or is being measured; else the parent, or a first commit itself."""
    values = select(BenchmarkRecord.id).join(Job).where(Job.build_id == Build.id)
    measured = values.where(BenchmarkRecord.suite.in_(suites), BenchmarkRecord.head.is_not(None)).exists()
    coming = and_(Build.command == build.command, Build.status.in_(UNFINISHED))
    is_kept = Build.sha.not_in(select(DroppedCommit.sha).filter_by(repo=build.repo))
    alike = select(Build.sha).where(Build.instance == build.instance, is_kept, or_(measured, coming))
    earlier = alike.join(HistoryRun).where(HistoryRun.repo == build.repo, HistoryRun.depth <= depth)
    with bot.db.read() as session:
        last = session.scalar(earlier.order_by(HistoryRun.depth.desc(), HistoryRun.id.desc()).limit(1))
    if last and sources.is_on(build.base_ref, last):
        return last
    return sources.mirror.git("rev-parse", f"{build.sha}^") if depth > 1 else build.sha


def _add_job(
    bot: Bot, sources: Sources, build: Build, pipeline: Pipeline, name: str, suites: list[str]
) -> None:
    with bot.db.read() as session:
        offer = Offer.read(session, bot.settings, build.repo)
    instance = regression.instance_for(offer, name, "history", pipeline, suites)
    base = sources.at(build.base_sha or build.sha)
    regression.add_jobs(
        build,
        pipeline,
        tuple(suites),
        instance,
        sources.at(build.sha),
        base,
        broken_fails=True,
        lists_packages=True,
    )
    build.is_partial = False  # On the default branch no merge waits for the status.
