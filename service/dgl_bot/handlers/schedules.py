"""Starts what a pipeline file schedules: its stages, and its suites' history runs."""

import structlog
from sqlalchemy import select
from sqlalchemy.orm import Session

from dgl_bot.bot import Bot
from dgl_bot.builds import lifecycle
from dgl_bot.config.pipeline import Pipeline
from dgl_bot.config.schedule import last_occasion
from dgl_bot.forges.protocol import ForgeError
from dgl_bot.git import GitError
from dgl_bot.handlers import history_runs
from dgl_bot.planning import ci, stages
from dgl_bot.planning.errors import UnbuildableError
from dgl_bot.planning.sources import Sources
from dgl_bot.store import locks
from dgl_bot.store.models import Build, Repository

log = structlog.get_logger()


class Schedules:
    """Of the times that passed while the service was down, only the last one is made up for."""

    def __init__(self, bot: Bot, repo: str) -> None:
        self._bot, self._repo = bot, repo
        self._read_for: str | None = None
        self._pipeline: Pipeline | None = None
        """The last that could be read. A nightly build of a broken one is to fail, and not to stay away."""
        self._started: str | None = None

    def tick(self) -> None:
        with self._bot.db.read() as session:
            tip = session.scalar(select(Repository.tip).filter_by(repo=self._repo))
        try:
            if tip and self._bot.leads(self._repo):
                self._check(tip)
        except (ForgeError, GitError, UnbuildableError) as error:
            log.warning("schedules not checked", repo=self._repo, error=str(error))

    def _check(self, polled_tip: str) -> None:
        bot, known = self._bot, self._pipeline
        if self._read_for == polled_tip and not (
            known and (self._due() or history_runs.due(bot, self._repo, known))
        ):
            return
        sources = Sources(bot, self._repo)
        branch = sources.info.default_branch
        pipeline = sources.usable_pipeline(sha := sources.tip(branch))
        self._read_for, self._pipeline = polled_tip, pipeline or known
        if command := self._due():
            build = ci.plan_ref(sources, "schedule", branch, sha, command)
            with bot.change(locks.pull(self._repo, None)) as change:
                if build and not self._has_started(change.session, command):
                    lifecycle.start(change, build, None)
            self._started = command
        if pipeline:
            history_runs.start(
                bot, sources, pipeline, branch, sha, history_runs.due(bot, self._repo, pipeline)
            )
        elif known:
            self._pipeline = known.model_copy(update={"suites": {}})

    def _due(self) -> str | None:
        """The command of the build that is."""
        pipeline = self._pipeline
        if not (pipeline and pipeline.schedule and stages.has_any(pipeline, "schedule")):
            return None
        command = f"schedule {last_occasion(pipeline.schedule, self._bot.clock())}"
        return None if command == self._started else command

    def _has_started(self, session: Session, command: str) -> bool:
        alike = select(Build.id).filter_by(repo=self._repo, kind="ci", pull_id=None, command=command)
        return session.scalar(alike.order_by(Build.id.desc()).limit(1)) is not None
