"""Which processes of the service are alive, and which of them leads. On SQLite there is one.

Each writes a sign of life. The oldest that has a repository in its settings leads it: it polls the forge, and
keeps to its limits on writes. Two that lead for a moment do no harm, since locks guard every change.
"""

import hashlib
from contextlib import suppress

import structlog
from sqlalchemy import delete, select, update

from dgl_bot.bot import EVERYTHING, Bot, Change
from dgl_bot.messages import outbox
from dgl_bot.store import migrations
from dgl_bot.store.blobs.base import OWNER, PROOFS
from dgl_bot.store.database import UnusableDatabaseError, retried
from dgl_bot.store.models import (
    Announcement,
    Attempt,
    Build,
    Delivery,
    Job,
    Machine,
    Replica,
    Runner,
    SigningKey,
    Site,
)
from dgl_bot.store.models.replicas import ABSENT

BEAT = 3
GONE = 45
"""After so long its work is taken over. A call to a forge that it had begun has timed out by then."""
_LOCK = "replicas"

log = structlog.get_logger()


def poll_topic(repo: str) -> str:
    return f"poll {repo}"


def join(bot: Bot) -> None:
    """`data_dir` serves one process at a time, so the one that used it before is dead for certain."""
    bot.settings.data_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
    note = bot.settings.data_dir / "replica"
    with suppress(FileNotFoundError):
        if (predecessor := note.read_text(errors="replace")) != bot.replica:
            _remove(bot, predecessor)
    note.write_text(bot.replica)
    _check_owner(bot)
    if bot.db.is_shared:
        _check_blobs_are_shared(bot)
    beat(bot)


def leave(bot: Bot) -> None:
    bot.led = frozenset()
    _remove(bot, bot.replica)


def _remove(bot: Bot, name: str) -> None:
    with bot.change(_LOCK) as change:
        change.session.execute(delete(Replica).filter_by(name=name))


def _read(bot: Bot, key: str) -> bytes | None:
    with suppress(FileNotFoundError):
        return b"".join(bot.blobs.stream(key))
    return None


def _check_owner(bot: Bot) -> None:
    """Retention would take the blobs of another database for orphans."""
    with bot.db.read() as session:
        first_key = session.scalars(select(SigningKey.secret).order_by(SigningKey.id).limit(1)).one()
    own = hashlib.sha256(f"owner {first_key}".encode()).hexdigest().encode()
    if not (found := _read(bot, OWNER)):
        bot.blobs.write(OWNER, [own])
    elif found != own:
        raise UnusableDatabaseError(
            f"the blobs in {bot.blobs.place} belong to another database; "
            "check `database_url`, or give this one an empty folder or prefix"
        )


def _check_blobs_are_shared(bot: Bot) -> None:
    bot.blobs.write(f"{PROOFS}/{bot.replica}", [b"here"])
    with bot.db.read() as session:
        others = session.scalars(select(Replica.name).where(Replica.seen_at > bot.clock() - ABSENT)).all()
    if not all(_read(bot, f"{PROOFS}/{name}") for name in others):
        raise UnusableDatabaseError(
            f"another dgl-bot uses this database, and keeps its blobs elsewhere than in {bot.blobs.place}; "
            "give all replicas the same `blob_url`"
        )


@retried
def beat(bot: Bot) -> None:
    """Does nothing if the last one is fresh."""
    if bot.beaten_at is not None and 0 <= bot.clock() - bot.beaten_at < BEAT:
        return
    with bot.change(_LOCK) as change:
        if migrations.format_of(change.session.connection()) != migrations.formats()[-1]:
            log.error("a newer dgl-bot has migrated the database, so this one stops")
            bot.wakeups.close()
            return
        own, present = _sign_in(change)
    before, seniors = bot.led, [replica for replica in present if replica.id < own.id]
    led = frozenset(bot.forges).difference(*(replica.repos for replica in seniors))
    for repo in led - before:
        outbox.recall_writes(bot, repo)
    bot.led = led if seniors else led | {EVERYTHING}
    bot.started_at, bot.beaten_at = own.up_since, change.now
    for repo in led - before:
        bot.wakeups.send_here(poll_topic(repo))


def _sign_in(change: Change) -> tuple[Replica, list[Replica]]:
    bot, session, now = change.bot, change.session, change.now
    known = session.scalars(select(Replica)).all()
    if all(abs(now - replica.seen_at) > ABSENT for replica in known):
        _start_afresh(change, max((replica.seen_at for replica in known), default=None))
        for replica in known:
            replica.up_since, replica.seen_at = now, now
    own = next((replica for replica in known if replica.name == bot.replica), None)
    if own is None:
        up_since = max((replica.up_since for replica in known), default=now)
        own = Replica(name=bot.replica, repos=list(bot.forges), up_since=up_since)
        session.add(own)
    own.seen_at = now
    for replica in known:
        # One that died while the clock was ahead must not lead until that time has come.
        replica.seen_at, replica.up_since = (
            min(replica.seen_at, now + BEAT),
            min(replica.up_since, now + BEAT),
        )
        if now - replica.seen_at > GONE:
            log.warning("a replica is gone", gone=replica.name)
            session.delete(replica)
    return own, [replica for replica in known if now - replica.seen_at <= ABSENT]


def _start_afresh(change: Change, last_beat: float | None) -> None:
    """The whole service or its database was down, or the clock has jumped. None of that is a job's doing."""
    session, now = change.session, change.now
    until = now + change.bot.settings.lease
    _excuse(change, last_beat)
    session.execute(update(Attempt).filter_by(status="running").values(lease_until=until))
    # Whatever was put off while the clock was ahead would wait for that time to come.
    for table in (Delivery, Announcement):
        waiting = update(table).filter_by(state="pending", holder=None).where(table.not_before > now)
        session.execute(waiting.values(not_before=now))
    session.execute(update(Site).where(Site.due_at > now).values(due_at=now))
    session.execute(update(Runner).where(Runner.seen_at > now).values(seen_at=now))
    session.execute(
        update(Machine).filter_by(ended_at=None).where(Machine.not_before > until).values(not_before=now)
    )
    session.execute(
        update(Job).filter_by(status="queued").where(Job.unserved_since > now).values(unserved_since=now)
    )


def _excuse(change: Change, last_beat: float | None) -> None:
    """Takes the time since then off the attempts' own. Without it, each one's last heartbeat stands in."""
    session, now = change.session, change.now
    attempts = session.scalars(select(Attempt).filter_by(status="running")).all()
    if last_beat is not None:  # some may have reported before this replica noticed
        ended = select(Attempt).filter_by(log_pruned_at=None).where(Attempt.finished_at > last_beat + ABSENT)
        attempts = [*attempts, *session.scalars(ended)]
    of_builds: dict[Build, float] = {}
    for attempt in attempts:
        since = attempt.lease_until - change.bot.settings.lease if last_beat is None else last_beat
        whole = (attempt.finished_at or now) - attempt.started_at
        excused = min(whole - attempt.outage_seconds, max(0, now - since))
        attempt.outage_seconds += excused
        of_builds[attempt.job.build] = max(excused, of_builds.get(attempt.job.build, 0))
    for build, excused in of_builds.items():
        build.outage_seconds += excused
