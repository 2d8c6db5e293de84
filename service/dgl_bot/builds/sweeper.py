"""What no event announces: lapsed leases, time-outs, and jobs that no runner can take."""

from sqlalchemy import select, update
from sqlalchemy.orm import selectinload

from dgl_bot.bot import Bot
from dgl_bot.builds import capacity, lifecycle
from dgl_bot.reports import causes
from dgl_bot.store.models import UNFINISHED, Attempt, Build, Job

# A runner enforces its stage's timeout; this is for one that keeps its lease and yet never reports.
_TIMEOUT_GRACE = 600


def recover(bot: Bot) -> None:
    """No runner could renew its lease while the service was down, so every lease starts afresh."""
    with bot.change() as change:
        running = update(Attempt).filter_by(status="running")
        change.session.execute(running.values(lease_until=change.now + bot.settings.lease))


def sweep(bot: Bot) -> None:
    with bot.change() as change:
        session = change.session
        for attempt in session.scalars(select(Attempt).filter_by(status="running")).all():
            if attempt.status != "running":  # a fail_fast earlier in this loop stopped it
                continue
            if attempt.lease_until < change.now:
                lifecycle.lose(change, attempt, causes.runner_silent(attempt.runner.name))
            elif change.now - attempt.started_at > attempt.job.timeout + _TIMEOUT_GRACE:
                lifecycle.time_out(change, attempt.job)
        runners = capacity.expected_runners(bot, session, change.now)
        unfinished = select(Build).where(Build.status.in_(UNFINISHED))
        unfinished = unfinished.options(selectinload(Build.jobs).selectinload(Job.attempts))
        for build in session.scalars(unfinished).all():
            if build.timeout and _time_running(build, change.now) > build.timeout:
                lifecycle.finish(change, build, "overrun", "timeout", causes.build_timed_out(build.timeout))
            else:
                lifecycle.check_runners(change, build, runners)


def _time_running(build: Build, now: float) -> float:
    """For how long at least one stage was on a runner: time in the queue does not count."""
    attempts = (attempt for job in build.jobs for attempt in job.attempts)
    total = reached = 0.0
    for start, end in sorted((attempt.started_at, attempt.finished_at or now) for attempt in attempts):
        total += max(0, end - max(start, reached))
        reached = max(reached, end)
    return total
