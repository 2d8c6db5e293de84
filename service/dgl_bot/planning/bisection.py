"""Planning the build that a `bisect` command asks for."""

import json

from dgl_bot.analysis.bisection_search import Commit
from dgl_bot.commands.model import Bisect
from dgl_bot.config.instances import Instance
from dgl_bot.forges.protocol import PullRequest
from dgl_bot.mirrors.mirror import MergeError
from dgl_bot.planning import regression
from dgl_bot.planning.errors import DeclinedError, UnbuildableError, errors_into
from dgl_bot.planning.sources import Sources
from dgl_bot.reports import bisection as wording
from dgl_bot.store.models import Build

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
    commits = _commits(sources, base, pull.head_sha)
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


def _commits(sources: Sources, base: str, head: str) -> list[Commit]:
    options = ("--topo-order", "--reverse", f"--max-count={MAX_COMMITS + 1}", "-z", "--format=%H%n%T%n%P%n%s")
    listing = sources.mirror.git("log", "--no-show-signature", *options, f"{base}..{head}")
    rows = ([*entry.split("\n", 3), ""] for entry in listing.split("\0") if entry)
    return [Commit(sha=row[0], tree=row[1], parents=row[2].split(), subject=row[3][:200]) for row in rows]
