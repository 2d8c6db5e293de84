"""What a runner is told about a job that it has claimed."""

from pydantic import TypeAdapter
from sqlalchemy.orm import object_session

from dgl_bot.bot import Bot
from dgl_bot.builds import verdicts
from dgl_bot.scheduling import job_access
from dgl_bot.scheduling.eligibility import wants_gpu
from dgl_bot.store.models import Attempt, Build, Job
from dgl_runner.protocol import Assignment, BenchmarkWork, Received, Source, StageWork

_WORK: TypeAdapter[StageWork | BenchmarkWork] = TypeAdapter(StageWork | BenchmarkWork)


def assignment_of(bot: Bot, attempt: Attempt) -> Assignment:
    job, build = attempt.job, attempt.job.build
    work = _WORK.validate_python(job.work)
    variables = _variables(bot, build)
    seconds = None
    if isinstance(work, StageWork):
        work.receives = _received(job)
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


def _variables(bot: Bot, build: Build) -> dict[str, str]:
    pull, is_tag = build.pull, build.event == "tag"
    return {
        "CI": "true",
        "BUILD_ID": str(build.number),
        "DGL_EVENT": build.event,
        "DGL_BRANCH": (pull.head_branch or "") if pull else "" if is_tag else build.base_ref,
        "DGL_TAG": build.base_ref if is_tag else "",
        "DGL_PULL": str(pull.number) if pull else "",
        "DGL_TARGET": (pull.base_ref if build.traits.compares else build.base_ref) if pull else "",
        # Without the key, which would open the other stages' logs and artifacts.
        "DGL_BUILD_URL": f"{bot.links.public_url}/builds/{build.id}",
    }


def _received(job: Job) -> list[Received]:
    return [
        Received(id=attempt.id, stage=needed.name, after=list(received_artifacts(needed)))
        for needed in job.prerequisites
        if (attempt := needed.last_attempt) and attempt.artifacts_blob
    ]


def received_artifacts(job: Job) -> dict[int, str]:
    """The blobs that a job may download, by the attempt that made each."""
    attempts = (needed.last_attempt for needed in job.prerequisites)
    return {attempt.id: attempt.artifacts_blob for attempt in attempts if attempt and attempt.artifacts_blob}
