"""Migrations, and where the two kinds of database would differ."""

import random
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
from alembic import command
from alembic.autogenerate import compare_metadata
from alembic.runtime.migration import MigrationContext
from sqlalchemy import MetaData, inspect, select, text

from dgl_bot.bot import open_database
from dgl_bot.config.settings import Settings
from dgl_bot.store import locks, migrations
from dgl_bot.store.database import Database, UnusableDatabaseError, lock, retried
from dgl_bot.store.migrations import migrate
from dgl_bot.store.models import SigningKey, Table
from tests.service.kits import hurried, new_database
from tests.service.world import REPO, case, status_of
from tests.support.processes import free_port


@pytest.fixture
def db(database, tmp_path):
    with closing(
        Database(tmp_path / "100% odd?.db" if database == "sqlite" else new_database(database))
    ) as db:
        yield db


def tables_of(connection):
    metadata = MetaData()
    metadata.reflect(connection)
    return [table for table in metadata.sorted_tables if table.name != "alembic_version"]


def made_up_row(table, number):
    """From the table's own description, to cover whatever a migration adds. It refers to its like."""
    values = {int: number, float: number + 0.5, bool: True, str: f"é {number}", bytes: b"\0"}
    return {
        column.name: {"a": [number]} if "JSON" in str(column.type) else values[column.type.python_type]
        for column in table.columns
    }


def test_each_migration_keeps_filled_tables_and_the_last_matches_the_models(db):
    stored = []
    for number, revision in enumerate(migrations.formats(), 1):
        migrate(db, revision)
        with db.write() as session:
            tables = {table.name: table for table in tables_of(session.connection())}
            for name, row in stored:
                found = session.execute(select(tables[name]).filter_by(id=row["id"])).mappings().one()
                kept = (row.keys() & found.keys()) - {"not_before"}  # rows in progress are freed
                assert {key: found[key] for key in kept} == {key: row[key] for key in kept}, (revision, name)
            for table in tables.values():
                stored.append((table.name, made_up_row(table, number)))
                session.execute(table.insert(), stored[-1][1])
    assert {name for name, _ in stored} == set(Table.metadata.tables)
    with db.engine.connect() as connection:
        assert compare_metadata(MigrationContext.configure(connection), Table.metadata) == []
        if not db.is_shared:
            assert connection.exec_driver_sql("PRAGMA foreign_keys").scalar() == 1
            index = "SELECT sql FROM sqlite_master WHERE name = 'ix_attempts_with_log'"
            assert "WHERE" in connection.exec_driver_sql(index).scalar()


def test_a_migration_that_fails_changes_nothing_and_a_newer_format_is_refused(db, monkeypatch):
    def failing(config, revision, upgrade=command.upgrade):
        upgrade(config, "0001")
        raise OSError("the disk is full")

    with monkeypatch.context() as patch, pytest.raises(OSError, match="the disk is full"):
        patch.setattr(command, "upgrade", failing)
        migrate(db)
    assert inspect(db.engine).get_table_names() == []
    migrate(db, "0001")
    with db.write() as session:
        session.execute(text("UPDATE alembic_version SET version_num = '9999'"))
    with pytest.raises(UnusableDatabaseError, match="a newer dgl-bot wrote this database"):
        migrate(db)


def test_replicas_that_start_together_migrate_one_at_a_time():
    url, together = new_database("postgresql").replace("postgresql:", "postgres:"), threading.Barrier(3)

    def start(_):
        with closing(Database(url)) as db:
            together.wait()
            migrate(db)
            with db.read() as session:
                return migrations.format_of(session.connection())

    with ThreadPoolExecutor(3) as pool:
        assert list(pool.map(start, range(3))) == migrations.formats()[-1:] * 3


def test_a_database_that_does_not_answer_is_named_without_its_password(tmp_path):
    settings = Settings(data_dir=tmp_path, database_url=f"postgresql://bot:hush@127.0.0.1:{free_port()}/bot")
    with pytest.raises(UnusableDatabaseError, match=r"at `database_url`: .*Connection refused") as refusal:
        open_database(settings)
    assert "hush" not in str(refusal.value)


def test_a_reader_sees_one_moment_and_ids_pass_32_bits(world):
    db = world.kit.db
    with db.read() as reader:
        assert reader.scalars(select(SigningKey.id)).all() == []
        with db.write() as session:
            session.add(SigningKey(id=2**40, secret="x"))
        assert reader.scalars(select(SigningKey.id)).all() == []
    with db.read() as reader:
        assert reader.scalars(select(SigningKey.id)).all() == [2**40]


@pytest.mark.parametrize("database", ["postgresql"])
def test_the_loser_of_a_deadlock_runs_again(world):
    db, both, runs = world.kit.db, threading.Barrier(2), []

    @retried
    def swap(first, second):
        with db.write(locks.commit("a/b", first)) as session:
            runs.append(first)
            if len(runs) <= 2:
                both.wait()
            lock(session, locks.commit("a/b", second))
            session.add(SigningKey(secret=first))

    with ThreadPoolExecutor(2) as pool:
        list(pool.map(swap, "xy", "yx"))
    with db.read() as session:
        assert (len(runs) > 2, sorted(session.scalars(select(SigningKey.secret)))) == (True, ["x", "y"])


@pytest.mark.parametrize("database", ["postgresql"])
def test_a_writer_gives_up_on_a_frozen_replicas_lock_but_a_migration_waits(world):
    def patience(connection):
        return connection.scalar(text("SHOW lock_timeout"))

    db = world.start().bot.db
    world.open_pull()
    admin = world.token("admin")
    with migrations.altering(db) as connection:
        assert patience(connection) == "0"
    with db.write(locks.pull(REPO, 1)) as frozen, hurried():
        assert patience(frozen) == "5s"
        reply = world.http.post("/api/v1/builds/1/cancel", headers=admin)
    assert (reply.status_code, reply.headers["retry-after"]) == (503, "1")
    assert world.get("/builds/1")["status"] == "queued"


def test_nul_and_long_text_are_stored_alike_on_both(world):
    chance = random.Random(1)
    dense = "".join(chr(chance.randrange(0x20000, 0x2A000)) for _ in range(1000))
    pull = world.start(f"stages: [{{name: {dense[:60]}, run: x}}]").open_pull(title="a\0b")
    attempt = world.runner.claim("nul\0")
    assert world.runner.claim("nul\0").assignment == attempt.assignment
    attempt.log("a\0b\n")
    attempt.report("failed", message="\0", tests=[case(dense, message="x\0y"), case("a\0b")])
    assert status_of(world.reply())[1].startswith("❌")
    tests = world.get("/builds/1/tests")["items"]
    assert [(test["name"], test["message"]) for test in tests] == [
        (dense, "x\ufffdy"),
        ("a\ufffdb", "assert 1 == 2"),
    ]
    world.say(pull, "developer", "\0\n@dgl-bot status")
    assert "❌" in world.reply()
    with world.bot.db.read() as session:
        assert session.scalar(select(SigningKey).filter_by(secret="\ud800\0")) is None
