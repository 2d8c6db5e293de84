"""Metrics that are read from the database when they are asked for, and so are the same on every replica.

None names a repository, since the route is open.
"""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from prometheus_client.core import GaugeMetricFamily, Metric
from sqlalchemy import func, select
from sqlalchemy.exc import DatabaseError
from sqlalchemy.orm import Session

from dgl_bot.bot import Bot
from dgl_bot.scheduling import capacity
from dgl_bot.scheduling.queue import heads
from dgl_bot.store.models import Announcement, Attempt, Delivery, Job, Machine, Replica
from dgl_bot.store.models.replicas import ABSENT
from dgl_bot.store.served import removed_repositories


@dataclass
class Gauges:
    bot: Bot

    def collect(self) -> Iterator[Metric]:
        now = self.bot.clock()
        try:
            with self.bot.db.read() as session:
                found = [*self._jobs(session, now), *_messages(session, now)]
        except DatabaseError:
            found = []
        yield _gauge(
            "database_up", "Whether the database answers, undamaged", bool(found) and not self.bot.db.damage
        )
        yield from found

    def _jobs(self, session: Session, now: float) -> Iterator[Metric]:
        runners = capacity.expected_runners(self.bot, session, now)
        online = Counter(",".join(runner.labels) for runner in runners if capacity.is_online(runner, now))
        # A series that vanished would look like a failed scrape, so idle runners' labels get a zero.
        depths, waits = Counter(dict.fromkeys(online, 0)), dict.fromkeys(online, 0.0)
        labels = {head.queue: ",".join(head.labels) for head in heads(session)}
        queues = select(Job.queue, func.count(), func.min(Job.queued_at)).filter_by(status="queued")
        for queue, count, since in session.execute(queues.group_by(Job.queue)):
            depths[labels[queue]] += count
            waits[labels[queue]] = max(waits.get(labels[queue], 0), now - (since or now))
        yield _by_labels("queue_depth", "Jobs that wait for a runner", depths)
        yield _by_labels("queue_oldest_seconds", "How long the oldest of them has waited", waits)
        yield _by_labels("runners_online", "Runners heard from lately", online)
        running = session.scalars(select(func.count(Attempt.id)).filter_by(status="running")).one()
        yield _gauge("jobs_running", "Jobs on a runner", running)
        yield self._machines(session)
        present = select(func.count()).where(Replica.seen_at > now - ABSENT)
        yield _gauge("replicas", "Replicas heard from lately", session.scalars(present).one())

    def _machines(self, session: Session) -> Metric:
        counts = {name: 0 for name, instance in self.bot.settings.instances.items() if instance.on_demand}
        live = select(Machine.instance, func.count()).filter_by(ended_at=None).group_by(Machine.instance)
        counts.update((name, count) for name, count in session.execute(live))
        return _by_labels("machines", "Machines on demand that are wanted or running", counts, "name")


def _messages(session: Session, now: float) -> Iterator[Metric]:
    removed = removed_repositories(session)  # their rows wait for them to come back
    for name, table in (("inbox", Delivery), ("outbox", Announcement)):
        pending = select(func.count(), func.min(table.created_at)).where(table.state == "pending")
        pending = pending.where(table.repo.not_in(removed))
        count, since = session.execute(pending).one()
        yield _gauge(f"{name}_pending", f"Rows of the {name} that wait", count)
        yield _gauge(f"{name}_oldest_seconds", "The age of the oldest of them", now - (since or now))
        failed = session.scalars(select(func.count()).where(table.state == "failed")).one()
        yield _gauge(f"{name}_failed", f"Rows of the {name} given up on, until retention takes them", failed)


def _gauge(name: str, meaning: str, value: float) -> Metric:
    return GaugeMetricFamily(f"dgl_bot_{name}", meaning, value)


def _by_labels(name: str, meaning: str, values: Mapping[str, float], label: str = "labels") -> Metric:
    family = GaugeMetricFamily(f"dgl_bot_{name}", meaning, labels=[label])
    for labels, value in sorted(values.items()):
        family.add_metric([labels], value)
    return family
