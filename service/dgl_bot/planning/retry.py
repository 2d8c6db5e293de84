"""Planning the retry of a CI build."""

from typing import NamedTuple

from sqlalchemy import Select, select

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
    test_counts: dict[str, int]


def last_ci_build(pull_id: int) -> Select[Build]:
    return select(Build).filter_by(pull_id=pull_id, kind="ci").order_by(Build.number.desc()).limit(1)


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
            passed[job.name] = Passed(
                job.executed.id, job.executed.build.number, attempt.artifacts_blob, job.test_counts
            )
    return passed


def plan_retry(last: Build, passed: dict[str, Passed], blobs: Blobs) -> Build:
    """The very tree and pipeline of `last`, with the stages that passed already done."""
    same = ("repo", "kind", "command", "sha", "tested_sha", "base_ref", "base_sha", "origin", "trusted")
    build = Build(
        **{key: getattr(last, key) for key in (*same, "event", "default_branch", "timeout", "fail_fast")}
    )
    same_in_job = ("name", "group", "needs", "labels", "commit", "tree", "timeout", "work")
    conditions = ("optional", "always", "allow_failure", "label")
    for old in last.jobs:
        job = Job(**{key: getattr(old, key) for key in (*same_in_job, *conditions)}, status="waiting")
        if old.reason and old.reason in ("paths", "when", "label"):
            job.skip(old.reason, old.message)
        build.jobs.append(job)
    reuse(build, last, passed, blobs)
    return build


def reuse(build: Build, last: Build, passed: dict[str, Passed], blobs: Blobs) -> None:
    """Marks as done the stages that have passed, unless they did so without something that runs now."""
    unserved = {job.name for job in last.jobs if job.reason in ("optional", "no_artifacts")}
    anew = {job for job in build.jobs if job.status == "waiting" and job.name not in {*passed, *unserved}}
    for job in build.jobs:
        found = passed.get(job.name) if job.status == "waiting" else None
        waits_for = [
            each for each in job.prerequisites if each in anew and (job.always or each.work["artifacts"])
        ]
        if found and not waits_for and (not found.artifacts or opened(blobs, found.artifacts)):
            job.status, job.reason, job.message = "succeeded", "reused", causes.reused(found.build_number)
            job.reused_id, job.test_counts = found.job_id, found.test_counts


def restore(bot: Bot, build: Build, pull: PullRequest) -> None:
    """Pins an earlier build's commit anew, for a retry."""
    assert build.tested_sha
    mirror = bot.mirrors[build.repo]
    mirror.recall([build.tested_sha])
    if not mirror.has_all([build.tested_sha]):
        fetch_again(bot, build, pull.number, pull.fork_url)
    mirror.pin(build.tested_sha)
