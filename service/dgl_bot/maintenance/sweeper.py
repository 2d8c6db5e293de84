"""What no event announces: lapsed leases, time-outs, and jobs that no runner can take.

It looks at running attempts and the first job of each queue, and locks only what needs a change.
"""

from collections.abc import Iterator

from sqlalchemy import bindparam, or_, select
from sqlalchemy.exc import OperationalError
from sqlalchemy.orm import Session, selectinload

from dgl_bot.bot import Bot, Change
from dgl_bot.builds import lifecycle, verdicts
from dgl_bot.reports import causes
from dgl_bot.scheduling import queue
from dgl_bot.scheduling.capacity import TIME_TO_RECONNECT, served_test
from dgl_bot.store import locks
from dgl_bot.store.database import retried
from dgl_bot.store.models import UNFINISHED, Attempt, Build, Job
from dgl_bot.store.served import removed_repositories

# A runner enforces its stage's timeout; this is for one that keeps its lease and yet never reports.
_TIMEOUT_GRACE = 600

_NOW = bindparam("now", type_=Attempt.lease_until.type)
_RUNNING = select(Job.build_id).join(Job.attempts).where(Attempt.status == "running")
_LAPSED = _RUNNING.where(
    or_(
        Attempt.lease_until < _NOW,
        Attempt.started_at + Attempt.outage_seconds + Job.timeout + _TIMEOUT_GRACE < _NOW,
    )
)
_OLDER_THAN_TIMEOUT = _RUNNING.join(Build).where(Build.started_at + Build.timeout < _NOW)
_WITH_ATTEMPTS = selectinload(Build.jobs).selectinload(Job.attempts)


def sweep(bot: Bot, now: float) -> None:
    with bot.db.read() as session:
        is_served = served_test(bot, session, now)
        due = {*session.scalars(_LAPSED, {"now": now}), *_overrunning(session, now)}
        orphans = set(_of_removed_repositories(bot, session, now))
        for head in queue.heads(session):
            due.update(_misjudged(bot, session, head, is_served(head), now))
    failures = []
    bot.spared = {build: time for build, time in bot.spared.items() if 0 <= now - time < TIME_TO_RECONNECT}
    for build_id in sorted((due | orphans) - bot.spared.keys()):
        try:
            _tend(bot, build_id, build_id in orphans)
        except Exception as error:  # one odd build must not hold up the others
            failures.append(error)
            if isinstance(error, OperationalError):
                bot.spared[build_id] = bot.clock()
    if failures:
        raise failures[0]


def _of_removed_repositories(bot: Bot, session: Session, now: float) -> Iterator[int]:
    """Not at once, since a replica that serves them may be about to start."""
    if now - bot.started_at >= bot.settings.runner_wait and (removed := removed_repositories(session)):
        yield from session.scalars(
            select(Build.id).where(Build.status.in_(UNFINISHED), Build.repo.in_(removed))
        )


def _overrunning(session: Session, now: float) -> Iterator[int]:
    if suspects := set(session.scalars(_OLDER_THAN_TIMEOUT, {"now": now})):
        builds = session.scalars(select(Build).where(Build.id.in_(suspects)).options(_WITH_ATTEMPTS))
        yield from (build.id for build in builds if _overruns(build, now))


def _misjudged(bot: Bot, session: Session, head: Job, is_served: bool, now: float) -> Iterator[int]:
    """The builds with a job in this queue that has got or lost its runners, or has waited long enough."""
    if is_served:
        conditions = [Job.unserved_since >= 0]
    else:
        conditions = [Job.unserved_since.is_(None)]
        if (limit := now - bot.settings.runner_wait) >= bot.started_at:
            conditions.append(Job.unserved_since <= limit)
    for condition in conditions:
        yield from session.scalars(
            select(Job.build_id).filter_by(status="queued", queue=head.queue).where(condition)
        )


@retried
def _tend(bot: Bot, build_id: int, is_orphan: bool) -> None:
    with bot.change(locks.ROWS) as change:
        change.lock_build(build_id)
        build = change.session.get_one(Build, build_id, options=[_WITH_ATTEMPTS])
        for attempt in [attempt for job in build.jobs for attempt in job.attempts]:
            _end_if_lapsed(change, attempt)
        if build.status not in UNFINISHED:
            return
        if is_orphan:
            lifecycle.finish(change, build, "cancelled", "removed", causes.REMOVED)
        elif build.timeout and _overruns(build, change.now):
            lifecycle.outrun(change, build, build.timeout)
        else:
            lifecycle.check_runners(change, build)


def _end_if_lapsed(change: Change, attempt: Attempt) -> None:
    if attempt.status != "running":
        return
    if attempt.lease_until < change.now:
        lifecycle.lose(change, attempt, causes.runner_silent(attempt.runner.name))
    elif attempt.seconds(change.now) > attempt.job.timeout + _TIMEOUT_GRACE:
        if verdicts.has_begun(change.session, attempt.job):
            lifecycle.time_out(change, attempt.job)
        else:  # It may have passed long ago, and be stuck in an upload.
            lifecycle.give_up(change, attempt.job, "lost", causes.never_reported(attempt.runner.name))


def _overruns(build: Build, now: float) -> bool:
    return build.timeout is not None and build.seconds_used(now) > build.timeout
