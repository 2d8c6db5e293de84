"""Backups, and restoring them."""

import io
import json
import shutil
import tarfile
from contextlib import closing

import zstandard
from sqlalchemy import select
from typer.testing import CliRunner

from dgl_bot.cli import app
from dgl_bot.store.database import Database
from dgl_bot.store.models import Table
from tests.service.kits import new_database
from tests.service.world import TWO_STAGES, benchmark, run_first_stage


def command(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)))


def everything(db):
    with db.read() as session:
        tables = (table for table in Table.metadata.sorted_tables if table.name != "replicas")
        return {table.name: session.execute(select(table).order_by(table.c.id)).all() for table in tables}


def test_a_backup_of_a_running_service_moves_it_whole_to_the_other_kind_of_database(
    world, database, tmp_path
):
    pull = world.start().built_pull()
    world.say(pull, "maintainer", "@dgl-bot run cpu kernel")
    world.runner.claim().report(
        benchmarks=[benchmark("kernel.a", "slower", 1.1 + 1e-13, samples=[{"base": [1], "head": [2]}])]
    )
    pull.push({".dgl-bot.yml": TWO_STAGES})
    run_first_stage(world)
    running = world.runner.claim()
    world.replies()
    backup = tmp_path / "backup.tar.zst"
    assert command("backup", backup, "--config", tmp_path / "settings.yml").exit_code == 0
    assert backup.stat().st_mode & 0o777 == 0o600

    url = new_database("sqlite" if database == "postgresql" else "postgresql")
    moved = {"database_url": url, "data_dir": "moved"}
    (tmp_path / "moved.yml").write_text(json.dumps(moved))
    done = command("restore", backup, "--keep-tokens", "--config", tmp_path / "moved.yml")
    assert (done.exit_code, done.output[:9]) == (0, "restored ")
    with closing(Database(url)) as db:
        assert everything(db) == everything(world.bot.db)
        shutil.rmtree(tmp_path / "data")
        world.restart(db, **moved)
        running.fetch()
        assert running.call("GET", f"artifacts/{running.work.receives[0].id}").content == b"archive"
        running.report()
        assert world.results() == [(3, "✅ CI test succeeded.")]
        assert "one\ntwo\n" in world.get("/builds/3/log")
        pull.push()
        assert min(world.builds(pull)[-1]["id"], world.runner.claim().assignment.attempt_id) > 10**6


def archive(**members):
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w") as tar:
        for name, data in members.items():
            member = tarfile.TarInfo(name)
            member.size = len(data)
            tar.addfile(member, io.BytesIO(data))
    return zstandard.compress(packed.getvalue())


def test_a_backup_of_an_older_format_is_migrated_and_a_bad_one_changes_nothing(tmp_path):
    (config := tmp_path / "settings.yml").write_text("data_dir: data")
    backup = tmp_path / "backup"

    def refusal(*arguments):
        done = command(*arguments, "--config", config)
        assert done.exit_code == 1
        return done.output

    assert "there is no database at" in refusal("backup", backup)
    assert "No such file" in refusal("restore", backup)
    old = {
        "manifest.json": b'{"backup": 1, "format": "0001"}',
        "tables/signing_keys.jsonl": b'["id", "secret"]\n[1, "s"]\n',
    }
    for data, cause in [
        (b"", "is not a backup"),
        (b"plain text", "is not a backup"),
        (archive(**old), "cut short"),
        (archive(**old, end=b"")[:-20], "is damaged"),
        (archive(**old, **{"blobs/../../escape": b"x"}, end=b""), "it holds 'blobs/../../escape'"),
        (archive(**{"manifest.json": b'{"backup": 1, "format": "9999"}'}, end=b""), "a newer dgl-bot wrote"),
    ]:
        backup.write_bytes(data)
        assert cause in refusal("restore", backup)
    backup.write_bytes(archive(**old, end=b""))
    assert (
        command("restore", backup, "--keep-tokens", "--config", config).output
        == "restored 1 rows and 0 blobs\n"
    )
    with closing(Database(tmp_path / "data/dgl-bot.db")) as db:
        assert everything(db)["signing_keys"] == [(1, "s")]
    assert "the database is not empty" in refusal("restore", backup)
    assert "exists already" in refusal("backup", backup)

    (tmp_path / "data/dgl-bot.db").unlink()
    (blobs := tmp_path / "data/blobs").mkdir()
    for name in ("owner", "good"):
        (blobs / name).write_text("kept")
    backup.write_bytes(archive(**old, **{"blobs/good": b"other"}, end=b""))
    assert "pass --reuse-blobs" in refusal("restore", backup)
    assert command("restore", backup, "--reuse-blobs", "--config", config).exit_code == 0
    assert [path.read_text() for path in blobs.iterdir()] == ["kept", "kept"]
