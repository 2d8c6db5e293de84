"""A runner introduces itself, and says when it takes no jobs."""

from sqlalchemy import select

from dgl_bot.bot import Bot
from dgl_bot.builds import lifecycle
from dgl_bot.reports import causes
from dgl_bot.scheduling import queue
from dgl_bot.store import locks
from dgl_bot.store.models import Attempt, Runner, Token
from dgl_runner.protocol import HARDWARE_LABELS, Hello, Status, Welcome


class LabelsRefusedError(Exception):
    pass


class TokenSpentError(Exception):
    pass


def welcome(bot: Bot, token: Token, hello: Hello) -> Welcome:
    labels = _labels(token, hello)
    with bot.change(f"token {token.id}") as change:
        # On a machine without a sandbox the job can read this token, and must not speak for the runner.
        used = select(Attempt.id).join(Runner).filter_by(token_id=token.id).limit(1)
        if token.job_id is not None and change.session.scalar(used):
            raise TokenSpentError
        known = change.session.scalar(select(Runner).filter_by(token_id=token.id, name=hello.name))
        if known:
            change.lock(locks.runner(known.id))
        runner = known or Runner(token_id=token.id, name=hello.name)
        runner.labels, runner.hardware, runner.seen_at = labels, hello.hardware.model_dump(), change.now
        runner.slots, runner.sandbox, runner.paused = hello.slots, hello.sandbox or None, None
        runner.capabilities, runner.has_left = sorted(set(hello.capabilities)), False
        change.session.add(runner)
        change.session.flush()
        held = change.session.scalars(
            select(Attempt.id).filter_by(status="running", runner_id=runner.id)
        ).all()
    # A runner says hello when it starts, so whatever it was doing before is gone.
    for attempt_id in held:
        with bot.change(locks.ROWS) as change:
            change.lock_attempt(attempt_id)
            if (attempt := change.session.get_one(Attempt, attempt_id)).status == "running":
                lifecycle.lose(change, attempt, causes.runner_restarted(hello.name))
    return Welcome(runner_id=runner.id, labels=labels)


def _labels(token: Token, hello: Hello) -> list[str]:
    allowed = ", ".join(token.labels)
    if hello.labels:
        if token.labels and not set(hello.labels) <= set(token.labels):
            raise LabelsRefusedError(f"This token allows the labels {allowed}, and no others.")
        return sorted(set(hello.labels))
    lacking = set(HARDWARE_LABELS) - set(hello.detected)
    if labels := sorted(set(token.labels or hello.detected) - lacking):
        return labels
    raise LabelsRefusedError(
        f"This token is for {allowed} jobs, and this machine is fit for {', '.join(hello.detected)} jobs. "
        "`dgl-runner doctor` says what it lacks."
    )


def note_status(bot: Bot, token: Token, status: Status) -> bool:
    """False for a runner that has not said hello."""
    with bot.change(locks.runner(status.runner_id)) as change:
        runner = change.session.scalar(select(Runner).filter_by(id=status.runner_id, token_id=token.id))
        if runner is None:
            return False
        if runner.paused and not status.paused:
            change.wake.add(queue.JOBS_TOPIC)
        runner.paused, runner.seen_at, runner.has_left = status.paused or None, change.now, status.leaving
        return True
