"""Planning the retry of a CI build."""

from typing import NamedTuple

from dgl_bot.bot import Bot
from dgl_bot.forges.protocol import PullRequest
from dgl_bot.planning.sources import fetch_again
from dgl_bot.reports import causes
from dgl_bot.store.blobs.base import Blobs, opened
from dgl_bot.store.models import Build, Job


class Passed(NamedTuple):
    job_id: int
    build_number: int
    artifacts: str | None


def passed_stages(last: Build) -> dict[str, Passed]:
    """Those that need not run again, as far as is on record."""
    # A stage that could not run may have found the artifacts damaged.
    doubted = {
        each for job in last.jobs if (job.status, job.reason) == ("error", None) for each in job.prerequisites
    }
    passed = {}
    for job in last.jobs:
        attempt = job.last_attempt if job.status == "succeeded" else None
        if attempt and not attempt.artifacts_pruned_at and not (attempt.artifacts_blob and job in doubted):
            passed[job.name] = Passed(job.executed.id, job.executed.build.number, attempt.artifacts_blob)
    return passed


def plan_retry(last: Build, passed: dict[str, Passed], blobs: Blobs) -> Build:
    """The very tree and pipeline of `last`, with the stages that passed already done."""
    same = ("repo", "kind", "command", "sha", "tested_sha", "base_ref", "base_sha", "origin", "trusted")
    build = Build(**{key: getattr(last, key) for key in (*same, "default_branch", "timeout", "fail_fast")})
    for old in last.jobs:
        same_in_job = ("name", "needs", "labels", "optional", "commit", "tree", "timeout", "work")
        job = Job(**{key: getattr(old, key) for key in same_in_job}, status="waiting")
        if (found := passed.get(old.name)) and (not found.artifacts or opened(blobs, found.artifacts)):
            job.status, job.reason, job.message = "succeeded", "reused", causes.reused(found.build_number)
            job.reused_id, job.test_counts = found.job_id, old.test_counts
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
