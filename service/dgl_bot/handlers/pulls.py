"""What a change to a pull request does. Each step compares the forge's present state with the stored one,
so handling an event twice, late or out of order comes to the same."""

from contextlib import suppress

from sqlalchemy import select
from sqlalchemy.orm import Session

from dgl_bot.analysis.hints import find_hints
from dgl_bot.bot import Bot, Change
from dgl_bot.builds import announcements, lifecycle
from dgl_bot.forges.protocol import NotFoundError, PullChanged, PullRequest
from dgl_bot.handlers import permissions
from dgl_bot.messages import inbox
from dgl_bot.planning.ci import plan_pull
from dgl_bot.planning.errors import UnbuildableError
from dgl_bot.planning.sources import Sources
from dgl_bot.reports import causes, greeting
from dgl_bot.store import locks
from dgl_bot.store.models import Pull, Repository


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
    pull.head_sha, pull.base_ref = now.head_sha, now.base_ref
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
    return pull


def _seen_at(change: Change, now: PullRequest) -> float:
    """The later of the two clocks: an approval must be younger than this by both."""
    return max(change.now, now.seen_at)


def _close(change: Change, pull: Pull) -> None:
    pull.is_open = False
    for build in lifecycle.unfinished_builds(change, pull):
        lifecycle.finish(change, build, "cancelled", "closed", causes.CLOSED)


def ask_forge(bot: Bot, repo: str, number: int) -> PullRequest | None:
    """None if the pull request is gone, which closes it."""
    try:
        return bot.forges[repo].pull(number)
    except NotFoundError:
        with bot.change(locks.pull(repo, number)) as change:
            if pull := find(change.session, repo, number):
                _close(change, pull)
        return None


def record_in_passing(change: Change, repo: str, now: PullRequest) -> Pull:
    """For a comment's sake. News of the pull request itself is queued as its own event, which may be late."""
    known = find(change.session, repo, now.number)
    watched_since = change.session.scalars(select(Repository.watched_since).filter_by(repo=repo)).one()
    if differs(known, now) if known else now.created_at >= int(watched_since):
        inbox.put(change, repo, PullChanged(now.number))
    return record(change, repo, now)


def on_change(bot: Bot, repo: str, event: PullChanged) -> None:
    now = ask_forge(bot, repo, event.number)
    if now is None:
        return
    with bot.change(locks.pull(repo, now.number)) as change:
        pull = record(change, repo, now)
        if event.head_sha not in (None, now.head_sha):
            # The head went elsewhere and may have come back: a comment may be about that other commit.
            pull.head_seen_at = _seen_at(change, now)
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
        if welcome:
            pull.greeted = True
            announcements.say(change, pull, welcome)
        if starts:
            pull.ci_due = False
            if build:
                lifecycle.start(change, build, pull)
