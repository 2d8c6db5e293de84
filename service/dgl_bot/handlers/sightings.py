"""A pull request as the forge shows it, held against what is on record."""

from dataclasses import dataclass

from sqlalchemy import select
from sqlalchemy.orm import Session

from dgl_bot.bot import Bot, Change
from dgl_bot.builds import commit_statuses, lifecycle
from dgl_bot.forges.protocol import LaggingError, NotFoundError, PullChanged, PullRequest
from dgl_bot.messages import inbox
from dgl_bot.reports import causes
from dgl_bot.store import locks
from dgl_bot.store.models import Pull, Repository


class ChangedMeanwhileError(LaggingError):
    """A REST call or a comment has recorded a newer state. An event is then handled again."""


def find(session: Session, repo: str, number: int) -> Pull | None:
    return session.scalar(select(Pull).filter_by(repo=repo, number=number))


def differs(pull: Pull, other: Pull | PullRequest) -> bool:
    stored = (pull.is_open, pull.is_draft, pull.head_sha, pull.base_ref)
    return stored != (other.is_open, other.is_draft, other.head_sha, other.base_ref)


def is_relabelled(pull: Pull, now: PullRequest) -> bool:
    return pull.labels != list(now.labels)


def record(change: Change, repo: str, now: PullRequest) -> Pull:
    """Store a pull request's state, and stop the builds that it makes pointless."""
    pull = find(change.session, repo, now.number)
    reopened = pull is not None and now.is_open and not pull.is_open
    pushed = pull is not None and pull.head_sha != now.head_sha
    retargeted = pull is not None and pull.base_ref != now.base_ref
    is_new = pull is None
    pull = pull or Pull(repo=repo, number=now.number)
    pull.runs_due = pull.runs_due or pull.is_draft != now.is_draft or is_relabelled(pull, now)
    pull.labels = list(now.labels)
    pull.title, pull.url, pull.is_open, pull.is_draft = now.title[:500], now.url, now.is_open, now.is_draft
    left = pull.head_sha if pushed else None
    pull.head_sha, pull.base_ref, pull.updated_at = now.head_sha, now.base_ref, now.updated_at
    pull.head_branch = now.head_ref if now.fork_owner is None else f"{now.fork_owner}:{now.head_ref}"
    if is_new or reopened or pushed or retargeted:
        pull.ci_due, pull.head_seen_at = True, seen_at(change, now)
        pull.runs_due, pull.suites_started = True, []
    change.session.add(pull)
    change.session.flush()
    if not now.is_open:
        _close(change, pull)
    elif pushed or retargeted:
        cause = causes.overtaken_by_push(now.head_sha) if pushed else causes.retargeted(now.base_ref)
        for build in lifecycle.unfinished_builds(change, pull):
            if build.command == "ci" or build.is_automatic:
                lifecycle.finish(change, build, "overrun", "superseded", cause)
    if left:
        commit_statuses.hand_over(change, pull, left)
    return pull


def seen_at(change: Change, now: PullRequest) -> float:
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
        if self.has_news(change):
            inbox.put(change, self.repo, PullChanged(now.number))
        elif known and known.labels is not None and is_relabelled(known, now):
            inbox.put(change, self.repo, PullChanged(now.number, is_in_passing=True))
        return record(change, self.repo, now)

    def has_news(self, change: Change) -> bool:
        """Other than of its labels. One from before the bot's time has none."""
        if known := find(change.session, self.repo, self.now.number):
            return differs(known, self.now)
        watched = change.session.scalars(select(Repository.watched_since).filter_by(repo=self.repo)).one()
        return self.now.created_at >= int(watched)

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
