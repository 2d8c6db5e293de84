"""Damaged blobs and a damaged database are noticed, and are not the code's fault."""

import json
import sqlite3
from contextlib import closing

import pytest
from typer.testing import CliRunner

from dgl_bot.cli import app
from dgl_bot.store.database import Database, UnusableDatabaseError
from tests.service.world import TWO_STAGES, run_first_stage


def storage_findings(world):
    done = CliRunner().invoke(
        app, ["doctor", "--json", "--config", str(world.folder / "settings.yml"), "--url", world.github.url]
    )
    return [finding for finding in json.loads(done.stdout) if finding["check"] == "storage"]


def test_lost_artifacts_are_refused_at_once_and_made_again_by_a_retry(world):
    pull = world.start(TWO_STAGES).open_pull()
    run_first_stage(world)
    assert [finding["level"] for finding in storage_findings(world)] == ["ok"]
    next(world.folder.glob("data/blobs/artifacts/*/*")).unlink()
    attempt = world.runner.claim()
    assert attempt.call("GET", f"artifacts/{attempt.work.receives[0].id}").json()["error"]["code"] == "lost"
    assert world.http.get("/api/v1/builds/1/artifacts?stage=A", headers=world.reader).status_code == 410
    assert "1 blob of logs and artifacts. Check" in world.http.get("/readyz").json()["warnings"][0]
    assert "One is artifacts/1/" in storage_findings(world)[0]["text"]
    arguments = ["backup", world.folder / "backup", "--config", world.folder / "settings.yml"]
    assert "has lost 1 that rows name" in CliRunner().invoke(app, list(map(str, arguments))).output
    attempt.report("failed")
    world.say(pull, "developer", "@dgl-bot retry")
    assert world.runner.finish_all() == ["A", "B"]
    world.replies()


def test_a_retry_does_not_hand_on_artifacts_that_a_stage_could_not_use(world):
    pull = world.start(TWO_STAGES).open_pull()
    run_first_stage(world)
    world.runner.claim().report("error", message="The archive is damaged.")
    world.say(pull, "developer", "@dgl-bot retry")
    assert world.runner.finish_all() == ["A", "B"]
    world.replies()


@pytest.mark.parametrize("left", [None, b"", b"no frame"])
def test_a_lost_part_of_a_log_says_so_and_the_result_is_stored(world, left):
    world.start(TWO_STAGES).open_pull()
    attempt = world.runner.claim()
    attempt.log("x" * 99 + "\n" * 2)
    blob = next(world.folder.glob("data/blobs/logs/*/*"))
    blob.unlink() if left is None else blob.write_bytes(left)
    attempt.log("the end\n", 101)
    attempt.report("failed")
    assert "the end" in world.reply()
    lost, *rest = (log := world.get("/builds/1/log/raw", stage="A")).splitlines()
    assert (lost[:6], rest, len(log)) == ("[lost:", ["", "the end"], 109)
    assert storage_findings(world)[0]["level"] == "problem"


@pytest.mark.parametrize("database", ["sqlite"])
def test_a_damaged_database_is_not_ready_and_says_what_to_do(world):
    world.start().built_pull()
    with (
        closing(sqlite3.connect(world.kit.db.engine.url.database)) as source,
        closing(sqlite3.connect(path := world.folder / "damaged.db")) as copy,
    ):
        source.backup(copy)
        [(page,)] = copy.execute("SELECT rootpage FROM sqlite_master WHERE name = 'builds'")
    with path.open("r+b") as file:
        file.seek((page - 1) * 4096)
        file.write(bytes(4096))
    with closing(Database(path)) as db:
        world.restart(db, database_url=f"sqlite:///{path}")
        assert world.http.get("/api/v1/builds", headers=world.reader).json()["error"]["code"] == "damaged"
        ready = world.http.get("/readyz")
        assert ready.status_code == 503 and "dgl-bot restore" in ready.text
        assert "dgl_bot_database_up 0.0" in world.http.get("/metrics").text
        assert "malformed" in storage_findings(world)[0]["text"]
    world.restart()


def test_an_old_sqlite_is_named(tmp_path, monkeypatch):
    monkeypatch.setattr(sqlite3, "sqlite_version_info", (3, 34, 1))
    with pytest.raises(UnusableDatabaseError, match=r"needs 3\.35 or newer"):
        Database(tmp_path / "bot.db")
