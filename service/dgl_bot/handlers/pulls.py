"""What a change to a pull request does. Each step compares the forge's present state with the stored one,
so handling an event twice, late or out of order comes to the same."""

from contextlib import suppress

from dgl_bot.analysis.hints import find_hints
from dgl_bot.bot import Bot, Change
from dgl_bot.builds import announcements, lifecycle
from dgl_bot.config.pipeline import Pipeline
from dgl_bot.forges.protocol import LaggingError, PullChanged, PullRequest
from dgl_bot.handlers import label_builds, permissions, pull_runs, sightings
from dgl_bot.planning import stages
from dgl_bot.planning.ci import plan_pull
from dgl_bot.planning.errors import UnbuildableError
from dgl_bot.planning.sources import Sources
from dgl_bot.reports import greeting
from dgl_bot.store import locks
from dgl_bot.store.models import Pull


class BehindItsEventError(LaggingError):
    """The forge's answer has been recorded, and is older than the event."""


def on_change(bot: Bot, repo: str, event: PullChanged, may_lag: bool) -> None:
    if (seen := sightings.sighting(bot, repo, event.number, may_lag)) is None:
        return
    now = seen.now
    with bot.change(locks.pull(repo, now.number)) as change:
        is_in_passing = event.is_in_passing and not seen.has_news(change)
        pull = seen.record(change)
        if event.head_sha not in (None, now.head_sha):
            # The head went elsewhere and may have come back: a comment may be about that other commit.
            pull.head_seen_at = sightings.seen_at(change, now)
    if may_lag and _is_before(now, event):
        raise BehindItsEventError(f"the forge does not yet show the change to pull request {now.number}")
    starts = pull.ci_due and not now.is_draft
    welcomes = (starts or not pull.greeted) and not is_in_passing
    if not now.is_open or not (welcomes or pull.runs_due):
        return
    sources, trusted = Sources(bot, repo), permissions.is_trusted(bot, repo, now)
    runs_due = pull.runs_due
    if welcomes and trusted:
        runs_due = _welcome(bot, sources, now, pull, starts)
    elif welcomes and pull.ci_due and not pull.told_unauthorized and _has_ci(sources, now):
        with bot.change(locks.pull(repo, now.number)) as change:
            tell_unauthorized(change, change.session.get_one(Pull, pull.id))
    if runs_due:
        label_builds.start_due(bot, sources, now, pull, trusted)
        is_dormant = is_in_passing and pull.ci_due and pull.approved_sha != now.head_sha
        pull_runs.start_due(bot, sources, now, pull, trusted, only_by_label=is_dormant)


def _has_ci(sources: Sources, pull: PullRequest) -> bool:
    with suppress(UnbuildableError):
        return stages.has_any(sources.pipeline(sources.tip(pull.base_ref)), "pull_request")
    return True


def _is_before(now: PullRequest, event: PullChanged) -> bool:
    """Times are whole seconds, so within one the head decides."""
    if now.updated_at != event.updated_at and now.updated_at and event.updated_at:
        return now.updated_at < event.updated_at
    return now.head_sha == event.previous_sha != event.head_sha


def tell_unauthorized(change: Change, pull: Pull) -> None:
    pull.told_unauthorized = True
    announcements.say(change, pull, greeting.not_authorized(change.bot.settings.name, pull.head_sha))


def _welcome(bot: Bot, sources: Sources, now: PullRequest, pull: Pull, starts: bool) -> bool:
    """Gives whether any run may still be due."""
    repo = sources.repo
    build, pipeline = plan_pull(sources, now, trusted=True)
    welcome = None
    if not pull.greeted:
        hints = find_hints(bot.settings.repositories[repo].hints, now, sources.mirror)
        welcome = greeting.greeting(bot.settings, sources.info, pipeline, hints, now.is_draft and bool(build))
    with bot.change(locks.pull(repo, now.number)) as change:
        pull = change.session.get_one(Pull, pull.id)
        sightings.check_unchanged(pull, now)
        if welcome:
            pull.greeted = True
            announcements.say(change, pull, welcome)
        if starts and pull.ci_due:
            pull.ci_due, pull.runs_due = False, True  # A label's event may have cleared it since the push.
            if build:
                lifecycle.start(change, build, pull)
        if not pipeline or not _minds_labels_or_runs(pipeline):
            pull.runs_due = False
    return pull.runs_due


def _minds_labels_or_runs(pipeline: Pipeline) -> bool:
    has_runs = any(suite.pull_requests for suite in pipeline.suites.values())
    return has_runs or any(cell.stage.label for cell in pipeline.cells)
