"""Asks a forge what has happened: in place of webhooks, and to catch the ones that were lost."""

from contextlib import suppress

from sqlalchemy import select, update
from sqlalchemy.orm import Session

from dgl_bot.bot import Bot
from dgl_bot.forges.protocol import Event, NotFoundError, PullChanged, PullRequest, Pushed
from dgl_bot.handlers import merge_queue, sightings, watched_refs
from dgl_bot.messages import inbox
from dgl_bot.store import locks
from dgl_bot.store.models import Delivery, Pull, Repository

# Each poll looks back this far, for clocks that differ and lists that lag. The inbox drops the repeats.
_OVERLAP = 600
_AFTER_A_WRONG_CLOCK = 7 * 86400


def poll(bot: Bot, repo: str) -> None:
    """Its time is noted last, so that one which is cut short is repeated."""
    forge = bot.forges[repo]
    with bot.db.read() as session:
        known = session.scalars(select(Repository).filter_by(repo=repo)).one()
    info = forge.repository()
    started = info.seen_at or bot.clock()  # the forge's clock dates the comments
    if known.watched_since > started + _OVERLAP:
        known.watched_since = started - _OVERLAP
    if known.polled_at and known.polled_at > started + _OVERLAP:
        known.polled_at = started - _AFTER_A_WRONG_CLOCK
    # In steps, so that a quiet repository is asked the same question, and answers "not modified".
    since = max(known.watched_since, ((known.polled_at or 0) // _OVERLAP - 1) * _OVERLAP)
    comments = forge.comments_since(since)
    open_pulls = forge.open_pulls()
    tip = None
    with suppress(NotFoundError):  # the repository is empty
        tip = forge.branch_tip(info.default_branch)
    queued = forge.merge_queue() if tip else {}

    with bot.db.read() as session:
        events, older = _compare_pulls(session, known, open_pulls)
        events += [comment for comment in comments if not inbox.has(session, repo, comment)]
        events += merge_queue.changes(session, repo, queued)
    if tip and tip != known.tip:
        events.insert(0, Pushed(info.default_branch, tip))  # the base of the others
    for pull in older:
        with bot.change(locks.pull(repo, pull.number)) as change:
            if not (stored := sightings.find(change.session, repo, pull.number)):
                sightings.record(change, repo, pull)
            elif stored.labels is None:
                stored.labels = list(pull.labels)
    for event in events:
        with bot.change(locks.ROWS) as change:
            inbox.put(change, repo, event)
            if isinstance(event, Pushed):  # before its handler can take that back
                change.session.execute(update(Repository).filter_by(repo=repo).values(tip=tip))
    if started - (known.polled_at or 0) > _OVERLAP / 10 or known.forge_id != info.forge_id:
        with bot.db.write(locks.ROWS) as session:
            noted = update(Repository).values(
                polled_at=started, forge_id=info.forge_id, watched_since=known.watched_since
            )
            session.execute(noted.filter_by(repo=repo))
    watched_refs.poll(bot, repo)


def _compare_pulls(
    session: Session, repository: Repository, open_pulls: list[PullRequest]
) -> tuple[list[Event], list[PullRequest]]:
    """Events for those that changed; and those from before the bot's time, which it only notes."""
    repo, older = repository.repo, []
    stored = {pull.number: pull for pull in session.scalars(select(Pull).filter_by(repo=repo, is_open=True))}
    changed, relabelled = stored.keys() - {now.number for now in open_pulls}, set()
    for now in open_pulls:
        pull = stored.get(now.number) or sightings.find(session, repo, now.number)
        if pull is None and not repository.polled_at and now.created_at < int(repository.watched_since):
            older.append(now)
        elif pull is None or sightings.differs(pull, now):
            changed.add(now.number)
        elif pull.labels is None:
            older.append(now)
        elif sightings.is_relabelled(pull, now):
            relabelled.add(now.number)
    in_line = select(Delivery.lane).filter_by(repo=repo, state="pending", kind="pull", holder=None)
    awaited = set(session.scalars(in_line))
    return [
        PullChanged(number, is_in_passing=number in relabelled)
        for number in sorted(changed | relabelled)
        if locks.pull(repo, number) not in awaited
    ], older
