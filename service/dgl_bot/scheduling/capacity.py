"""Which runners there are, and which machines a repository can count on."""

import re
from collections.abc import Callable, Collection
from dataclasses import dataclass
from functools import cache, partial

from sqlalchemy import select
from sqlalchemy.orm import Session

from dgl_bot.bot import Bot
from dgl_bot.config.instances import Instance
from dgl_bot.config.settings import Settings
from dgl_bot.scheduling import queue
from dgl_bot.scheduling.eligibility import can_take
from dgl_bot.store.models import Job, Runner, Token
from dgl_runner.protocol import MAX_WAIT

_BUILT_IN_LABELS = ("cpu", "gpu", "win64")
_EC2_TYPE = re.compile(r"(?:(?P<gpu>gr?|p)|[cmrt])[0-9][a-z0-9-]{0,20}\.[a-z0-9-]{1,20}")
_SILENCE_UNTIL_OFFLINE = MAX_WAIT + 30
TIME_TO_RECONNECT = 30
_STANDING = select(Runner).join(Token).filter_by(job_id=None, revoked_at=None)


def is_online(runner: Runner, now: float) -> bool:
    return not runner.has_left and now - runner.seen_at < _SILENCE_UNTIL_OFFLINE


def online_runners(session: Session, now: float) -> list[Runner]:
    is_heard = Runner.seen_at > now - _SILENCE_UNTIL_OFFLINE
    return list(session.scalars(_STANDING.where(is_heard, ~Runner.has_left)))


def expected_runners(bot: Bot, session: Session, now: float) -> list[Runner]:
    """Those online. Just after a start of the service, all that it knows: they have yet to reconnect."""
    just_started = now - bot.started_at < TIME_TO_RECONNECT
    return list(session.scalars(_STANDING)) if just_started else online_runners(session, now)


def instances_for(job: Job, settings: Settings) -> list[str]:
    """Those that may start a machine for a job, in the order of the settings."""

    def fits(name: str, instance: Instance) -> bool:
        if job.instance:
            return name == job.instance
        # A pod has neither Docker nor a sandbox.
        unable = instance.kubernetes and job.needed_capabilities
        return _offered(name, instance).issuperset(job.labels) and not unable

    return [
        name for name, instance in settings.instances.items() if instance.on_demand and fits(name, instance)
    ]


def _offered(name: str, instance: Instance) -> set[str]:
    """The labels with which a pipeline can ask for an instance."""
    if not instance.on_demand:
        return set(instance.labels)
    return {name, *instance.labels} if instance.ci else set()


def is_served(job: Job, runners: Collection[Runner], settings: Settings) -> bool:
    """Whether something will come for a queued job."""
    return any(can_take(runner, job, settings) for runner in runners) or bool(instances_for(job, settings))


@dataclass(frozen=True)
class Offer:
    """The machines that a repository can count on, online or not."""

    instances: dict[str, Instance]
    label_sets: list[set[str]]

    @classmethod
    def read(cls, session: Session, settings: Settings, repo: str) -> "Offer":
        tokens = session.scalars(select(Token).filter_by(role="runner", job_id=None, revoked_at=None))
        runners = session.scalars(_STANDING)
        declared = [
            *(_offered(name, instance) for name, instance in settings.instances.items()),
            *(token.labels for token in tokens if token.covers(repo)),
            *(runner.labels for runner in runners if runner.token.covers(repo)),
        ]
        return cls(settings.instances, [set(labels) for labels in declared])

    def includes(self, labels: Collection[str]) -> bool:
        return any(offered.issuperset(labels) for offered in self.label_sets)

    @property
    def labels(self) -> list[str]:
        return sorted(set(_BUILT_IN_LABELS).union(*self.label_sets))

    def resolve(self, name: str) -> Instance | None:
        if name in self.instances:
            return self.instances[name]
        if name in self.labels:
            return Instance(labels=[name])
        if shaped := _EC2_TYPE.fullmatch(name):
            return Instance(labels=["gpu" if shaped["gpu"] else "cpu"])
        return None


def served_test(bot: Bot, session: Session, now: float) -> Callable[[Job], bool]:
    """The runner that last served a job's queue mostly will do, which spares loading all the others."""
    last_runner = cache(partial(queue.last_runner, session))
    all_runners = cache(partial(expected_runners, bot, session, now))

    def test(job: Job) -> bool:
        last = last_runner(job.queue)
        if last and is_online(last, now) and is_served(job, [last], bot.settings):
            return True
        return is_served(job, all_runners(), bot.settings)

    return test
