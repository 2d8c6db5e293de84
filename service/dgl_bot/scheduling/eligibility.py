"""Which jobs a runner may take."""

from collections.abc import Iterable, Iterator

from dgl_bot.config.settings import Settings
from dgl_bot.scheduling.job_access import secrets_for
from dgl_bot.store.models import Job, Runner
from dgl_runner import protocol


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
        and (job.build.trusted or token.untrusted or runner.sandbox)
    ):
        return False
    if secrets_for(settings, job) and token.untrusted:
        return False
    return job.needed_capabilities <= set(runner.capabilities)


def wants_gpu(job: Job) -> bool:
    """A label such as `a100` may stand for a GPU, so only a `cpu` or `win64` job goes without."""
    return "gpu" in job.labels or {"cpu", "win64"}.isdisjoint(job.labels)


def eligible(settings: Settings, runner: Runner, claim: protocol.Claim, jobs: Iterable[Job]) -> Iterator[Job]:
    """Those of the queued `jobs` that this claim may get, in their order."""
    for job in jobs:
        if not can_take(runner, job, settings):
            continue
        if claim.busy and job.work["kind"] == "benchmarks":
            # It needs the whole runner, which would never fall idle if younger jobs kept coming.
            return
        if not (claim.gpus_taken and wants_gpu(job)):
            yield job
