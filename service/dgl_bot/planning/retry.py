"""Planning the retry of a CI build."""

from dgl_bot.bot import Bot
from dgl_bot.forges.protocol import PullRequest
from dgl_bot.planning.sources import fetch_again
from dgl_bot.reports import causes
from dgl_bot.store.models import Build, Job


def plan_retry(last: Build) -> Build:
    """The very tree and pipeline of `last`, with the stages that passed already done."""
    same = ("repo", "kind", "command", "sha", "tested_sha", "base_ref", "base_sha", "origin", "trusted")
    build = Build(**{key: getattr(last, key) for key in (*same, "timeout", "fail_fast")})
    for old in last.jobs:
        same_in_job = ("name", "needs", "labels", "optional", "commit", "tree", "timeout", "work")
        job = Job(**{key: getattr(old, key) for key in same_in_job}, status="waiting")
        has_lost_artifacts = old.last_attempt and old.last_attempt.artifacts_pruned_at
        if old.status == "succeeded" and not has_lost_artifacts:
            job.status, job.reason, job.message = (
                "succeeded",
                "reused",
                causes.reused(old.executed.build.number),
            )
            job.reused_id, job.test_counts = old.executed.id, old.test_counts
        elif old.reason == "paths":
            job.status, job.reason, job.message = old.status, old.reason, old.message
        build.jobs.append(job)
    return build


def restore(bot: Bot, build: Build, pull: PullRequest) -> None:
    """Pins an earlier build's commit anew, for a retry."""
    assert build.tested_sha
    mirror = bot.mirrors[build.repo]
    mirror.recall([build.tested_sha])
    if not mirror.has_all([build.tested_sha]):
        fetch_again(bot, build, pull.number, pull.fork_url)
    mirror.pin(build.tested_sha)
