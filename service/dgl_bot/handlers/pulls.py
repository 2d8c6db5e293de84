"""What a change to a pull request does. Each step compares the forge's present state with the stored one,
so handling an event twice, late or out of order comes to the same."""

from contextlib import suppress
from dataclasses import dataclass

from sqlalchemy import select
from sqlalchemy.orm import Session

from dgl_bot.analysis.hints import find_hints
from dgl_bot.bot import Bot, Change
from dgl_bot.builds import announcements, commit_statuses, lifecycle
from dgl_bot.forges.protocol import LaggingError, NotFoundError, PullChanged, PullRequest
from dgl_bot.handlers import permissions
from dgl_bot.messages import inbox
from dgl_bot.planning.ci import plan_pull
from dgl_bot.planning.errors import UnbuildableError
from dgl_bot.planning.sources import Sources
from dgl_bot.reports import causes, greeting
from dgl_bot.store import locks
from dgl_bot.store.models import Pull, Repository


class BehindItsEventError(LaggingError):
    """The forge's answer has been recorded, and is older than the event."""


class ChangedMeanwhileError(LaggingError):
    """A REST call or a comment has recorded a newer state. An event is then handled again."""


def find(session: Session, repo: str, number: int) -> Pull | None:
    return session.scalar(select(Pull).filter_by(repo=repo, number=number))


def differs(pull: Pull, other: Pull | PullRequest) -> bool:
    stored = (pull.is_open, pull.is_draft, pull.head_sha, pull.base_ref)
    return stored != (other.is_open, other.is_draft, other.head_sha, other.base_ref)


def record(change: Change, repo: str, now: PullRequest) -> Pull:
    """Store a pull request's state, and stop the builds that it makes pointless."""
    pull = find(change.session, repo, now.number)
    reopened = pull is not None and now.is_open and not pull.is_open
    pushed = pull is not None and pull.head_sha != now.head_sha
    retargeted = pull is not None and pull.base_ref != now.base_ref
    is_new = pull is None
    pull = pull or Pull(repo=repo, number=now.number)
    pull.title, pull.url, pull.is_open, pull.is_draft = now.title[:500], now.url, now.is_open, now.is_draft
    left = pull.head_sha if pushed else None
    pull.head_sha, pull.base_ref, pull.updated_at = now.head_sha, now.base_ref, now.updated_at
    pull.head_branch = now.head_ref if now.fork_owner is None else f"{now.fork_owner}:{now.head_ref}"
    if is_new or reopened or pushed or retargeted:
        pull.ci_due, pull.head_seen_at = True, _seen_at(change, now)
    change.session.add(pull)
    change.session.flush()
    if not now.is_open:
        _close(change, pull)
    elif pushed or retargeted:
        cause = causes.overtaken_by_push(now.head_sha) if pushed else causes.retargeted(now.base_ref)
        for build in lifecycle.unfinished_builds(change, pull, "ci"):
            lifecycle.finish(change, build, "overrun", "superseded", cause)
    if left:
        commit_statuses.hand_over(change, pull, left)
    return pull


def _seen_at(change: Change, now: PullRequest) -> float:
    """The later of the two clocks: an approval must be younger than this by both."""
    return max(change.now, now.seen_at)


def _close(change: Change, pull: Pull) -> None:
    pull.is_open = False
    for build in lifecycle.unfinished_builds(change, pull):
        lifecycle.finish(change, build, "cancelled", "closed", causes.CLOSED)
    commit_statuses.hand_over(change, pull, pull.head_sha)


def sighting(bot: Bot, repo: str, number: int, may_lag: bool) -> "Sighting | None":
    """None if the pull request is gone, which closes it. Raises `LaggingError` in its place, if `may_lag`."""
    with bot.db.read() as session:
        before = find(session, repo, number)
    try:
        now = bot.forges[repo].pull(number)
    except NotFoundError as error:
        if may_lag:
            raise LaggingError(str(error)) from error
        with bot.change(locks.pull(repo, number)) as change:
            if pull := find(change.session, repo, number):
                _close(change, pull)
        return None
    if may_lag and before and now.updated_at < before.updated_at and differs(before, now):
        raise LaggingError(f"the forge shows an earlier state of pull request {number}")
    return Sighting(repo, now, before)


@dataclass(frozen=True)
class Sighting:
    repo: str
    now: PullRequest
    before: Pull | None
    """As it was on record when the forge was asked."""

    def record(self, change: Change) -> Pull:
        self._check_is_newest(change)
        return record(change, self.repo, self.now)

    def record_in_passing(self, change: Change) -> Pull:
        """For a command's sake. News of the pull request itself is queued as its own event."""
        known, now = self._check_is_newest(change), self.now
        watched = change.session.scalars(select(Repository.watched_since).filter_by(repo=self.repo)).one()
        if differs(known, now) if known else now.created_at >= int(watched):
            inbox.put(change, self.repo, PullChanged(now.number))
        return record(change, self.repo, now)

    def _check_is_newest(self, change: Change) -> Pull | None:
        """What was recorded meanwhile may be newer than the forge's answer to us."""
        known = find(change.session, self.repo, self.now.number)
        if known and (self.before is None or differs(known, self.before)):
            check_unchanged(known, self.now)
        return known


def check_unchanged(pull: Pull, now: PullRequest) -> None:
    """In the transaction that starts a build, which would otherwise overrun that of a newer head."""
    if differs(pull, now):
        raise ChangedMeanwhileError(f"pull request {now.number} changed at this very moment")


def on_change(bot: Bot, repo: str, event: PullChanged, may_lag: bool) -> None:
    if (seen := sighting(bot, repo, event.number, may_lag)) is None:
        return
    now = seen.now
    with bot.change(locks.pull(repo, now.number)) as change:
        pull = seen.record(change)
        if event.head_sha not in (None, now.head_sha):
            # The head went elsewhere and may have come back: a comment may be about that other commit.
            pull.head_seen_at = _seen_at(change, now)
    if may_lag and _is_before(now, event):
        raise BehindItsEventError(f"the forge does not yet show the change to pull request {now.number}")
    starts = pull.ci_due and not now.is_draft
    if not now.is_open or (pull.greeted and not starts):
        return
    if permissions.is_trusted(bot, repo, now):
        _welcome(bot, repo, now, pull, starts)
    elif pull.ci_due and not pull.told_unauthorized:
        with suppress(UnbuildableError):
            sources = Sources(bot, repo)
            if not sources.pipeline(sources.tip(now.base_ref)).stages:
                return  # there is no CI to ask for
        with bot.change(locks.pull(repo, now.number)) as change:
            tell_unauthorized(change, change.session.get_one(Pull, pull.id))


def _is_before(now: PullRequest, event: PullChanged) -> bool:
    """Times are whole seconds, so within one the head decides."""
    if now.updated_at != event.updated_at and now.updated_at and event.updated_at:
        return now.updated_at < event.updated_at
    return now.head_sha == event.previous_sha != event.head_sha


def tell_unauthorized(change: Change, pull: Pull) -> None:
    pull.told_unauthorized = True
    announcements.say(change, pull, greeting.not_authorized(change.bot.settings.name, pull.head_sha))


def _welcome(bot: Bot, repo: str, now: PullRequest, pull: Pull, starts: bool) -> None:
    sources = Sources(bot, repo)
    build, pipeline = plan_pull(sources, now, trusted=True)
    welcome = None
    if not pull.greeted:
        hints = find_hints(bot.settings.repositories[repo].hints, now, sources.mirror)
        welcome = greeting.greeting(bot.settings, sources.info, pipeline, hints, now.is_draft and bool(build))
    with bot.change(locks.pull(repo, now.number)) as change:
        pull = change.session.get_one(Pull, pull.id)
        check_unchanged(pull, now)
        if welcome:
            pull.greeted = True
            announcements.say(change, pull, welcome)
        if starts and pull.ci_due:
            pull.ci_due = False
            if build:
                lifecycle.start(change, build, pull)
