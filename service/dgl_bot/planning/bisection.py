"""Planning the build that a `bisect` command asks for."""

import json
from collections.abc import Collection, Sequence

from dgl_bot.analysis.bisection_search import Commit
from dgl_bot.commands.model import Bisect
from dgl_bot.config.instances import Instance
from dgl_bot.forges.protocol import PullRequest
from dgl_bot.mirrors.mirror import MergeError
from dgl_bot.planning import regression
from dgl_bot.planning.errors import DeclinedError, UnbuildableError, errors_into
from dgl_bot.planning.sources import Sources
from dgl_bot.reports import bisection as wording
from dgl_bot.store.models import Build, Job
from dgl_runner.protocol import BenchmarkWork

MAX_COMMITS = 5000


def plan_bisection(
    sources: Sources, pull: PullRequest, command: Bisect, instance: Instance
) -> tuple[Build, list[Commit]]:
    sources.fetch_head(pull)
    base_ref, tip, _ = regression.resolve(sources, command.branch or pull.base_ref)
    try:
        base = sources.mirror.fork_point(tip, pull.head_sha)
    except MergeError:
        raise DeclinedError(wording.unrelated(base_ref)) from None
    commits = commits_between(sources, base, pull.head_sha)
    if not 0 < len(commits) <= MAX_COMMITS:
        raise DeclinedError(wording.too_many(base_ref, MAX_COMMITS) if commits else wording.empty(base_ref))
    build = sources.new_build(
        kind="bisect",
        command=json.dumps(["bisect", command.instance, sorted(command.tests), base_ref]),
        sha=pull.head_sha,
        tested_sha=pull.head_sha,
        base_ref=base_ref,
        base_sha=base,
        instance=command.instance,
        trusted=True,
    )
    with errors_into(build):
        try:
            pipeline = sources.pipeline(pull.head_sha)
        except UnbuildableError as error:
            if error.reason != "no_pipeline":
                raise
            pipeline = sources.pipeline(sources.tip(pull.base_ref))
        regression.add_jobs(build, pipeline, command.tests, instance, sources.at(build.sha), sources.at(base))
        build.jobs = [job for job in build.jobs if job.name == regression.BENCHMARK_STAGE]
        build.must_not_regress = []
        if not build.jobs:
            raise DeclinedError(wording.NO_BENCHMARKS)
    return build, commits


def plan_for_history(sources: Sources, run: Build, names: list[str], command: str) -> Build:
    """Between the two commits of a history run, for those of its benchmarks."""
    same = {
        key: getattr(run, key) for key in ("sha", "tested_sha", "base_ref", "base_sha", "instance", "event")
    }
    build = sources.new_build(kind="bisect", command=command, trusted=True, is_automatic=True, **same)
    like, owners = run.comparisons[0], {name.partition(".")[0] for name in names}
    suites = [suite for suite in BenchmarkWork.model_validate(like.work).suites if suite.name in owners]
    work = BenchmarkWork(suites=suites, selection=["all"], only=names).on_one_machine()
    same = {key: getattr(like, key) for key in ("labels", "instance", "timeout", "commit", "tree")}
    build.jobs = [Job(name=regression.BENCHMARK_STAGE, work=work.model_dump(), status="waiting", **same)]
    return build


def first_parents(commits: Sequence[Commit]) -> list[Commit]:
    """Those that the branch itself was at, newest first."""
    by_sha, line = {commit["sha"]: commit for commit in commits}, [commits[-1]]
    while parent := by_sha.get(next(iter(line[-1]["parents"]), "")):
        line.append(parent)
    return line


def landing_of(commits: Sequence[Commit], chosen: Collection[str]) -> str | None:
    """The commit with which all of those came onto the branch, if they came with one."""
    landings: dict[str, str] = {}
    by_sha = {commit["sha"]: commit for commit in commits}
    for landing in reversed(first_parents(commits)):
        waiting = [landing["sha"]]
        while waiting:
            if (sha := waiting.pop()) in by_sha and sha not in landings:
                landings[sha] = landing["sha"]
                waiting += by_sha[sha]["parents"]
    found = {landings.get(sha) for sha in chosen}
    return found.pop() if len(found) == 1 else None


def commits_between(sources: Sources, base: str, head: str) -> list[Commit]:
    options = ("--topo-order", "--reverse", f"--max-count={MAX_COMMITS + 1}", "-z", "--format=%H%n%T%n%P%n%s")
    listing = sources.mirror.git("log", "--no-show-signature", *options, f"{base}..{head}")
    rows = ([*entry.split("\n", 3), ""] for entry in listing.split("\0") if entry)
    return [Commit(sha=row[0], tree=row[1], parents=row[2].split(), subject=row[3][:200]) for row in rows]
