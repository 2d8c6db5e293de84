"""What is dear to make, and so is passed on from one test's world to the next: an emptied database with its
compiled statements, the application, and an event loop."""

import functools
import tempfile
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

from anyio.from_thread import start_blocking_portal
from fastapi.testclient import TestClient
from sqlalchemy import event
from sqlalchemy.orm import Session

from dgl_bot.server.app import create_app
from dgl_bot.store.database import Database
from dgl_bot.store.migrations import migrate
from dgl_bot.store.models import Table

until_the_end = ExitStack()
_spare = {"sqlite": [], "postgresql": []}


@functools.cache
def postgres():
    from tests.support.postgres import Postgres

    return until_the_end.enter_context(closing(Postgres()))


@functools.cache
def _event_loop():
    return until_the_end.enter_context(start_blocking_portal())


def new_database(kind):
    """The URL of an empty one."""
    if kind == "postgresql":
        return postgres().new_database()
    return f"sqlite:///{Path(until_the_end.enter_context(tempfile.TemporaryDirectory())) / 'bot.db'}"


class Kit:
    def __init__(self, kind):
        self.kind, self.url, self._app = kind, new_database(kind), None
        self.db = until_the_end.enter_context(closing(Database(self.url)))
        if kind == "sqlite":
            event.listen(self.db.engine, "connect", lambda raw, _: raw.execute("PRAGMA synchronous=OFF"))
        migrate(self.db)

    @classmethod
    def take(cls, kind):
        return _spare[kind].pop() if _spare[kind] else cls(kind)

    def client(self, bot):
        self._app = self._app or create_app(bot)
        self._app.state.bot = bot
        return client_of(self._app)

    def give_back(self):
        """Empties it, without the checks of foreign keys, which would scan a table for each row."""
        script = "".join(f'DELETE FROM "{name}";' for name in Table.metadata.tables)
        with closing(self.db.engine.raw_connection()) as connection:
            if self.kind == "sqlite":
                script += "DELETE FROM sqlite_sequence;"
                connection.executescript(
                    f"PRAGMA foreign_keys=OFF; BEGIN; {script} COMMIT; PRAGMA foreign_keys=ON"
                )
            else:
                restart = "SELECT setval(seqrelid, 1, false) FROM pg_sequence"
                connection.execute(f"SET LOCAL session_replication_role = replica; {script} {restart}")
                connection.commit()
        _spare[self.kind].append(self)


def client_of(app):
    client = TestClient(app, base_url="http://bot.test")
    client.portal = _event_loop()
    return client


@contextmanager
def hurried():
    def shorten(session, transaction, connection):
        connection.exec_driver_sql("SET LOCAL lock_timeout = '50ms'")

    event.listen(Session, "after_begin", shorten)
    try:
        yield
    finally:
        event.remove(Session, "after_begin", shorten)
