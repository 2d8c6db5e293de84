"""Which queued jobs get a machine. This only adds rows: `visits` carries them out."""

import re
import secrets
from collections import Counter

from sqlalchemy import func, select
from sqlalchemy.orm import Session, contains_eager

from dgl_bot.bot import Bot, Change
from dgl_bot.fleet import machines, sites
from dgl_bot.scheduling import capacity
from dgl_bot.scheduling.eligibility import can_take
from dgl_bot.store.models import Build, Job, Machine, Token
from dgl_bot.store.tokens import create_token

_LOCK = "fleet"
_BUSY_RUNNERS_GRACE = 30
"""For how long a job waits for a standing runner that could take it, before it also gets a machine."""
_TIME_TO_REPORT = 900
"""Beyond a job's own timeout: for the checkout, the uploads, and the sweeper's grace."""

_Share = tuple[object, ...]


def order_machines(bot: Bot) -> None:
    if not any(instance.on_demand for instance in bot.settings.instances.values()):
        return
    with bot.db.read() as session:
        if not _wanted(bot, session, bot.clock()):
            return
    with bot.change(_LOCK) as change:
        for job, name in _wanted(bot, change.session, change.now):
            _add_machine(change, job, name)


def _wanted(bot: Bot, session: Session, now: float) -> list[tuple[Job, str]]:
    """Jobs and their instances, as far as the caps allow."""
    live = session.scalars(machines.LIVE).all()
    room = Counter({name: one.max_machines for name, one in bot.settings.instances.items() if one.on_demand})
    room -= Counter(machine.instance for machine in live)
    if not room:
        return []
    waiting = _waiting(bot, session, now, {machine.job_id for machine in live})
    held = Counter(share for machine in live for share in _shares(machine.job))
    served = _last_served(session) if any(room.keys() & names for names in waiting.values()) else {}

    def turn(job: Job) -> tuple[object, ...]:
        """By repository, then by pull request: who holds the fewest, and then who has waited longest."""
        return *((held[share], served.get(share, 0)) for share in _shares(job)), job.id

    wanted = []
    while waiting := {job: free for job, names in waiting.items() if (free := [n for n in names if room[n]])}:
        job = min(waiting, key=turn)
        name = waiting.pop(job)[0]
        room[name] -= 1
        held.update(_shares(job))
        wanted.append((job, name))
    return wanted


def _shares(job: Job) -> list[_Share]:
    return [(job.build.repo,), (job.build.repo, job.build.pull_id)]


def _last_served(session: Session) -> dict[_Share, int]:
    """The id of each one's latest machine."""
    latest = func.max(Machine.id)
    pulls = select(Build.repo, Build.pull_id, latest).select_from(Machine).join(Job).join(Build)
    rows = session.execute(pulls.group_by(Build.repo, Build.pull_id).order_by(latest))
    return {share: last for repo, pull_id, last in rows for share in ((repo,), (repo, pull_id))}


def _waiting(bot: Bot, session: Session, now: float, provided: set[int]) -> dict[Job, list[str]]:
    queued = select(Job).filter_by(status="queued").join(Build).options(contains_eager(Job.build))
    queued = queued.where(Build.repo.in_(bot.forges))
    if not any(instance.ci for instance in bot.settings.instances.values()):
        queued = queued.where(Job.instance.is_not(None))
    waiting = {
        job: names
        for job in session.scalars(queued)
        if job.id not in provided and (names := capacity.instances_for(job, bot.settings))
    }
    if not waiting:
        return {}
    runners, failed = capacity.expected_runners(bot, session, now), machines.failures(session)

    def choices(job: Job, names: list[str]) -> list[str]:
        untried = [name for name in names if (job.id, name) not in failed]
        if any(can_take(runner, job, bot.settings) for runner in runners):
            return untried if now - (job.queued_at or 0) >= _BUSY_RUNNERS_GRACE else []
        # With none left, the runner that it waited for has gone. One more failure ends the job.
        return untried or names

    return {job: choices(job, names) for job, names in waiting.items()}


def _add_machine(change: Change, job: Job, instance_name: str) -> None:
    session, instance = change.session, change.bot.settings.instances[instance_name]
    # The name appears in the reply, so on EC2 it states the type whatever the instance is called.
    kind = re.sub(r"[^a-z0-9]+", "-", instance.ec2.type if instance.ec2 else instance_name)[:30].strip("-")
    name = f"dgl-bot-{kind}-{secrets.token_hex(6)}"
    create_token(
        session,
        change.now,
        "runner",
        name,
        labels=instance.labels,
        repos=[job.build.repo],
        job_id=job.id,
        secret=change.bot.links.machine_token(name),
    )
    machine = Machine(
        name=name,
        instance=instance_name,
        token=session.scalars(select(Token).filter_by(job_id=job.id, name=name)).one(),
        site=sites.site_for(session, instance),
        job_id=job.id,
        lifetime=min(instance.max_lifetime, instance.start_timeout + job.timeout + _TIME_TO_REPORT),
        start_timeout=instance.start_timeout,
        tell_after=instance.tell_after,
        not_before=change.now,
        created_at=change.now,
    )
    session.add(machine)
    session.flush()
    machines.call_visit(change, machine)
