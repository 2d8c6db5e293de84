"""Starts the CI build that adding a stage's `label` calls for."""

from dgl_bot.bot import Bot
from dgl_bot.builds import lifecycle
from dgl_bot.forges.protocol import PullRequest
from dgl_bot.handlers import sightings
from dgl_bot.planning import ci, retry
from dgl_bot.planning.sources import Sources
from dgl_bot.store import locks
from dgl_bot.store.models import Pull


def start_due(bot: Bot, sources: Sources, now: PullRequest, pull: Pull, trusted: bool) -> None:
    """Only where this head has had a build, so a label approves nothing. What has passed is reused."""
    with bot.db.read() as session:
        last = session.scalar(retry.last_ci_build(pull.id))
        if last is None or (last.sha, last.base_ref) != (now.head_sha, now.base_ref):
            return
        if not any(job.reason == "label" and job.label in now.labels for job in last.jobs):
            return
        passed, work = retry.passed_stages(last), {job.name: job.work for job in last.jobs}
    build, _ = ci.plan_pull(sources, now, trusted and last.trusted)
    if build is None:
        return
    if build.tested_sha == last.tested_sha:
        retry.reuse(
            build,
            last,
            {
                job.name: passed[job.name]
                for job in build.jobs
                if job.name in passed and job.work == work[job.name]
            },
            bot.blobs,
        )
    with bot.change(locks.pull(sources.repo, now.number)) as change:
        stored = change.session.get_one(Pull, pull.id)
        sightings.check_unchanged(stored, now)
        if change.session.scalars(retry.last_ci_build(pull.id)).one().id != last.id:
            raise sightings.ChangedMeanwhileError(
                f"pull request {now.number} has got another build at this moment"
            )
        lifecycle.start(change, build, stored)
