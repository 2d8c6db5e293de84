"""Every change of a machine's row. Nothing here calls an engine."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial

import structlog
from sqlalchemy import func, select, update
from sqlalchemy.orm import Session, joinedload, selectinload

from dgl_bot.bot import Bot, Change
from dgl_bot.builds import announcements, lifecycle
from dgl_bot.fleet import sites
from dgl_bot.reports import machines as words
from dgl_bot.scheduling import capacity
from dgl_bot.scheduling.eligibility import can_take
from dgl_bot.store import locks
from dgl_bot.store.models import Attempt, Ending, Job, Machine, Site

VISIT_TOPIC = "sites"
MAX_FALSE_STARTS = 3
_FAILURES = ("refused", "late", "broken")
"""After one of these, a job tries what else can take it."""
LIVE = (
    select(Machine)
    .filter_by(ended_at=None)
    .order_by(Machine.id)
    .options(
        joinedload(Machine.site),
        selectinload(Machine.runners),
        joinedload(Machine.job).joinedload(Job.build),
        joinedload(Machine.job).selectinload(Job.attempts).joinedload(Attempt.runner),
    )
)

log = structlog.get_logger()


def service_url(bot: Bot, instance_name: str) -> str:
    instance = bot.settings.instances.get(instance_name)
    return (instance and instance.service_url) or bot.links.public_url


@contextmanager
def changing(bot: Bot, machine: Machine) -> Iterator[tuple[Change, Machine]]:
    """A transaction that holds the machine's build, and the machine as it is now."""
    with bot.change(locks.of_build(machine.job.build)) as change:
        yield change, change.session.get_one(Machine, machine.id)


@contextmanager
def on_its_own(machine: Machine) -> Iterator[None]:
    """A fault with one machine must not keep the others running."""
    try:
        yield
    except Exception:
        log.exception("a machine cannot be looked after", machine=machine.name)


def failures(session: Session) -> set[tuple[int, str]]:
    """The queued jobs, each with the instances that have failed it."""
    failed = select(Machine.job_id, Machine.instance).where(Machine.ending.in_(_FAILURES))
    return {(job_id, name) for job_id, name in session.execute(failed.join(Job).filter_by(status="queued"))}


def call_visit(change: Change, machine: Machine) -> None:
    change.session.execute(update(Site).filter_by(id=machine.site_id).values(due_at=0))
    change.wake.add(VISIT_TOPIC)


def review(bot: Bot) -> None:
    """Ends the machines whose job, or time, is over, and tells of those in trouble."""
    with bot.db.read() as session:
        due = [machine for machine in session.scalars(LIVE).all() if _next_step(bot, machine, bot.clock())]
    for seen in due:
        with on_its_own(seen), changing(bot, seen) as (change, machine):
            if step := _next_step(bot, machine, change.now):
                step(change, machine)


def _next_step(bot: Bot, machine: Machine, now: float) -> Callable[[Change, Machine], None] | None:
    attempt, launched_at = machine.attempt, machine.launched_at
    if machine.ended_at is not None:
        return None
    if attempt and attempt.status != "running":
        return partial(_end, ending="done")
    if not attempt and machine.job.status != "queued":
        return partial(_end, ending="unneeded")
    if now - (launched_at or machine.created_at) >= machine.lifetime:
        return _expire
    if attempt:
        return None
    if (
        not launched_at
        and sites.address_of(bot.settings.instances.get(machine.instance)) != machine.site.address
    ):
        return partial(_end, ending="unneeded")
    for runner in machine.runners:
        if lacking := machine.job.needed_capabilities - set(runner.capabilities):
            return partial(_fail, ending="refused", message=words.incapable(machine.instance, lacking))
    is_late = now - (launched_at or machine.created_at) >= machine.start_timeout
    if is_late and now - bot.started_at >= capacity.TIME_TO_RECONNECT:
        return _give_up_waiting
    if machine.troubled_at and not machine.told and now - machine.troubled_at >= machine.tell_after:
        return _tell
    return None


def note_trouble(change: Change, machine: Machine, trouble: str | None) -> None:
    machine.trouble, machine.troubled_at = trouble, (machine.troubled_at or change.now) if trouble else None


def refuse(change: Change, machine: Machine, cause: str) -> None:
    """Its engine will never start it."""
    if machine.ended_at is None and not machine.attempt:
        machine.trouble = cause
        _fail(change, machine, "refused", words.refused(machine.instance, cause))


def vanish(change: Change, machine: Machine, cause: str, last_words: str) -> None:
    """It ended by itself. Its job, if that is unfinished, gets another one a bounded number of times."""
    if machine.ended_at is not None:
        return
    machine.trouble = cause
    if attempt := machine.attempt:
        _end(change, machine, "vanished" if attempt.status == "running" else "done")
        if attempt.status == "running":
            lifecycle.lose(change, attempt, words.ended_midway(machine.name, cause))
        return
    earlier = (
        select(func.count())
        .select_from(Machine)
        .filter_by(job_id=machine.job_id, instance=machine.instance, ending="false_start")
    )
    if change.session.scalars(earlier).one() + 1 < MAX_FALSE_STARTS:
        _end(change, machine, "false_start")
    else:
        message = words.false_starts(machine, MAX_FALSE_STARTS, cause, last_words)
        _fail(change, machine, "broken", message)


def run_out_of_memory(change: Change, machine: Machine) -> None:
    """Another of its size would do the same, so its job gets none."""
    if machine.ended_at is not None:
        return
    attempt, message = machine.attempt, words.out_of_memory(machine.instance)
    machine.trouble = message
    if not attempt:
        _fail(change, machine, "broken", message)
    elif attempt.status == "running":
        _end(change, machine, "vanished")
        lifecycle.give_up(change, machine.job, "lost", message)
    else:
        _end(change, machine, "done")


def _tell(change: Change, machine: Machine) -> None:
    """Once for each build and instance: its other stages are most likely in the same trouble."""
    build = machine.job.build
    told = (
        select(Machine.id)
        .filter_by(instance=machine.instance, told=True)
        .join(Job)
        .filter_by(build_id=build.id)
    )
    if _has_other_hope(change, machine):
        log.warning("a machine is in trouble", machine=machine.name, trouble=machine.trouble)
    elif build.pull and change.session.scalar(told.limit(1)) is None:
        left = (machine.launched_at or machine.created_at) + machine.start_timeout - change.now
        announcements.say(change, build.pull, words.waiting(machine, left))
    machine.told = True


def _give_up_waiting(change: Change, machine: Machine) -> None:
    url = service_url(change.bot, machine.instance)
    _fail(change, machine, "late", words.never_came(machine, url))


def _expire(change: Change, machine: Machine) -> None:
    if not machine.attempt:
        _fail(change, machine, "late", words.expired(machine))
        return
    _end(change, machine, "expired")
    lifecycle.give_up(change, machine.job, "timeout", words.expired(machine))


def _fail(change: Change, machine: Machine, ending: Ending, message: str) -> None:
    _end(change, machine, ending)
    if machine.job.status == "queued" and not _has_other_hope(change, machine):
        lifecycle.give_up(change, machine.job, "no_runner", message)


def _has_other_hope(change: Change, machine: Machine) -> bool:
    """Whether another instance, or a standing runner that is only busy, may yet take its job."""
    job, settings, failed = machine.job, change.bot.settings, failures(change.session)
    others = (name for name in capacity.instances_for(job, settings) if name != machine.instance)
    runners = capacity.expected_runners(change.bot, change.session, change.now)
    return any((job.id, name) not in failed for name in others) or any(
        can_take(runner, job, settings) for runner in runners
    )


def _end(change: Change, machine: Machine, ending: Ending) -> None:
    machine.ending, machine.ended_at, machine.token.revoked_at = ending, change.now, change.now
    call_visit(change, machine)
    log.info("machine ended", machine=machine.name, ending=ending, trouble=machine.trouble)
