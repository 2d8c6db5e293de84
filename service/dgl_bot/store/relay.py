"""Carries wake-ups between replicas, with PostgreSQL's LISTEN and NOTIFY.

They are sent after their transaction, many at once. A NOTIFY within it would put all commits in one line.
"""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import psycopg
import structlog

from dgl_bot.store.database import Database
from dgl_bot.store.wakeups import Wakeups

_TOPICS_AT_ONCE = 30
"""A notification holds 8,000 bytes, and the longest topic has a repository's name."""
_NOTIFY = "SELECT set_config('synchronous_commit', 'off', true), pg_notify('dgl_bot', %s)"
"""For that one transaction: behind a pool, a setting of the session would reach others."""
_GATHERING = 0.005
_PAUSE = 0.5

log = structlog.get_logger()


class Relay:
    def __init__(self, db: Database, wakeups: Wakeups, replica: str) -> None:
        self._address = db.engine.dialect.create_connect_args(db.engine.url)[1]
        self._wakeups, self._replica = wakeups, replica
        self._unsent: set[str] = set()
        self._news = threading.Condition()
        self._stopped = threading.Event()

    @contextmanager
    def running(self) -> Iterator[None]:
        threads = [
            threading.Thread(target=self._connected, args=(work,), name="relay", daemon=True)
            for work in (self._speak, self._listen)
        ]
        for thread in threads:
            thread.start()
        self._wakeups.forward = self._forward
        try:
            yield
        finally:
            self._wakeups.forward = None
            self._stopped.set()
            with self._news:
                self._news.notify()
            for thread in threads:
                thread.join(2 * _PAUSE)

    def _forward(self, topic: str) -> None:
        with self._news:
            self._unsent.add(topic)
            self._news.notify()

    def _connected(self, work: Callable[[psycopg.Connection[Any]], None]) -> None:
        while not self._stopped.is_set():
            try:
                with psycopg.connect(**self._address, autocommit=True) as connection:
                    work(connection)
            except psycopg.Error as error:
                log.debug("wake-ups interrupted", error=str(error))
                self._stopped.wait(_PAUSE)

    def _speak(self, connection: psycopg.Connection[Any]) -> None:
        while not self._stopped.wait(_GATHERING) or self._unsent:
            with self._news:
                self._news.wait_for(lambda: self._unsent or self._stopped.is_set())
                topics, self._unsent = list(self._unsent), set()
            try:
                for start in range(0, len(topics), _TOPICS_AT_ONCE):
                    payload = "\n".join([self._replica, *topics[start : start + _TOPICS_AT_ONCE]])
                    connection.execute(_NOTIFY, [payload])
            except psycopg.OperationalError:
                # A connection that a restart of the database ended shows so only now.
                with self._news:
                    self._unsent.update(topics)
                raise

    def _listen(self, connection: psycopg.Connection[Any]) -> None:
        connection.execute("LISTEN dgl_bot")
        self._wakeups.send_all_here()  # for whatever was missed
        while not self._stopped.is_set():
            for notification in connection.notifies(timeout=_PAUSE):
                sender, *topics = notification.payload.split("\n")
                for topic in topics if sender != self._replica else ():
                    self._wakeups.send_here(topic)
