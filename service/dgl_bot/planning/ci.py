"""Planning the CI build of a pull request or a branch."""

from contextlib import suppress

from dgl_bot.config.pipeline import Pipeline, Stage
from dgl_bot.config.suites import Suite
from dgl_bot.forges.protocol import PullRequest
from dgl_bot.mirrors.mirror import MergeError
from dgl_bot.planning.errors import UnbuildableError, errors_into
from dgl_bot.planning.sources import Sources
from dgl_bot.reports import causes
from dgl_bot.store.models import Build, Job

# A stage without a timeout of its own must not hit one before its build does.
_STAGE_TIMEOUT_MARGIN = 60


def job_timeout(pipeline: Pipeline, item: Stage | Suite | None = None) -> float:
    return (item and item.timeout) or pipeline.timeout + _STAGE_TIMEOUT_MARGIN


def plan_pull(sources: Sources, pull: PullRequest, trusted: bool) -> tuple[Build | None, Pipeline | None]:
    """No build if the pipeline has no stages; no pipeline if it could not be read."""
    sources.fetch_head(pull)
    build = sources.new_build(
        kind="ci", command="ci", sha=pull.head_sha, base_ref=pull.base_ref, trusted=trusted
    )
    pipeline = None
    with errors_into(build):
        build.base_sha = tip = sources.tip(pull.base_ref)
        pipeline, build.tested_sha = _pipeline_and_commit(sources, pull, tip, trusted)
        if not pipeline.stages:
            return None, pipeline
        _add_stages(sources, build, pipeline, build.tested_sha)
        if any(stage.paths for stage in pipeline.stages):
            _skip_untouched(sources, build, pipeline, tip)
    return build, pipeline


def _pipeline_and_commit(
    sources: Sources, pull: PullRequest, tip: str, trusted: bool
) -> tuple[Pipeline, str]:
    """The pipeline says which commit is tested, and a trusted one comes from that very commit."""
    try:
        merged = sources.merge(pull.base_ref, tip, pull.head_sha)
    except UnbuildableError as conflict:
        with suppress(UnbuildableError):
            pipeline = sources.pipeline(pull.head_sha if trusted else tip)
            if pipeline.checkout == "head" or not pipeline.stages:
                return pipeline, pull.head_sha
        raise conflict from None
    pipeline = sources.pipeline(merged if trusted else tip)
    if pipeline.checkout == "merge":
        return pipeline, merged
    if trusted:
        with suppress(UnbuildableError):  # the branch may be older than the pipeline file
            pipeline = sources.pipeline(pull.head_sha)
    return pipeline, pull.head_sha


def plan_branch(sources: Sources, branch: str, sha: str) -> Build | None:
    """None if there is nothing to run: no pipeline file, or no stages."""
    build = sources.new_build(kind="ci", command="ci", sha=sha, tested_sha=sha, base_ref=branch, trusted=True)
    with errors_into(build):
        _add_stages(sources, build, sources.pipeline(sha), sha)
    return build if build.jobs or build.reason == "bad_pipeline" else None


def plan_merge_group(sources: Sources, pull: PullRequest, sha: str) -> Build | None:
    """Its commit is what the target is about to become. None if the pipeline has no stages."""
    build = sources.new_build(
        kind="merge_queue",
        command=f"merge_queue {sha}",
        sha=sha,
        tested_sha=sha,
        base_ref=pull.base_ref,
        trusted=True,
    )
    with errors_into(build):
        build.base_sha = tip = sources.tip(pull.base_ref)
        if not (pipeline := sources.pipeline(sha)).stages:
            return None
        _add_stages(sources, build, pipeline, sha)
        if any(stage.paths for stage in pipeline.stages):
            _skip_untouched(sources, build, pipeline, tip)
    return build


def _add_stages(sources: Sources, build: Build, pipeline: Pipeline, sha: str) -> None:
    build.timeout, build.fail_fast = pipeline.timeout, pipeline.fail_fast
    commit = sources.at(sha)
    build.jobs = [
        Job(
            name=stage.name,
            needs=pipeline.needs(stage),
            labels=sorted(set(stage.runs_on)),
            optional=stage.optional,
            timeout=job_timeout(pipeline, stage),
            work=pipeline.work(stage, {}).model_dump(),
            status="waiting",
            **commit,
        )
        for stage in pipeline.stages
    ]


def _skip_untouched(sources: Sources, build: Build, pipeline: Pipeline, tip: str) -> None:
    try:
        changed = sources.mirror.changed_files(sources.mirror.fork_point(tip, build.sha), build.sha)
    except MergeError:
        return
    wanted = pipeline.stages_for(changed)
    for job in build.jobs:
        if job.name not in wanted:
            job.status, job.reason, job.message = "skipped", "paths", causes.UNTOUCHED
