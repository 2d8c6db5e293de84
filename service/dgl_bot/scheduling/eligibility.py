"""Which jobs a runner may take."""

from dgl_bot.config.settings import Settings
from dgl_bot.scheduling.job_access import secrets_for
from dgl_bot.store.models import Job, Runner


def can_take(runner: Runner, job: Job, settings: Settings) -> bool:
    token = runner.token
    if token.revoked_at is not None or runner.paused:
        return False
    if token.job_id is not None or job.instance:
        # Its first attempt spends a machine's token, since the job may have read it.
        if token.job_id != job.id or any(attempt.runner.token_id == token.id for attempt in job.attempts):
            return False
    elif not (
        set(job.labels) <= set(runner.labels)
        and token.covers(job.build.repo)
        and job.pythons <= set(runner.capabilities)
        and job.gpus <= gpus_of(runner)
        and (job.build.trusted or token.untrusted or runner.sandbox)
    ):
        return False
    if secrets_for(settings, job) and token.untrusted:
        return False
    return job.needed_capabilities <= set(runner.capabilities)


def gpus_of(runner: Runner) -> int:
    return len(runner.hardware.get("gpus", ()))


def wants_gpu(job: Job) -> bool:
    """A label such as `a100` may stand for a GPU, so only a `cpu` or `win64` job goes without."""
    return job.work.get("gpus") != 0 and ("gpu" in job.labels or {"cpu", "win64"}.isdisjoint(job.labels))
