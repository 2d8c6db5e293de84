"""Runners introduce themselves and claim jobs."""

from pydantic import TypeAdapter
from sqlalchemy import select
from sqlalchemy.orm import contains_eager

from dgl_bot.bot import Bot, Change
from dgl_bot.builds import capacity, lifecycle
from dgl_bot.reports import causes
from dgl_bot.store.models import Attempt, Build, Job, Runner, Token
from dgl_runner.protocol import Assignment, BenchmarkWork, Claim, Hello, Source, StageWork, Welcome

_WORK: TypeAdapter[StageWork | BenchmarkWork] = TypeAdapter(StageWork | BenchmarkWork)
_BATCH = 50


class LabelsRefusedError(Exception):
    pass


class UnknownRunnerError(Exception):
    pass


def welcome(bot: Bot, token: Token, hello: Hello) -> Welcome:
    labels = sorted(set(hello.labels)) or token.labels or ["cpu"]
    if token.labels and not set(labels) <= set(token.labels):
        raise LabelsRefusedError(f"This token allows the labels {', '.join(token.labels)}, and no others.")
    with bot.change() as change:
        known = change.session.scalar(select(Runner).filter_by(token_id=token.id, name=hello.name))
        runner = known or Runner(token_id=token.id, name=hello.name)
        runner.labels, runner.hardware, runner.seen_at = labels, hello.hardware.model_dump(), change.now
        change.session.add(runner)
        change.session.flush()
        # A runner says hello when it starts, so whatever it was doing before is gone.
        held = select(Attempt).filter_by(status="running", runner_id=runner.id)
        for attempt in change.session.scalars(held).all():
            lifecycle.lose(change, attempt, causes.runner_restarted(runner.name))
        return Welcome(runner_id=runner.id, labels=labels)


def claim(bot: Bot, token: Token, request: Claim) -> Assignment | None:
    """Lease the oldest job that this runner can take."""
    with bot.change() as change:
        runner = change.session.scalar(select(Runner).filter_by(id=request.runner_id, token_id=token.id))
        if runner is None:
            raise UnknownRunnerError
        runner.seen_at = change.now
        repeated = select(Attempt).filter_by(status="running", runner_id=runner.id, claim_id=request.claim_id)
        if attempt := change.session.scalar(repeated):
            attempt.lease_until = change.now + bot.settings.lease
        elif job := _next_job(change, runner):
            attempt = lifecycle.lease(change, job, runner, request.claim_id)
        return _assignment(bot, attempt) if attempt else None


def _next_job(change: Change, runner: Runner) -> Job | None:
    queued = select(Job).filter_by(status="queued").join(Build).options(contains_eager(Job.build))
    queued = queued.where(Build.repo.in_(change.bot.forges)).order_by(Job.id)
    with change.session.scalars(queued.execution_options(yield_per=_BATCH)) as jobs:
        return next((job for job in jobs if capacity.can_take(runner, job)), None)


def _assignment(bot: Bot, attempt: Attempt) -> Assignment:
    job, build = attempt.job, attempt.job.build
    work = _WORK.validate_python(job.work)
    variables = {"CI": "true", "BUILD_ID": str(build.number)}
    if isinstance(work, StageWork):
        work.receives = list(received_artifacts(job))
        variables |= {"DGL_SIDE": job.side} if build.kind == "regression" else {}
    subject = f"{build.repo}#{build.pull.number}" if build.pull else f"{build.repo} {build.base_ref}"
    return Assignment(
        attempt_id=attempt.id,
        token=bot.links.attempt_token(attempt.id),
        lease=bot.settings.lease,
        title=f"{subject}, build {build.number}: {job.name}",
        trusted=build.trusted,
        source=Source(repo=build.repo, origin=build.origin, commit=job.commit, base_commit=build.base_sha),
        variables=variables,
        timeout=job.timeout,
        work=work,
    )


def received_artifacts(job: Job) -> dict[int, str]:
    """The blobs that a job may download, by the attempt that made each."""
    attempts = (needed.last_attempt for needed in lifecycle.prerequisites(job))
    return {attempt.id: attempt.artifacts_blob for attempt in attempts if attempt and attempt.artifacts_blob}
