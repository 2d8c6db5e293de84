"""What a runner sends during an attempt. Once the attempt is over, nothing that it sends changes anything."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

from sqlalchemy import Row, bindparam, or_, select, update
from sqlalchemy.orm import Session, aliased, joinedload

from dgl_bot.bot import Bot
from dgl_bot.store import locks
from dgl_bot.store.blobs.base import new_key
from dgl_bot.store.database import retried
from dgl_bot.store.logs import chunks
from dgl_bot.store.models import Attempt, Build, Job, LogChunk, Runner, Token
from dgl_bot.store.wakeups import build_topic
from dgl_runner.protocol import MAX_LOG_BYTES

# A machine's token is revoked as a matter of course. Revoking any other cuts its runners off.
_MAY_SPEAK = select(Runner.id).join(Token).where(Runner.id == Attempt.runner_id)
_MAY_SPEAK = _MAY_SPEAK.where(or_(Token.revoked_at.is_(None), Token.job_id.is_not(None)))
_IS_RUNNING = (Attempt.id == bindparam("attempt"), Attempt.status == "running", _MAY_SPEAK.exists())
_RUNNING = select(Attempt).where(*_IS_RUNNING)
_WITH_BUILD = _RUNNING.options(joinedload(Attempt.job, innerjoin=True).joinedload(Job.build, innerjoin=True))
_FACTS = select(Build.repo, Build.sha, Build.base_sha, Job.commit, Job.base_commit, Job.work)
_EARLIER = aliased(Attempt)
_FACTS = _FACTS.add_columns(
    select(_EARLIER.id)
    .where(_EARLIER.job_id == Job.id, _EARLIER.id < Attempt.id)
    .exists()
    .label("is_another_try")
)
_FACTS = _FACTS.join_from(Attempt, Job).join(Build).where(*_IS_RUNNING)
_HELD = _RUNNING.add_columns(Job.build_id).join(Job).with_for_update(key_share=True, of=Attempt)
_RUNNER_ID = select(Attempt.runner_id).where(Attempt.id == bindparam("attempt")).scalar_subquery()
# A replica may have frozen in the middle of this runner's claim, and the lease must not wait for that.
_FREE = select(Runner.id).where(Runner.id == _RUNNER_ID).with_for_update(skip_locked=True, key_share=True)
_SEEN = (
    update(Runner)
    .where(Runner.id == _FREE.correlate(None).scalar_subquery())
    .values(seen_at=bindparam("now"))
)
_RENEWED = update(Attempt).where(*_IS_RUNNING).values(lease_until=bindparam("until"))


class AttemptOverError(Exception):
    pass


def running(session: Session, attempt_id: int) -> Attempt:
    if attempt := session.scalar(_WITH_BUILD, {"attempt": attempt_id}):
        return attempt
    raise AttemptOverError


def check(bot: Bot, attempt_id: int) -> None:
    facts(bot, attempt_id)


def facts(bot: Bot, attempt_id: int) -> Row[*tuple[Any, ...]]:
    """Those of a running attempt that say which commits it needs."""
    with bot.db.engine.connect() as connection:
        if found := connection.execute(_FACTS, {"attempt": attempt_id}).first():
            return found
    raise AttemptOverError


@retried
def renew(bot: Bot, attempt_id: int) -> None:
    with bot.db.write_rows(durably=False) as connection:  # every lease starts afresh after an outage
        now = bot.clock()
        connection.execute(_SEEN, {"attempt": attempt_id, "now": now})
        if not connection.execute(
            _RENEWED, {"attempt": attempt_id, "until": now + bot.settings.lease}
        ).rowcount:
            raise AttemptOverError


@contextmanager
def _adopting(bot: Bot, attempt_id: int, blob: str) -> Iterator[tuple[Session, Attempt]]:
    """A transaction that names a new blob. If the attempt is over, the blob goes."""
    with bot.change(locks.ROWS) as change:
        if found := change.session.execute(_HELD, {"attempt": attempt_id}).first():
            change.wake.add(build_topic(found.build_id))
            yield change.session, found.Attempt
            return
    bot.blobs.delete([blob])
    raise AttemptOverError


def append_log(bot: Bot, attempt_id: int, offset: int, frame: bytes) -> int:
    """Returns the log's size. Raises ValueError for a chunk that is not valid."""
    text = chunks.decompress(frame)
    size, lines = len(text), text.count(b"\n")
    if offset + size > MAX_LOG_BYTES:
        raise ValueError(f"A log holds at most {MAX_LOG_BYTES} bytes.")
    bot.blobs.write(blob := new_key(f"logs/{attempt_id}", ".zst"), [frame])
    with _adopting(bot, attempt_id, blob) as (session, attempt):
        if fits := size > 0 and offset == attempt.log_size:
            session.add(
                LogChunk(
                    attempt_id=attempt_id, start=offset, size=size, first_line=attempt.log_lines, blob=blob
                )
            )
            attempt.log_size += size
            attempt.log_lines += lines
    if not fits:
        bot.blobs.delete([blob])
    return attempt.log_size


def keep_artifacts(bot: Bot, attempt_id: int, archive: Iterable[bytes]) -> None:
    bot.blobs.write(blob := new_key(f"artifacts/{attempt_id}", ".tar.gz"), archive)
    with _adopting(bot, attempt_id, blob) as (_, attempt):
        replaced, attempt.artifacts_blob = attempt.artifacts_blob, blob
    if replaced:
        bot.blobs.delete([replaced])
