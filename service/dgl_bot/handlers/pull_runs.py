"""Starts the runs that a suite's `pull_requests` calls for."""

import json
from collections import defaultdict
from contextlib import suppress

from dgl_bot.bot import Bot
from dgl_bot.builds import announcements, lifecycle
from dgl_bot.commands.model import Bench
from dgl_bot.config.pipeline import Pipeline
from dgl_bot.forges.protocol import PullRequest
from dgl_bot.handlers import sightings
from dgl_bot.planning import regression
from dgl_bot.planning.errors import UnbuildableError, errors_into
from dgl_bot.planning.sources import Sources
from dgl_bot.reports import replies
from dgl_bot.scheduling.capacity import Offer
from dgl_bot.store import locks
from dgl_bot.store.models import Build, Pull


def start_due(
    bot: Bot, sources: Sources, now: PullRequest, pull: Pull, trusted: bool, only_by_label: bool
) -> None:
    """Each starts once for a head and a base, and again if its label is taken off and put back."""
    at_a_push = not (now.is_draft or only_by_label)
    may_run = trusted or pull.approved_sha == now.head_sha
    pipeline = _pipeline(sources, now, trusted)
    due, labels = defaultdict(list), set()
    for name, suite in pipeline.suites.items() if pipeline else ():
        if (wish := suite.pull_requests) and (wish.label in now.labels if wish.label else at_a_push):
            due[wish.instance].append(name)
            labels |= {name} if wish.label else set()
    builds = [
        _plan(bot, sources, now, trusted, pipeline, instance, suites)
        for instance, suites in due.items()
        if pipeline and may_run and not set(suites) <= set(pull.suites_started)
    ]
    with bot.change(locks.pull(sources.repo, now.number)) as change:
        stored = change.session.get_one(Pull, pull.id)
        sightings.check_unchanged(stored, now)
        if stored.approved_sha != pull.approved_sha or sightings.is_relabelled(stored, now):
            return  # Its own event follows.
        stored.runs_due = False
        stored.suites_started = [name for suites in due.values() for name in suites if may_run]
        for build in builds:
            lifecycle.start(change, build, stored)
        if labels and not may_run:
            text = replies.label_needs_approval(bot.settings.name, now.head_sha)
            announcements.say(change, stored, text, bot.links.marker(f"{pull.id} label needs approval"))


def _pipeline(sources: Sources, pull: PullRequest, trusted: bool) -> Pipeline | None:
    """None if it cannot be read, which the pull request's CI build says."""
    with suppress(UnbuildableError):
        tip = sources.tip(pull.base_ref)
        if trusted:
            sources.fetch_head(pull)
            with suppress(UnbuildableError):  # The run itself tells of a conflict.
                tip = sources.merge(pull.base_ref, tip, pull.head_sha)
        return sources.pipeline(tip)
    return None


def _plan(
    bot: Bot,
    sources: Sources,
    pull: PullRequest,
    trusted: bool,
    pipeline: Pipeline,
    name: str,
    suites: list[str],
) -> Build:
    with bot.db.read() as session:
        offer = Offer.read(session, bot.settings, sources.repo)
    build = sources.new_build(
        kind="regression", sha=pull.head_sha, base_ref=pull.base_ref, instance=name, trusted=trusted
    )
    with errors_into(build):
        instance = regression.instance_for(offer, name, "pull_requests", pipeline, suites)
        affected = all(wish.affected for each in suites if (wish := pipeline.suites[each].pull_requests))
        build = regression.plan_run(sources, pull, trusted, Bench(name, tuple(suites)), instance, affected)
        # The pipeline file itself has chosen the suites. Only a gate that it leaves out is still to pass.
        build.is_partial = not set(build.must_not_regress) <= set(suites)
    build.command, build.is_automatic = json.dumps(["pull_requests", name]), True
    return build
