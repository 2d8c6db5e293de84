"""Fair queueing: which waiting job is next.

Jobs of one repository that the same runners can take form a queue. Queues take turns, the one that was served
longest ago first. Within a queue, pull requests take turns: each job has the number of its round.
Nothing here reads more than one job of each queue, except to count places.
"""

import hashlib
import json
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

from sqlalchemy import ScalarSelect, Select, bindparam, func, select
from sqlalchemy.orm import Session, aliased, joinedload

from dgl_bot.bot import Change
from dgl_bot.config.settings import Settings
from dgl_bot.scheduling.job_access import secrets_for
from dgl_bot.store.models import Attempt, Job, Runner

JOBS_TOPIC = "jobs"


def _queue_of(job: Job, settings: Settings) -> str:
    """All that `offers` asks of a job. Were something missing, a job could hold up those behind it."""
    traits = [
        *(job.build.repo, job.build.trusted, job.labels, job.instance, job.work["kind"]),
        *(
            sorted(job.needed_capabilities | job.pythons),
            job.work.get("gpus"),
            bool(secrets_for(settings, job)),
        ),
        *sorted({attempt.runner_id for attempt in job.attempts} if job.started_at else ()),
    ]
    return hashlib.blake2b(json.dumps(traits).encode(), digest_size=12).hexdigest()


def _by_queue(jobs: Sequence[Job], settings: Settings) -> dict[str, list[Job]]:
    found: dict[str, list[Job]] = {}
    for job in jobs:
        found.setdefault(_queue_of(job, settings), []).append(job)
    return found


def _last_served(queue: Any) -> ScalarSelect[Any]:
    return (
        select(func.max(Attempt.id)).where(Attempt.queue == queue).correlate_except(Attempt).scalar_subquery()
    )


_served, _QUEUE = aliased(Attempt), bindparam("queue", type_=Job.queue.type)
_IS_LAST_SERVED = _served.id == _last_served(_QUEUE)


def _rounds() -> Select[int, int]:
    """A queue's present round, and the last one in which a pull request has a job."""
    present = select(Job.turn).join(_served).where(_IS_LAST_SERVED)
    own = select(func.max(Job.turn)).where(Job.queue == _QUEUE, Job.party == bindparam("party"))
    return select(present.scalar_subquery(), own.where(Job.status == "queued").scalar_subquery())


def _heads() -> Select[int, int]:
    """When each queue was last served, and its first job. It hops along the index from queue to queue."""
    queued = aliased(Job)
    first_queue = select(func.min(queued.queue).label("name")).where(queued.status == "queued")
    queues = first_queue.cte("queues", recursive=True)
    following = first_queue.where(queued.queue > queues.c.name).scalar_subquery()
    queues = queues.union_all(select(following).where(queues.c.name.is_not(None)))
    head = select(queued.id).where(queued.status == "queued", queued.queue == queues.c.name)
    head = head.order_by(queued.turn, queued.id).limit(1)
    found = select(func.coalesce(_last_served(queues.c.name), 0), head.scalar_subquery())
    return found.select_from(queues).where(queues.c.name.is_not(None))


_ROUNDS, _HEADS = _rounds(), _heads()
_JOBS = (
    select(Job)
    .where(Job.id.in_(bindparam("ids", expanding=True)))
    .options(joinedload(Job.build, innerjoin=True))
)
_LAST_RUNNER = select(Runner).join(_served).where(_IS_LAST_SERVED)


def enqueue(change: Change, jobs: Sequence[Job]) -> None:
    """Of one build. Each joins the round after its pull request's last; a second try, the present one."""
    for queue, alike in _by_queue(jobs, change.bot.settings).items():
        party = alike[0].build.pull_id or 0
        present, own = change.session.execute(_ROUNDS, {"queue": queue, "party": party}).one()
        for turn, job in enumerate(alike, max(present or 0, own or 0) + 1):
            job.turn = (present or 0) if job.queued_at else turn
            job.status, job.queued_at, job.queue, job.party = "queued", change.now, queue, party
    change.wake.add(JOBS_TOPIC)


def heads(session: Session) -> Sequence[Job]:
    """The first job of each queue, in the order in which they are offered to a runner."""
    ids = [job_id for _, job_id in sorted(map(tuple, session.execute(_HEADS)))]
    # In one query, PostgreSQL would expect a hundred queues, and scan the jobs for them.
    jobs: Iterable[Job] = session.scalars(_JOBS, {"ids": ids}) if ids else []
    ordered = sorted(jobs, key=lambda job: ids.index(job.id))
    return sorted(ordered, key=lambda job: _would_overtake(job, ordered))


def _would_overtake(job: Job, others: Sequence[Job]) -> bool:
    """A comparison holds its runner for long, so it lets its repository's older stages go first."""
    return job.work["kind"] != "stage" and any(
        other.work["kind"] == "stage" and other.id < job.id and other.build.repo == job.build.repo
        for other in others
    )


def last_runner(session: Session, queue: str | None) -> Runner | None:
    """The one that took the latest job from a queue."""
    return session.scalar(_LAST_RUNNER, {"queue": queue})


def places(session: Session) -> dict[int, int]:
    """Each queued job's place, from 1, among those with its labels, if no others arrive. By the job's id."""
    queues = {head.queue: (order, (*head.labels, head.instance)) for order, head in enumerate(heads(session))}
    rounds: Counter[str | None] = Counter()
    coming = []
    queued = select(Job.id, Job.queue).filter_by(status="queued").order_by(Job.turn, Job.id)
    for job_id, queue in session.execute(queued):
        rounds[queue] += 1
        # A writer on PostgreSQL may see a queue appear between the two reads.
        order, rivals = queues.get(queue, (len(queues), queue))
        coming.append((rounds[queue], order, rivals, job_id))
    found, taken = {}, Counter[object]()
    for _, _, rivals, job_id in sorted(coming, key=lambda job: job[:2]):
        taken[rivals] += 1
        found[job_id] = taken[rivals]
    return found
