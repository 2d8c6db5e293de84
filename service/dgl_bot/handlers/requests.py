"""Starting, retrying and cancelling a build for a caller who waits for the answer: REST, or a button.

Unlike a comment, such a call does not take its turn among the pull request's events. So each of its
transactions first makes sure that no event got in between.
"""

from collections.abc import Sequence

from sqlalchemy import Select, select
from sqlalchemy.orm import Session

from dgl_bot.bot import Bot
from dgl_bot.builds import lifecycle
from dgl_bot.commands.model import Retry
from dgl_bot.forges.protocol import LaggingError, NotFoundError
from dgl_bot.handlers import sightings, start_build
from dgl_bot.planning import ci
from dgl_bot.planning.errors import DeclinedError, NotTheHeadError
from dgl_bot.planning.retry import last_ci_build, passed_stages, plan_retry
from dgl_bot.planning.sources import Sources
from dgl_bot.reports import causes, refusals
from dgl_bot.store import locks
from dgl_bot.store.models import UNFINISHED, Build, Pull

_TRIES = 3


def on_pull(
    bot: Bot, repo: str, number: int, author: str, command: start_build.Starting, sha: str | None
) -> int:
    """Gives the id of the new build, or of the one that it joins.

    Raises DeclinedError, or NotFoundError if the forge has no such pull request.
    """
    # With a commit named, what else has happened meanwhile cannot make it run anything unseen.
    for _ in range(_TRIES if sha else 1):
        try:
            return _start_or_join(_request(bot, repo, number, author), command, sha)
        except start_build.UnnamedCommitError as error:
            raise start_build.UnnamedCommitError(refusals.name_the_sha(error.head), error.head) from None
        except LaggingError as error:
            if isinstance(error.__cause__, NotFoundError):
                raise error.__cause__ from None
    raise NotTheHeadError(refusals.CHANGED_MEANWHILE)


def _start_or_join(request: start_build.Request, command: start_build.Starting, sha: str | None) -> int:
    planned = start_build.plan(request, command, sha)
    with request.bot.change(request.lock) as change:
        pull = change.session.get_one(Pull, request.pull_id)
        joined = planned.joined(change, pull)
        # A retry replaces the build that has a failure, and joins a retry that has just got ahead of it.
        if joined and not (isinstance(command, Retry) and start_build.has_a_failure(joined)):
            return joined.id
        planned.start(change, pull)
    return planned.build.id


def on_branch(bot: Bot, repo: str, branch: str, names: Sequence[str], author: str, sha: str | None) -> int:
    """Gives the id of the new build, or of the one that it joins. Raises DeclinedError."""
    build = ci.plan_by_hand(Sources(bot, repo), branch, names, sha)
    build.requested_by = author
    with bot.change(locks.pull(repo, None)) as change:
        if joined := change.session.scalar(_alike(build).where(Build.status.in_(UNFINISHED)).limit(1)):
            return joined.id
        lifecycle.start(change, build, None)
    return build.id


def _alike(build: Build) -> Select[Build]:
    """Those of a branch or a tag that do the same for the same commit, newest first."""
    same = {key: getattr(build, key) for key in ("repo", "sha", "kind", "event", "base_ref", "command")}
    return select(Build).filter_by(**same, pull_id=None).order_by(Build.id.desc())


def _request(bot: Bot, repo: str, number: int, author: str) -> start_build.Request:
    seen = sightings.sighting(bot, repo, number, may_lag=True)
    assert seen
    with bot.change(locks.pull(repo, number)) as change:
        pull = seen.record_in_passing(change)
    return start_build.Request(bot, repo, seen.now, pull.id, author, written_at=None)


def retry(bot: Bot, build_id: int, author: str) -> int:
    """Returns the new build's id. Raises DeclinedError."""
    with bot.db.read() as session:
        old = session.get_one(Build, build_id)
        _check_retry(session, old)
        passed = passed_stages(old)
    if not old.pull:
        return _retry_on_branch(bot, old, plan_retry(old, passed, bot.blobs), author)
    return on_pull(bot, old.repo, old.pull.number, author, Retry(), old.sha)


def can_retry(session: Session, build: Build) -> bool:
    """As far as is on record. `retry` asks the forge too."""
    pull = build.pull
    if pull and (pull.is_open, pull.head_sha, pull.base_ref) != (True, build.sha, build.base_ref):
        return False
    try:
        _check_retry(session, build)
    except DeclinedError:
        return False
    return True


def _check_retry(session: Session, old: Build) -> None:
    if old.traits.compares:
        raise DeclinedError(refusals.ONLY_CI)
    if old.kind == "merge_queue":
        raise DeclinedError(refusals.QUEUE_AGAIN)
    _check_is_last(session, old)
    if not start_build.has_a_failure(old):
        raise DeclinedError(refusals.nothing_failed(old))


def newer_than(session: Session, old: Build) -> Build | None:
    """The CI build that has taken its place."""
    rivals = last_ci_build(old.pull_id) if old.pull_id else _alike(old)
    return last if (last := session.scalar(rivals.limit(1))) and last.id != old.id else None


def _check_is_last(session: Session, old: Build) -> None:
    if last := newer_than(session, old):
        raise DeclinedError(refusals.not_the_last(old, last))


def _retry_on_branch(bot: Bot, old: Build, build: Build, author: str) -> int:
    """A commit that was pushed away from the branch must not run with the branch's secrets again."""
    sources = Sources(bot, build.repo)
    is_there = (
        sources.mirror.tags().get(build.base_ref) == build.sha
        if build.event == "tag"
        else sources.is_on(build.base_ref, build.sha)
    )
    if not is_there:
        raise DeclinedError(refusals.left_the_branch(build))
    sources.mirror.pin(build.sha)
    build.requested_by = author
    with bot.change(locks.pull(build.repo, None)) as change:
        _check_is_last(change.session, old)
        lifecycle.start(change, build, None)
    return build.id


def cancel(bot: Bot, build_id: int, author: str) -> None:
    """Raises DeclinedError if the build has ended."""
    with bot.change(locks.ROWS) as change:
        change.lock_build(build_id)
        build = change.session.get_one(Build, build_id)
        if build.status not in UNFINISHED:
            raise DeclinedError(refusals.already_ended(build))
        lifecycle.finish(change, build, "cancelled", "command", causes.cancelled_by(author))
