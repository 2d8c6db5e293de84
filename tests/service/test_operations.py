"""Retention, backups and metrics."""

import io
import json
import shutil
import tarfile
from contextlib import closing

import pytest
import zstandard
from prometheus_client.parser import text_string_to_metric_families
from sqlalchemy import func, select
from typer.testing import CliRunner

from dgl_bot.cli import app
from dgl_bot.maintenance.retention import Retention
from dgl_bot.store.blobs.base import new_key
from dgl_bot.store.database import Database, UnusableDatabaseError
from dgl_bot.store.models import Announcement, CaseRecord, Delivery, Flake, Pin, Table
from tests.service.kits import new_database
from tests.service.world import ONE_STAGE, REPO, benchmark, case

DAY = 86400
TWO_STAGES = "stages: [{name: A, run: x, artifacts: out}, {name: B, run: x, needs: A}]"


def run_first_stage(world):
    attempt = world.runner.claim()
    attempt.log("one\n"), attempt.log("two\n", 4)
    attempt.call("PUT", "artifacts", content=b"archive").raise_for_status()
    attempt.report(tests=[case("test_é", "passed")])


def prune_after(world, days):
    world.clock.now += days * DAY
    Retention(world.bot).run()
    world.runner.hello()


def kinds_of_blob(world):
    return sorted(blob.key.split("/")[0] for blob in world.bot.blobs.list() if blob.key.count("/") == 2)


def count(world, table):
    with world.bot.db.read() as session:
        return session.scalar(select(func.count(table.id)))


def test_what_is_old_goes_and_says_so_while_builds_and_sticky_comments_stay(world):
    pull = world.start(TWO_STAGES, {"comment_style": "sticky"}).open_pull()
    run_first_stage(world)
    world.runner.claim().report("failed")
    world.reply()
    world.bot.blobs.write(new_key("logs/1", ".zst"), [b"x"])
    prune_after(world, 0.5)
    assert kinds_of_blob(world) == ["artifacts", "logs", "logs", "logs"]
    prune_after(world, 29)
    assert kinds_of_blob(world) == ["artifacts", "logs", "logs"]
    assert (count(world, Delivery) > 0, len(world.bot.mirrors[REPO].pins())) == (True, 1)

    prune_after(world, 2)
    assert kinds_of_blob(world) == ["logs", "logs"]
    assert "one\ntwo\n" in world.get("/builds/1/log")
    assert [count(world, table) for table in (Delivery, Announcement, Pin)] == [0, 1, 0]
    assert (world.bot.mirrors[REPO].pins(), list(world.bot.blobs.list("sources"))) == ([], [])

    prune_after(world, 60)
    assert (kinds_of_blob(world), list((world.folder / "data/blobs/logs").iterdir())) == ([], [])
    assert "=====\nThis log has been removed, because it was older than" in world.get(
        "/builds/1/log", stage="A"
    )
    assert world.builds(pull)[0]["stages"][0]["tests"]["total"] == 1

    world.say(pull, "developer", "@dgl-bot retry")
    assert world.runner.finish_all() == ["A", "B"]
    world.reply()
    assert len(pull.bot_comments()) == 2


def test_an_unfinished_build_keeps_what_it_needs_and_forever_keeps_all(world):
    pull = world.start(TWO_STAGES, keep_logs="Forever", keep_artifacts="1 day", keep_tests="1d").open_pull()
    run_first_stage(world)
    world.runner.claim().report("failed")
    world.say(pull, "developer", "@dgl-bot retry")
    world.reply()
    prune_after(world, 400)
    shutil.rmtree(world.folder / "data/mirrors")
    world.github.git_is_down = world.bot.db.is_shared
    attempt = world.runner.claim()
    attempt.fetch()
    assert world.bot.mirrors[REPO].has(attempt.commit)
    assert attempt.call("GET", f"artifacts/{attempt.work.receives[0]}").content == b"archive"
    assert "one\ntwo\n" in world.get("/builds/1/log")
    assert world.get("/builds/2/tests")["items"][0]["name"] == "test_é"


@pytest.mark.parametrize("database", ["sqlite"])
def test_somebody_elses_files_in_the_blob_store_are_no_orphans(world):
    foreign = {"logs/app/server.log", "logs/1/notes.txt", "artifacts/1.tar.gz", "sources/a.c", "replicas/db"}
    world.start()
    for key in foreign:
        world.bot.blobs.write(key, [b"x"])
    prune_after(world, 3)
    assert foreign <= {blob.key for blob in world.bot.blobs.list()}


def test_old_test_results_go_but_not_the_bases_latest_or_a_flaky_tests(world):
    def run(*tests):
        world.runner.claim().report("failed", tests=tests)

    def kept():
        replies = (world.http.get(f"/api/v1/builds/{n}/tests", headers=world.reader) for n in range(1, 6))
        return [reply.status_code for reply in replies]

    world.start(ONE_STAGE, keep_tests="7d")
    for number, tests in enumerate(([case("test_mended")], [case("test_broken")], [])):
        world.github.push_to_main({"a.txt": str(number)})
        run(*tests)
    pull = world.open_pull()
    run(case("test_flaky", "passed", flaky=True))
    pull.push()
    run(case("test_other"))
    world.replies()
    prune_after(world, 6)
    assert kept() == [200] * 5
    prune_after(world, 2)
    assert (kept(), count(world, CaseRecord)) == ([410, 200, 200, 200, 410], 2)
    assert [item["name"] for item in world.get(f"/repos/{REPO}/flaky")["items"]] == ["test_flaky"]
    assert "1 failing test have expired" in world.http.get("/builds/5", headers=world.reader).text
    assert "Unit test</bdi> have expired" in world.http.get("/builds/5/tests", headers=world.reader).text

    pull.push()
    run(case("test_broken"), case("test_flaky"), case("test_mended"))
    comment = world.reply()
    for name, mark in (("broken", "also fails on the base"), ("flaky", "flaky"), ("mended", "new")):
        assert f"test_{name}`: *{mark}*" in comment
    prune_after(world, 61)
    assert (kept(), count(world, Flake)) == ([410, 200, 200, 410, 410], 0)


@pytest.mark.parametrize("database", ["sqlite"])
def test_the_blobs_of_another_database_are_refused(world):
    world.start().bot.blobs.write("owner", [b"another"])
    with pytest.raises(UnusableDatabaseError, match="belong to another database"):
        world.restart()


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
    done = command("restore", backup, "--config", tmp_path / "moved.yml")
    assert (done.exit_code, done.output[:9]) == (0, "restored ")
    with closing(Database(url)) as db:
        assert everything(db) == everything(world.bot.db)
        shutil.rmtree(tmp_path / "data")
        world.restart(db, **moved)
        running.fetch()
        assert running.call("GET", f"artifacts/{running.work.receives[0]}").content == b"archive"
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
    assert command("restore", backup, "--config", config).output == "restored 1 rows and 0 blobs\n"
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


def test_metrics_tell_of_the_queue_the_outbox_and_outcomes(world):
    world.start("stages: [{name: A, run: x}, {name: B, run: x, runs_on: gpu}]")
    world.add_runner("gpu")
    world.open_pull(), world.open_pull({".dgl-bot.yml": ONE_STAGE})
    world.wait(20)
    world.expects_failures = True
    world.github.fail("POST .*/comments", 502, times=100)
    world.runner.claim()
    world.runner.claim().report("failed")
    world.wait(5)
    world.background.watch()
    text = world.http.get("/metrics").text
    found = {
        (sample.name.removeprefix("dgl_bot_"), *sample.labels.values()): sample.value
        for family in text_string_to_metric_families(text)
        for sample in family.samples
    }
    expected = {
        ("queue_depth", "cpu"): 0,
        ("queue_depth", "gpu"): 1,
        ("queue_oldest_seconds", "gpu"): 25,
        ("queue_wait_seconds_sum", "cpu"): 40,
        ("runners_online", "gpu"): 1,
        ("jobs_running",): 1,
        ("outbox_pending",): 1,
        ("outbox_oldest_seconds",): 5,
        ("builds_finished_total", "ci", "failed"): 1,
        ("jobs_finished_total", "failed"): 1,
        ("attempts_finished_total", "reported"): 1,
        ("replicas",): 1,
    }
    assert {key: found.get(key) for key in expected} == expected
    assert "widgets" not in text
