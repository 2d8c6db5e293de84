"""Planning the CI build of a pull request, a branch or a tag."""

import json
from collections.abc import Sequence
from contextlib import suppress

from dgl_bot.config.pipeline import Pipeline
from dgl_bot.forges.protocol import PullRequest
from dgl_bot.planning import stages
from dgl_bot.planning.errors import DeclinedError, NotTheHeadError, UnbuildableError, errors_into
from dgl_bot.planning.sources import Sources
from dgl_bot.reports import refusals
from dgl_bot.store.models import Build, BuildEvent


def plan_pull(sources: Sources, pull: PullRequest, trusted: bool) -> tuple[Build | None, Pipeline | None]:
    """No build if the pipeline has no stages; no pipeline if it could not be read."""
    sources.fetch_head(pull)
    build = sources.new_build(
        kind="ci",
        event="pull_request",
        command="ci",
        sha=pull.head_sha,
        base_ref=pull.base_ref,
        trusted=trusted,
    )
    pipeline = None
    with errors_into(build):
        build.base_sha = tip = sources.tip(pull.base_ref)
        pipeline, build.tested_sha = _pipeline_and_commit(sources, pull, tip, trusted)
        if not stages.has_any(pipeline, "pull_request"):
            return None, pipeline
        stages.add(sources, build, pipeline)
        stages.skip_for_pull(sources, build, pipeline, pull.labels)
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
            if pipeline.checkout == "head" or not stages.has_any(pipeline, "pull_request"):
                return pipeline, pull.head_sha
        raise conflict from None
    pipeline = sources.pipeline(merged if trusted else tip)
    if pipeline.checkout == "merge":
        return pipeline, merged
    if trusted:
        with suppress(UnbuildableError):  # the branch may be older than the pipeline file
            pipeline = sources.pipeline(pull.head_sha)
    return pipeline, pull.head_sha


def plan_ref(sources: Sources, event: BuildEvent, name: str, sha: str, command: str = "ci") -> Build | None:
    """Of a branch or a tag. None if there is nothing to run: no pipeline file, or no stage for the event."""
    build = _of_ref(sources, event, name, sha, command)
    with errors_into(build):
        if stages.has_any(pipeline := sources.pipeline(sha), event):
            stages.add(sources, build, pipeline)
    return build if build.jobs or build.reason == "bad_pipeline" else None


def _of_ref(sources: Sources, event: BuildEvent, name: str, sha: str, command: str) -> Build:
    return sources.new_build(
        kind="ci", event=event, command=command, sha=sha, tested_sha=sha, base_ref=name, trusted=True
    )


def plan_by_hand(sources: Sources, branch: str, names: Sequence[str], sha: str | None) -> Build:
    """The stages of those names and what they need, or else all. Raises `DeclinedError`."""
    if (tip := (branches := sources.mirror.branches()).get(branch)) is None:
        raise DeclinedError(refusals.no_branch(branch, branches))
    if sha and not tip.startswith(sha):
        raise NotTheHeadError(refusals.not_the_tip(branch, sha, tip))
    try:
        pipeline = sources.pipeline(tip)
        chosen = {cell for name in names for cell in pipeline.named(name)}
    except (UnbuildableError, ValueError) as error:
        raise DeclinedError(f"Nothing ran: {error}") from None
    barred = [cell.name for cell in pipeline.cells if "manual" not in cell.stage.when]
    if not (chosen or stages.has_any(pipeline, "manual")) or chosen.intersection(barred):
        raise DeclinedError(refusals.not_by_hand(min(chosen.intersection(barred), default=None)))
    build = _of_ref(
        sources, "manual", branch, tip, json.dumps(["manual", *sorted(chosen)], ensure_ascii=False)
    )
    stages.add(sources, build, pipeline, pipeline.with_their_needs(chosen) if chosen else None)
    return build


def plan_merge_group(sources: Sources, pull: PullRequest, sha: str) -> Build | None:
    """Its commit is what the target is about to become. None if the pipeline has no stages."""
    build = sources.new_build(
        kind="merge_queue",
        event="pull_request",
        command=f"merge_queue {sha}",
        sha=sha,
        tested_sha=sha,
        base_ref=pull.base_ref,
        trusted=True,
    )
    with errors_into(build):
        build.base_sha = sources.tip(pull.base_ref)
        if not stages.has_any(pipeline := sources.pipeline(sha), "pull_request"):
            return None
        stages.add(sources, build, pipeline)
        stages.skip_for_pull(sources, build, pipeline, pull.labels)
    return build
