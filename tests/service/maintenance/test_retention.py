"""What retention removes, and what it keeps."""

import shutil

import pytest
from sqlalchemy import func, select

from dgl_bot.maintenance.retention import Retention
from dgl_bot.store.blobs.base import new_key
from dgl_bot.store.database import UnusableDatabaseError
from dgl_bot.store.models import Announcement, CaseRecord, Delivery, Flake, Pin
from tests.service.world import ONE_STAGE, REPO, TWO_STAGES, case, run_first_stage

DAY = 86400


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
    assert attempt.call("GET", f"artifacts/{attempt.work.receives[0].id}").content == b"archive"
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
    for number, tests in enumerate(([case("test_fixed")], [case("test_broken")], [])):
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
    run(case("test_broken"), case("test_flaky"), case("test_fixed"))
    comment = world.reply()
    for name, mark in (("broken", "also fails on the base"), ("flaky", "flaky"), ("fixed", "new")):
        assert f"test_{name}`: *{mark}*" in comment
    prune_after(world, 61)
    assert (kept(), count(world, Flake)) == ([410, 200, 200, 410, 410], 0)


@pytest.mark.parametrize("database", ["sqlite"])
def test_the_blobs_of_another_database_are_refused(world):
    world.start().bot.blobs.write("owner", [b"another"])
    with pytest.raises(UnusableDatabaseError, match="belong to another database"):
        world.restart()
