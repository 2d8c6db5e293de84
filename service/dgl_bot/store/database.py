"""Connections and transactions."""

import hashlib
import sqlite3
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path
from typing import Any, ParamSpec, TypeVar

from sqlalchemy import URL, Connection, create_engine, event, func, inspect, make_url, select, table, text
from sqlalchemy.engine import ExceptionContext
from sqlalchemy.exc import DatabaseError, OperationalError
from sqlalchemy.orm import Session
from tenacity import retry, retry_if_exception, stop_after_attempt, wait_random

Arguments = ParamSpec("Arguments")
Returned = TypeVar("Returned")

# More would only fight over the interpreter, and hold their locks for longer.
_WRITERS = 6
_KEPT_CONNECTIONS = 16
_POSTGRES_DEFAULTS = {
    "application_name": "dgl-bot",
    "client_encoding": "utf8",
    # A server that vanished without a word is noticed within half a minute.
    "connect_timeout": "10",
    "keepalives_idle": "10",
    "keepalives_interval": "5",
    "keepalives_count": "3",
    "tcp_user_timeout": "25000",
}
_DEADLOCK = "40P01"
_CORRUPTED = ("XX001", "XX002")
_DAMAGE_MEMORY = 600
_LEAST_SQLITE = (3, 35)

# Every writer passes the gate: one that runs alone closes it. A replica that freezes loses its locks.
_GATE = "1684499554, 0"
_PATIENCE = "set_config('idle_in_transaction_session_timeout', '120s', true)"
_ALONE = text(f"SELECT pg_advisory_xact_lock({_GATE}), {_PATIENCE}")
_FIRST_LOCK = text(f"SELECT pg_advisory_xact_lock_shared({_GATE}), pg_advisory_xact_lock(:key), {_PATIENCE}")
_LOCK = text("SELECT pg_advisory_xact_lock(:key)")
_TRY_LOCK = text("SELECT pg_try_advisory_xact_lock(:key)")


class UnusableDatabaseError(Exception):
    pass


def is_damage(error: BaseException) -> bool:
    """Whether the database says that its own files are damaged."""
    cause = getattr(error, "orig", error)
    code = (getattr(cause, "sqlite_errorcode", None) or 0) & 0xFF
    return (
        code in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)
        or getattr(cause, "sqlstate", "") in _CORRUPTED
    )


def _url(place: str | Path) -> URL:
    if isinstance(place, Path):
        return URL.create("sqlite", database=str(place))
    url = make_url(place)
    if url.get_backend_name() in ("postgres", "postgresql"):
        return url.set(drivername="postgresql+psycopg", query={**_POSTGRES_DEFAULTS, **url.query})
    return url


class Database:
    def __init__(self, place: str | Path) -> None:
        """`place` is a URL, or the path of a SQLite file."""
        url = _url(place)
        self.is_shared = url.get_backend_name() == "postgresql"
        """Whether other replicas may be using it."""
        if not self.is_shared and sqlite3.sqlite_version_info < _LEAST_SQLITE:
            raise UnusableDatabaseError(
                f"this Python has SQLite {sqlite3.sqlite_version}, and the service needs 3.35 or newer; "
                "use another Python, or PostgreSQL as `database_url`"
            )
        self._damage: tuple[float, str] | None = None
        self.engine = create_engine(
            url,
            pool_size=_KEPT_CONNECTIONS,
            max_overflow=-1,
            pool_use_lifo=True,  # the last one used has its statements prepared, and its pages at hand
            pool_pre_ping=self.is_shared,
            hide_parameters=True,
        )
        # SQLite makes a second writer sleep and try again; waiting on a lock is far quicker.
        self._writers = threading.Semaphore(_WRITERS if self.is_shared else 1)
        self._line = threading.Semaphore(_WRITERS if self.is_shared else 1)
        """Where writers wait that are not urgent. So one that is waits only for those under way."""
        if self.is_shared:
            event.listen(self.engine, "connect", _configure_postgres)
            event.listen(self.engine, "begin", _begin_postgres)
        else:
            event.listen(self.engine, "connect", _configure_sqlite)
            event.listen(self.engine, "begin", _begin_sqlite)
        event.listen(self.engine, "handle_error", self._note_damage)
        self.writer = self.engine.execution_options(writing=True)
        self._hasty_writer = self.writer.execution_options(hasty=True)

    def _note_damage(self, context: ExceptionContext) -> None:
        if is_damage(context.original_exception):
            self._damage = time.monotonic(), str(context.original_exception).partition("\n")[0]

    @property
    def damage(self) -> str | None:
        """What it has said of damage to its files. PostgreSQL can be repaired while the service runs."""
        if self._damage and (not self.is_shared or time.monotonic() - self._damage[0] < _DAMAGE_MEMORY):
            return self._damage[1]
        return None

    def look_for_damage(self) -> str | None:
        """Reads all of it."""
        with suppress(DatabaseError), self.engine.connect() as connection:
            if self.is_shared:
                for name in inspect(connection).get_table_names():
                    connection.execute(select(func.count()).select_from(table(name)))
            elif (found := str(connection.exec_driver_sql("PRAGMA quick_check(1)").scalar())) != "ok":
                self._damage = time.monotonic(), f"the database file is malformed ({found.splitlines()[-1]})"
        return self.damage

    def close(self) -> None:
        self.engine.dispose()

    def read(self) -> Session:
        """Sees one snapshot throughout."""
        return Session(self.engine)

    @contextmanager
    def write(self, *locks: str, is_urgent: bool = False) -> Iterator[Session]:
        """One transaction, under names from `locks.py`, or else alone. No network or git inside it."""
        line = nullcontext() if is_urgent else self._line
        with line, self._writers, Session(self.writer, expire_on_commit=False) as session, session.begin():
            if self.is_shared and locks:
                session.info["locks"] = set()
                for name in filter(None, locks):
                    lock(session, name)
            else:
                be_alone(session.connection())
            yield session

    @contextmanager
    def write_rows(self, durably: bool = True) -> Iterator[Connection]:
        """Far cheaper than `write`, for plain statements that need only their rows' locks.

        Unless it is written `durably`, a power cut before the next durable transaction may undo it.
        """
        with (
            self._line,
            self._writers,
            (self.writer if durably else self._hasty_writer).begin() as connection,
        ):
            yield connection


def be_alone(connection: Connection) -> None:
    if connection.dialect.name == "postgresql":
        connection.execute(_ALONE)


def is_alone(session: Session) -> bool:
    return "locks" not in session.info


def lock(session: Session, name: str, wait: bool = True) -> bool:
    """Holds a lock to the transaction's end. False if it is taken, and `wait` is not set."""
    if is_alone(session) or name in (held := session.info["locks"]):
        return True
    key = {"key": int.from_bytes(hashlib.blake2b(name.encode(), digest_size=8).digest(), signed=True)}
    if wait or not held:
        session.connection().execute(_LOCK if held else _FIRST_LOCK, key)
    elif not session.connection().scalar(_TRY_LOCK, key):
        return False
    held.add(name)
    return True


def _lost_a_deadlock(error: BaseException) -> bool:
    return isinstance(error, OperationalError) and getattr(error.orig, "sqlstate", None) == _DEADLOCK


def retried(function: Callable[Arguments, Returned]) -> Callable[Arguments, Returned]:
    """Runs a function again when PostgreSQL has undone its transaction to end a deadlock."""
    policy = retry(
        retry=retry_if_exception(_lost_a_deadlock),
        stop=stop_after_attempt(5),
        wait=wait_random(0, 0.05),
        reraise=True,
    )
    return policy(function)


def _configure_postgres(connection: Any, _record: object) -> None:
    """The server must notice a replica that vanished, and nobody may wait long for a frozen one's locks."""
    connection.execute(
        "SET tcp_keepalives_idle = 10; SET tcp_keepalives_interval = 5; SET tcp_keepalives_count = 3; "
        "SET idle_in_transaction_session_timeout = '10min'; SET lock_timeout = '5s'; SET jit = off"
    )
    connection.commit()


def _begin_postgres(connection: Connection) -> None:
    from psycopg import IsolationLevel

    # A writer must see what was committed while it waited for a lock.
    is_writer = connection.get_execution_options().get("writing")
    level = IsolationLevel.READ_COMMITTED if is_writer else IsolationLevel.REPEATABLE_READ
    driver: Any = connection.connection.dbapi_connection
    driver.isolation_level = level


def _configure_sqlite(connection: Any, _record: object) -> None:
    connection.isolation_level = None  # or the driver would begin transactions late, and only for writes
    for pragma in ("busy_timeout=30000", "journal_mode=WAL", "synchronous=FULL", "foreign_keys=ON"):
        connection.execute(f"PRAGMA {pragma}")


def _begin_sqlite(connection: Connection) -> None:
    options = connection.get_execution_options()
    driver: Any = connection.connection.dbapi_connection
    if not options.get("writing"):
        driver.execute("BEGIN")
        return
    if connection.info.get("hasty") != (hasty := options.get("hasty")):
        driver.execute(f"PRAGMA synchronous={'NORMAL' if hasty else 'FULL'}")
        connection.info["hasty"] = hasty
    try:
        # A writer takes the lock up front: upgrading a read later fails if another process wrote meanwhile.
        driver.execute("BEGIN IMMEDIATE")
    except sqlite3.OperationalError as error:
        raise OperationalError("BEGIN IMMEDIATE", None, error) from error
