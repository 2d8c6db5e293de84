"""What a runner is told about a job that it has claimed."""

from pydantic import TypeAdapter
from sqlalchemy.orm import object_session

from dgl_bot.bot import Bot
from dgl_bot.builds import verdicts
from dgl_bot.scheduling import job_access
from dgl_bot.scheduling.eligibility import wants_gpu
from dgl_bot.store.models import Attempt, Job
from dgl_runner.protocol import Assignment, BenchmarkWork, Source, StageWork

_WORK: TypeAdapter[StageWork | BenchmarkWork] = TypeAdapter(StageWork | BenchmarkWork)


def assignment_of(bot: Bot, attempt: Attempt) -> Assignment:
    job, build = attempt.job, attempt.job.build
    work = _WORK.validate_python(job.work)
    variables = {"CI": "true", "BUILD_ID": str(build.number)}
    seconds = None
    if isinstance(work, StageWork):
        work.receives = list(received_artifacts(job))
        variables |= {"DGL_SIDE": job.side} if build.traits.has_sides else {}
    else:
        session = object_session(job)
        assert session
        work.settled = verdicts.settled(session, job) if len(job.attempts) > 1 else []
        seconds = build.timeout and max(1, build.timeout - build.seconds_used(bot.clock()))
    subject = f"{build.repo}#{build.pull.number}" if build.pull else f"{build.repo} {build.base_ref}"
    # `can_take` has seen to the token already. The settings may have changed since, if a claim is repeated.
    secrets = {} if attempt.runner.token.untrusted else job_access.secrets_for(bot.settings, job)
    return Assignment(
        attempt_id=attempt.id,
        token=bot.links.attempt_token(attempt.id),
        lease=bot.settings.lease,
        title=f"{subject}, build {build.number}: {job.name}",
        trusted=build.trusted,
        source=Source(
            repo=build.repo,
            origin=build.origin,
            default_branch=build.default_branch,
            commit=job.commit,
            base_commit=job.base_commit or build.base_sha,
        ),
        variables=variables,
        timeout=job.timeout,
        build_seconds=seconds,
        work=work,
        secrets=secrets,
        cache=job_access.cache_for(job, list(secrets)),
        gpu=wants_gpu(job),
    )


def received_artifacts(job: Job) -> dict[int, str]:
    """The blobs that a job may download, by the attempt that made each."""
    attempts = (needed.last_attempt for needed in job.prerequisites)
    return {attempt.id: attempt.artifacts_blob for attempt in attempts if attempt and attempt.artifacts_blob}
