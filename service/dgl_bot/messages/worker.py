"""Works through the inbox or the outbox: each lane in order, lanes side by side, with retries.

Rows enter a lane under a lock, so the order of their ids is the order in which they were committed.
A comment gets one look even while a row before it is slow or has failed, since it may be a `cancel`.
"""

from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from functools import cache, partial
from typing import Any, Generic, TypeVar

import structlog
from sqlalchemy import Connection, Executable, bindparam, select, update
from sqlalchemy.orm import Session

from dgl_bot.bot import Bot, Change, precondition
from dgl_bot.forges.protocol import ForgeError, RefusedError, UnavailableError
from dgl_bot.git import GitError
from dgl_bot.messages.outages import is_outage
from dgl_bot.store import locks
from dgl_bot.store.database import retried
from dgl_bot.store.models import Message, Replica

Row = TypeVar("Row", bound=Message)

_SLOW = 15
_QUICK_TRIES = 60
_OUTAGE_PATIENCE = 7 * 86400
_TRIES_OTHERWISE = 9
_REPLICAS = Replica.__table__.c
_OUTCOME = ("holder", "state", "error", "failures", "not_before", "comment_id", "sent_at")

log = structlog.get_logger()


class NotItsTurnError(Exception):
    """The row may not pass those before it, and waits for them."""


def at_once(now: float) -> float:
    """A `not_before` that is due even on a replica whose clock is a little behind."""
    return now - 1


@cache
def _taking(table: Any) -> Executable:
    row, earlier, columns = table.alias(), table.alias().c, table.c
    is_behind = select(earlier.id).where(
        earlier.lane == row.c.lane, earlier.state == "pending", earlier.id < row.c.id
    )
    is_free = ~is_behind.exists()
    if table.name == "inbox":
        wants_a_look = (row.c.kind == "comment") & ((row.c.tries == 0) | row.c.error.is_not(None))
        is_slow = earlier.holder.is_not(None) & (earlier.not_before + _SLOW < bindparam("now"))
        is_held_up = is_behind.where(earlier.error.is_not(None) | is_slow).exists()
        has_its_look_first = (earlier.tries == 0) | (earlier.holder.is_not(None) & ~is_slow)
        is_next = ~is_behind.where(
            earlier.kind == "comment", earlier.error.is_(None), has_its_look_first
        ).exists()
        is_free |= wants_a_look & is_held_up & is_next
    # Others would free the rows of a replica that they have given up for gone.
    is_known = select(_REPLICAS.id).where(_REPLICAS.name == bindparam("replica"))
    due = select(row.c.id).where(
        row.c.state == "pending", row.c.not_before <= bindparam("now"), row.c.holder.is_(None)
    )
    due = due.where(row.c.repo.in_(bindparam("repos", expanding=True)), is_free, is_known.exists())
    first = due.order_by(row.c.not_before, row.c.id).limit(1).with_for_update(skip_locked=True, of=row)
    taking = update(table).where(columns.id == first.scalar_subquery())
    taking = taking.values(holder=bindparam("replica"), tries=columns.tries + 1, not_before=bindparam("due"))
    return taking.returning(table)


@cache
def _releasing(table: Any) -> Executable:
    """Changes nothing if the row has been taken over."""
    columns = table.__table__.c
    is_own = (columns.tries == bindparam("own_try"), columns.holder.is_not(None))
    return update(table.__table__).where(columns.id == bindparam("own_id"), *is_own)


def write_if_held(
    connection: Connection, table: type[Message], row_id: int, tries: int, **values: object
) -> bool:
    """False if that try at the row is over, or another replica has taken it over."""
    values |= {"own_id": row_id, "own_try": tries}
    return connection.execute(_releasing(table), values).rowcount > 0


@dataclass(frozen=True)
class Worker(Generic[Row]):
    bot: Bot
    table: type[Row]
    handle: Callable[[Bot, Row], None]
    """Runs outside any transaction, and may run again for the same row. It may set the row's `_OUTCOME`."""
    repos: Callable[[Bot], Collection[str]]
    """Those whose rows this replica takes."""
    tell: Callable[[Change, Row, Exception], None] | None = None
    """Called, under the lock of the row's lane, when it has failed for good or for some minutes."""
    overtaken: Callable[[Change, Row], None] | None = None
    """Called when a row was handled here although another replica had taken it over."""
    _in_progress: set[tuple[int, int]] = field(default_factory=set)

    def recover(self) -> None:
        """Frees the rows of replicas that are gone, and those that this one dropped in a database outage."""
        table = self.table
        with self.bot.db.read() as session:
            held = session.execute(
                select(table.id, table.tries, table.holder).where(table.holder.is_not(None))
            ).all()
            others = set(session.scalars(select(Replica.name))) - {self.bot.replica} if held else set()
        for row_id, tries, holder in held:
            if holder not in others and (row_id, tries) not in self._in_progress:
                with self.bot.db.write_rows() as connection:
                    due = at_once(self.bot.clock())
                    write_if_held(connection, table, row_id, tries, holder=None, not_before=due)

    def step(self) -> bool:
        """Handles one row that is due. False if there is none."""
        if row := self.take(self.repos(self.bot)):
            self.see_to(row)
        return row is not None

    def see_to(self, row: Row) -> None:
        try:
            self._release(row, self._attempt(row))
        finally:
            self._in_progress.discard((row.id, row.tries))

    def take(self, repos: Collection[str]) -> Row | None:
        if not repos:
            return None
        row: Row | None = None
        try:
            # Should a power cut undo the taking or the releasing, the row is merely handled again.
            with self.bot.db.write_rows(durably=False) as connection:
                now = self.bot.clock()
                values = {"now": now, "due": at_once(now), "replica": self.bot.replica}
                if found := connection.execute(
                    _taking(self.table.__table__), values | {"repos": list(repos)}
                ).first():
                    row = self.table(**found._asdict())
                    self._in_progress.add((row.id, row.tries))
        except Exception:
            if row:  # the commit may have gone through
                self._in_progress.discard((row.id, row.tries))
            raise
        return row

    def _attempt(self, row: Row) -> Exception | None:
        before = precondition.set(partial(self._check_own, row))
        try:
            with structlog.contextvars.bound_contextvars(lane=row.lane):
                self.handle(self.bot, row)
        except NotItsTurnError as error:
            return error
        except Exception as error:
            expected = isinstance(error, ForgeError | GitError) or is_outage(error)
            log.warning(
                "not handled", lane=row.lane, tries=row.tries, error=str(error), exc_info=not expected
            )
            return error
        finally:
            precondition.reset(before)
        return None

    def _check_own(self, row: Row, session: Session) -> None:
        """A row may have been withdrawn, or taken over from a handler that hung or a replica that froze."""
        own = select(self.table.holder).filter_by(id=row.id, tries=row.tries)
        if session.scalar(own) is None:
            raise UnavailableError("this has been taken over, or withdrawn")

    @retried
    def _release(self, row: Row, failure: Exception | None) -> None:
        row.holder, row.state, row.error = None, "done", None
        if isinstance(failure, NotItsTurnError):
            row.state, row.not_before, failure = "pending", at_once(self.bot.clock()), None
        if failure:
            with self.bot.change(row.lane if self.tell else locks.ROWS) as change:
                _postpone(row, failure, change.now)
                if is_own := self._write_outcome(change.session.connection(), row):
                    self._follow_up(change, row, failure)
        else:
            with self.bot.db.write_rows(durably=False) as connection:
                is_own = self._write_outcome(connection, row)
        if not is_own and self.overtaken:
            with self.bot.change(locks.ROWS) as change:
                self.overtaken(change, row)

    def _write_outcome(self, connection: Connection, row: Row) -> bool:
        outcome = {name: getattr(row, name) for name in _OUTCOME if hasattr(row, name)}
        return write_if_held(connection, self.table, row.id, row.tries, **outcome)

    def _follow_up(self, change: Change, row: Row, error: Exception) -> None:
        if isinstance(error, UnavailableError) and error.retry_after:
            # Rows of the same kind would meet the same rate limit; other kinds may well get through.
            alike = select(self.table.id).filter_by(
                state="pending", holder=None, repo=row.repo, kind=row.kind
            )
            waiting = update(self.table).where(self.table.id.in_(alike.with_for_update(skip_locked=True)))
            waiting = waiting.values(not_before=change.now + error.retry_after)
            change.session.execute(waiting.execution_options(synchronize_session=False))
        if row.state == "failed":
            log.error("gave up", lane=row.lane, error=row.error)
        if self.tell and (row.state == "failed" or row.tries == _TRIES_OTHERWISE):
            self.tell(change, row, error)


def _postpone(row: Message, error: Exception, now: float) -> None:
    if is_outage(error):
        hopeless = now - row.created_at > _OUTAGE_PATIENCE
    else:
        row.failures += 1
        hopeless = isinstance(error, RefusedError) or row.failures >= _TRIES_OTHERWISE
    row.state, row.error = "failed" if hopeless else "pending", str(error)[:1000]
    # A forge may ban whoever keeps asking for what it has denied.
    is_denial = isinstance(error, UnavailableError) and error.is_denial
    longest = 3600 if is_denial else 60 if row.tries < _QUICK_TRIES else 600
    row.not_before = now + min(longest, 2 ** min(row.tries - 1, 12))
