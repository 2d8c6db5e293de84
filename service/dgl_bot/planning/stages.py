"""A CI build's jobs: which of the pipeline's stages it runs, and which it skips."""

from collections.abc import Collection

from dgl_bot.config.path_filter import is_touched
from dgl_bot.config.pipeline import FILE_NAME, Pipeline
from dgl_bot.config.stages import Stage
from dgl_bot.config.suites import Suite
from dgl_bot.mirrors.mirror import MergeError
from dgl_bot.planning.sources import Sources
from dgl_bot.reports import causes
from dgl_bot.store.models import Build, Job

# A stage without a timeout of its own must not hit one before its build does.
_STAGE_TIMEOUT_MARGIN = 60


def job_timeout(pipeline: Pipeline, item: Stage | Suite | None = None) -> float:
    return (item and item.timeout) or pipeline.timeout + _STAGE_TIMEOUT_MARGIN


def has_any(pipeline: Pipeline, event: str) -> bool:
    return any(event in cell.stage.when for cell in pipeline.cells)


def add(sources: Sources, build: Build, pipeline: Pipeline, only: Collection[str] | None = None) -> None:
    build.timeout, build.fail_fast = pipeline.timeout, pipeline.fail_fast
    commit = sources.at(build.tested_sha or build.sha)
    called = pipeline.stages_for(build.event)
    for cell in (each for each in pipeline.cells if only is None or each.name in only):
        stage = cell.stage
        job = Job(
            name=cell.name,
            group=cell.group,
            needs=pipeline.needs[cell.name],
            labels=stage.runner_labels,
            timeout=job_timeout(pipeline, stage),
            work=pipeline.work(stage, {}, cell.variables).model_dump(mode="json"),
            status="waiting",
            **stage.model_dump(include={"optional", "always", "allow_failure", "label"}),
            **commit,
        )
        if cell.name not in called:
            job.skip("when", causes.only_when(stage.when))
        build.jobs.append(job)


def skip_for_pull(sources: Sources, build: Build, pipeline: Pipeline, labels: Collection[str]) -> None:
    """Those that the change does not call for, and those whose label the pull request lacks."""
    jobs = [job for job in build.jobs if job.status == "waiting"]
    touched = _touched(sources, build, pipeline)
    called = {job.name for job in jobs if job.name in touched and job.label in (None, *labels)}
    wanted = touched | pipeline.with_their_needs(called, lambda stage: stage.artifacts)
    for job in jobs:
        if job.name not in wanted:
            job.skip("paths", causes.UNTOUCHED)
        elif job.label and job.label not in labels:
            job.skip("label", causes.lacks_label(job.label))


def _touched(sources: Sources, build: Build, pipeline: Pipeline) -> set[str]:
    everything = {cell.name for cell in pipeline.cells}
    if not any(cell.stage.paths for cell in pipeline.cells):
        return everything
    try:
        fork_point = sources.mirror.fork_point(str(build.base_sha), build.sha)
    except MergeError:
        return everything
    files, submodules = sources.mirror.changed_files_and_submodules(fork_point, build.sha)
    if FILE_NAME in files:
        return everything
    lists = {tuple(cell.stage.paths) for cell in pipeline.cells}
    met = {patterns for patterns in lists if not patterns or is_touched(list(patterns), files, submodules)}
    return {cell.name for cell in pipeline.cells if tuple(cell.stage.paths) in met}
