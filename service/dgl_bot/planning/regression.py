"""Planning the build that a `run` or `bench` command asks for."""

import json

from dgl_bot.commands.model import Bench, Run
from dgl_bot.config.instances import Instance
from dgl_bot.config.pipeline import Pipeline
from dgl_bot.forges.protocol import PullRequest
from dgl_bot.planning.errors import DeclinedError, UnbuildableError, errors_into
from dgl_bot.planning.sources import Sources
from dgl_bot.planning.stages import job_timeout
from dgl_bot.reports import causes, replies
from dgl_bot.scheduling.capacity import Offer
from dgl_bot.store.models import BASE_SUFFIX, Build, Job

BENCHMARK_STAGE = "Benchmark comparison"


def plan_run(
    sources: Sources, pull: PullRequest, trusted: bool, run: Run | Bench, instance: Instance, affected: bool
) -> Build:
    sources.fetch_head(pull)
    base_ref, base_sha, is_branch = resolve(sources, (isinstance(run, Run) and run.branch) or pull.base_ref)
    build = sources.new_build(
        kind="regression",
        command=json.dumps([run.verb, run.instance, sorted(run.tests), base_ref]),
        sha=pull.head_sha,
        base_ref=base_ref,
        base_sha=base_sha,
        instance=run.instance,
        trusted=trusted,
    )
    with errors_into(build):
        against_target = is_branch and base_ref == pull.base_ref
        tested = sources.merge(base_ref, base_sha, pull.head_sha) if against_target else pull.head_sha
        pipeline = sources.pipeline(tested if trusted else sources.tip(pull.base_ref))
        build.tested_sha, build.timeout = tested, pipeline.timeout
        head, base = sources.at(tested), sources.at(base_sha)
        add_jobs(build, pipeline, run.tests, instance, head, base, affected=affected)
        build.is_partial |= not against_target
    return build


def instance_for(offer: Offer, name: str, key: str, pipeline: Pipeline, suites: list[str]) -> Instance:
    """The one that those suites name under a key. A file in the repository can use only what CI may."""
    instance = offer.resolve(name)
    if instance is None or not instance.is_open_to_ci:
        raise UnbuildableError("bad_pipeline", causes.instance_closed(key, name, exists=instance is not None))
    if unfit := [each for each in suites if not set(pipeline.suites[each].runs_on) <= set(instance.labels)]:
        raise UnbuildableError("bad_pipeline", causes.instance_unfit(key, unfit[0], name))
    return instance


def resolve(sources: Sources, given: str) -> tuple[str, str, bool]:
    """A name as typed -> the ref's own name, its commit, and whether it is a branch."""
    prefix, _, rest = given.partition("/")
    owners = {name.lower().partition("/")[0] for name in (sources.repo, sources.info.name)}
    names = [given, rest] if prefix.lower() in {"origin", *owners} else [given]
    branches, tags = sources.mirror.branches(), sources.mirror.tags()
    for known in (branches, tags):
        for name in names:
            if name in known:
                return name, known[name], known is branches
    if sha := sources.mirror.published_commit(names[-1]):
        return sha[:10], sha, False
    raise DeclinedError(replies.unknown_branch(given, names[-1], [*branches, *tags]))


def add_jobs(
    build: Build,
    pipeline: Pipeline,
    tests: tuple[str, ...],
    instance: Instance,
    head: dict[str, str],
    base: dict[str, str],
    **options: bool,
) -> None:
    """`options` are fields of `BenchmarkWork`."""
    given, labels = str(build.instance), sorted(set(instance.labels))
    fitting = [name for name, suite in pipeline.suites.items() if set(suite.runs_on) <= set(labels)]
    named, patterns = pipeline.split_selection(tests)
    if unfit := [name for name in named if name not in fitting]:
        raise DeclinedError(replies.unfit_suite(unfit[0], pipeline.suites[unfit[0]].runs_on, given))
    if tests == ("all",):
        named, patterns = fitting, []
        build.suites_left_out = [name for name in pipeline.suites if name not in fitting]
    if not fitting:
        raise DeclinedError(replies.no_suites(given, list(pipeline.suites)))
    build.is_partial = not set(fitting) <= set(named)

    def add(name: str, **columns: object) -> None:
        machine = given if instance.on_demand else None
        build.jobs.append(Job(name=name, labels=labels, instance=machine, status="waiting", **columns))

    if work := pipeline.benchmark_work(fitting, named, patterns, instance.env):
        work = work.model_copy(update=options)
        shards = (work.on_one_machine() if build.traits.has_steps else work).in_shards()
        for number, shard in enumerate(shards, 1):
            name = f"{BENCHMARK_STAGE} ({number} of {len(shards)})" if shards[1:] else BENCHMARK_STAGE
            add(name, timeout=job_timeout(pipeline), work=shard.model_dump(), **head)
        build.must_not_regress = [name for name in fitting if pipeline.suites[name].fail_on_regression]
    elif patterns:
        raise DeclinedError(replies.nothing_matches(patterns[0], list(pipeline.suites)))
    for name in named:
        suite = pipeline.suites[name]
        if suite.kind == "tests":
            both = {
                "timeout": job_timeout(pipeline, suite),
                "work": pipeline.work(suite, instance.env).model_dump(),
            }
            add(name, side="head", **both, **head)
            add(name + BASE_SUFFIX, side="base", **both, **base)
