"""What the runners are doing, and why each job that has not started is waiting."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from typing import Literal

from sqlalchemy import Select, select
from sqlalchemy.orm import Session, contains_eager, joinedload

from dgl_bot.bot import Bot
from dgl_bot.reports import waits
from dgl_bot.scheduling import capacity, offers, queue
from dgl_bot.scheduling.eligibility import can_take
from dgl_bot.scheduling.job_access import secrets_for
from dgl_bot.store.models import Attempt, Build, Job, Runner, Token

WaitReason = Literal["needs", "machine", "no_runner", "untrusted", "paused", "unable", "busy", "next"]
_NOT_STARTED = ("waiting", "queued")


@dataclass(frozen=True)
class RunnerState:
    runner: Runner
    online: bool
    jobs: list[Job]
    """Those that it is running."""
    paused: str | None
    """Why it takes no jobs."""


@dataclass(frozen=True)
class Wait:
    job: Job
    place: int | None
    """Among the queued jobs with the same labels, from 1."""
    reason: WaitReason
    message: str


def present_runners() -> Select[Runner]:
    """All but those whose token was revoked, which can never come back."""
    return select(Runner).join(Token).where(Token.revoked_at.is_(None))


def runner_states(bot: Bot, session: Session, runners: Iterable[Runner]) -> list[RunnerState]:
    running = select(Attempt).filter_by(status="running").order_by(Attempt.id)
    jobs = defaultdict(list)
    for attempt in session.scalars(running.options(joinedload(Attempt.job).joinedload(Job.build))):
        jobs[attempt.runner_id].append(attempt.job)
    now = bot.clock()
    return [RunnerState(r, capacity.is_online(r, now), jobs[r.id], _pause(r, now)) for r in runners]


def _pause(runner: Runner, now: float) -> str | None:
    return runner.paused or (waits.RESTING if offers.is_resting(runner, now) else None)


def waiting_jobs(
    bot: Bot, session: Session, repos: Collection[str], after: int | None = None, limit: int = 100
) -> list[Wait]:
    """Oldest first."""
    not_started = select(Job.id, Job.build_id).where(Job.status.in_(_NOT_STARTED), Job.id > (after or 0))
    few = not_started.cte().prefix_with("MATERIALIZED")
    # Written so that no index on `repo` is of use: the queue is far shorter than a repository's history.
    query = select(Job).join(few, few.c.id == Job.id).join(Job.build).where(Build.repo.concat("").in_(repos))
    query = query.options(contains_eager(Job.build).selectinload(Build.jobs))
    return _explain(bot, session, session.scalars(query.order_by(Job.id).limit(limit)).all())


def of_build(bot: Bot, session: Session, build: Build) -> list[Wait]:
    return _explain(bot, session, [job for job in build.jobs if job.status in _NOT_STARTED])


def _explain(bot: Bot, session: Session, jobs: Sequence[Job]) -> list[Wait]:
    if not jobs:
        return []
    online = [s for s in runner_states(bot, session, session.scalars(present_runners()).all()) if s.online]
    places = queue.places(session)
    offered = offers.Offers(bot.settings, session, bot.clock())
    clearing = {offered.runner_to_clear(head) for head in queue.heads(session) if head.is_comparison}
    return [Wait(job, places.get(job.id), *_why(job, online, offered, clearing)) for job in jobs]


def _why(
    job: Job, online: list[RunnerState], offered: offers.Offers, clearing: Collection[int | None]
) -> tuple[WaitReason, str]:
    settings = offered.settings
    if job.status == "waiting":
        return "needs", waits.needs(job)
    able = [state for state in online if can_take(state.runner, job, settings) and not state.paused]
    able = [state for state in able if not offered.is_left_to_others(state.runner, job)]
    if any(_has_room(state, job) and not (state.jobs and state.runner.id in clearing) for state in able):
        return "next", waits.NEXT
    if instances := capacity.instances_for(job, settings):
        return "machine", waits.machine(instances)
    if able:
        return "busy", waits.busy(len(able))
    fitting = [state.runner for state in online if _fits(state.runner, job)]
    if not fitting:
        return "no_runner", waits.no_runner(job)
    if not job.build.trusted:
        fitting = [runner for runner in fitting if runner.sandbox or runner.token.untrusted]
    if not fitting:
        return "untrusted", waits.untrusted(job.labels)
    if paused := [runner.name for runner in fitting if _pause(runner, offered.now)]:
        return "paused", waits.paused(paused)
    return "unable", waits.unable(job, bool(secrets_for(settings, job)))


def _has_room(state: RunnerState, job: Job) -> bool:
    """A comparison shares its runner with nothing."""
    alone = any(one.work["kind"] == "benchmarks" for one in (job, *state.jobs))
    return len(state.jobs) < (1 if alone else state.runner.slots)


def _fits(runner: Runner, job: Job) -> bool:
    standing = runner.token.job_id is None
    return standing and runner.token.covers(job.build.repo) and set(job.labels) <= set(runner.labels)
