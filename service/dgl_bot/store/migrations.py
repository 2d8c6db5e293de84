"""Brings a database's tables to a format: all steps or none, and one replica at a time."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

from sqlalchemy import Connection, inspect, text

from dgl_bot.bundled import bundled
from dgl_bot.store.database import Database, UnusableDatabaseError, be_alone


@cache
def formats() -> list[str]:
    """Those that this version knows, oldest first. A migration's file name starts with its format."""
    return sorted(path.name.partition("_")[0] for path in bundled("alembic").glob("versions/[0-9]*.py"))


def format_of(connection: Connection) -> str | None:
    if not inspect(connection).has_table("alembic_version"):
        return None
    found: str | None = connection.scalar(text("SELECT version_num FROM alembic_version"))
    return found


def migrate(db: Database, revision: str = "head") -> None:
    with db.engine.connect() as connection:
        if format_of(connection) == formats()[-1]:
            return
    with altering(db) as connection:
        upgrade(connection, revision)


def upgrade(connection: Connection, revision: str) -> None:
    # Here, since a service that has nothing to migrate would hold their memory for good.
    from alembic import command
    from alembic.config import Config

    if (current := format_of(connection)) and current not in formats():
        raise UnusableDatabaseError(f"a newer dgl-bot wrote this database (format {current}); upgrade")
    config = Config()
    config.set_main_option("script_location", str(bundled("alembic")).replace("%", "%%"))
    config.attributes["connection"] = connection
    command.upgrade(config, revision)


@contextmanager
def altering(db: Database) -> Iterator[Connection]:
    """A transaction that may change tables."""
    with db.writer.connect() as connection:
        if not db.is_shared:
            # SQLite alters a table by copying and dropping it, which the rows that refer to it would forbid.
            connection.connection.cursor().execute("PRAGMA foreign_keys=OFF")
        connection.detach()
        with connection.begin():
            if db.is_shared:
                _check_encoding(connection)
                connection.exec_driver_sql("SET LOCAL lock_timeout = 0")
                be_alone(connection)
                connection.exec_driver_sql("SET LOCAL idle_in_transaction_session_timeout = 0")
            yield connection
            if not db.is_shared and (
                broken := connection.exec_driver_sql("PRAGMA foreign_key_check").first()
            ):
                raise UnusableDatabaseError(f"a row of {broken[0]} refers to a missing row of {broken[2]}")


def _check_encoding(connection: Connection) -> None:
    if (encoding := connection.exec_driver_sql("SHOW server_encoding").scalar()) != "UTF8":
        raise UnusableDatabaseError(f"the database's encoding is {encoding}; create it with UTF8")
