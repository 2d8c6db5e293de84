"""The subcommands that talk to a running service."""

import json
import os
import re
import subprocess
import sys

import pytest
from typer.testing import CliRunner

from dgl_bot.cli import app
from dgl_bot.cli.terminal import only_colours
from dgl_runner.outputs import artifacts
from tests.service.serving import serving
from tests.service.world import ONE_STAGE, REPO, benchmark, case
from tests.support.processes import free_port

HOSTILE = "[red]x[/red]\x1b]52;c;eA==\x07"


def secret(headers):
    return headers["Authorization"].removeprefix("Bearer ")


@pytest.fixture
def database():
    return "sqlite"


@pytest.fixture
def dgl_bot(world):
    with serving(world.start()) as url:
        env = {"DGL_BOT_URL": url, "DGL_BOT_TOKEN": secret(world.token("admin", name="ops"))}

        def run(*arguments, code=0, **others):
            done = CliRunner().invoke(app, arguments, env=env | others, catch_exceptions=False)
            assert done.exit_code == code, done.output
            # The service's log, from another thread, may come first.
            return json.loads(done.stdout.splitlines()[-1]) if "--json" in arguments else done.output

        run.url = url
        yield run


def test_looking_at_builds_runners_and_the_queue(world, dgl_bot):
    assert dgl_bot("builds") == "No builds.\n"
    world.open_pull(title=HOSTILE)
    lint = world.runner.claim()
    assert re.search(r"runner-1 +busy +cpu .* Lint Check of acme/widgets#1/1", dgl_bot("runners"))
    assert re.search(r"acme/widgets#1/1 +Unit test +It needs `Lint Check` to pass first", dgl_bot("queue"))
    lint.report()
    unit = world.runner.claim()
    unit.log("one\r\n\x1b[31mtwo\n")
    unit.report("failed", tests=[case(HOSTILE), case("fine", "passed")])
    world.reply()

    listed, shown = dgl_bot("builds", "--status", "Failed"), dgl_bot("show", "#1")
    assert re.search(r"1 +acme/widgets#1/1 +ci +failed .* \[red\]x\[/red\]\]52", listed)
    assert re.search(
        r"Unit test +failed +1 of 2 failed(.|\n)*test_a.\[red\]x.* Unit test +assert 1 == 2", shown
    )
    assert "\x1b" not in listed + shown
    assert dgl_bot("builds", "--json") == [world.get("/builds/1")]
    assert [test["name"] for test in dgl_bot("show", f"{REPO}#1/1", "--json")["failing_tests"]] == [HOSTILE]
    assert dgl_bot("logs", "1", "--stage", "Unit test") == "one\n\x1b[31mtwo\n"  # CliRunner folds CRLF
    assert dgl_bot("logs", "1", "--json")["text"] == "one\r\n\x1b[31mtwo\n"
    assert dgl_bot("watch", "1", "--json", code=1)["status"] == "failed"


def test_starting_and_stopping_builds(world, dgl_bot):
    pull = world.built_pull()
    assert dgl_bot("run", "1", "--sha", pull.sha[:8], "--json")["requested_by"] == "ops"
    assert "CI test cancelled." in dgl_bot("cancel", f"{REPO}#1")
    assert "`ops` cancelled it." in dgl_bot("watch", "2", code=4)
    retried = dgl_bot("retry", world.bot.links.report(2).replace("http://bot.test", dgl_bot.url))
    assert retried.startswith("acme/widgets#1/3") and retried.endswith("/builds/3\n")
    world.runner.claim().report("error", message="No disk.")
    assert "No disk." in dgl_bot("watch", "3", code=3)

    dgl_bot("run", "#1", "cpu", "kernel,api", "main")
    attempt = world.runner.claim()
    assert attempt.work.selection == ["kernel", "api"]
    verdicts = {"same": ("unchanged", 1), "bit": ("slower", 1.1), "sort": ("slower", 1.2)}
    attempt.report(benchmarks=[benchmark(f"kernel.{name}", *found) for name, found in verdicts.items()])
    assert re.search(
        r"found 2 slower(.|\n)*slower +\+20.0% +kernel.sort +2 ms +2.4 ms.*\n.*kernel.bit.*\n.*kernel.same",
        dgl_bot("watch", "4"),
    )
    world.replies()


def test_a_bisection_shows_its_steps_and_a_build_without_stages_its_cause(world, dgl_bot):
    pull = world.built_pull()
    dgl_bot("run", "1", "cpu", "kernel", "--bisect")
    world.runner.claim().report(benchmarks=[benchmark("kernel.sort", "slower", 1.2)])
    assert re.search(r"Benchmark comparison +slower +\+20.0% +kernel.sort", dgl_bot("show", "2"))
    pull.push({".dgl-bot.yml": "stagez: []"})
    world.replies()
    assert "did you mean `stages`?" in dgl_bot("logs", "3", "--follow")


def test_mistakes_are_explained_and_a_link_needs_no_token(world, dgl_bot, tmp_path):
    pull = world.built_pull()
    assert "in DGL_BOT_TOKEN or --token-file" in dgl_bot("builds", code=1, DGL_BOT_TOKEN="")
    assert "There is no such build" in dgl_bot("watch", "9", code=5)
    assert "is not a build" in dgl_bot("show", "latest", code=1)
    assert "did you mean `Unit test`?" in dgl_bot("logs", "1", "--stage", "unit", "--follow", code=1)
    assert "is not an address" in dgl_bot("runners", "--url", "ci.example.org", code=1)
    assert "401 Unauthorized; check --url" in dgl_bot("runners", "--url", world.github.url, code=1)
    assert "Is it running?" in dgl_bot("runners", "--url", f"http://127.0.0.1:{free_port()}", code=1)
    for encoding, advice in (("utf-8-sig", "--role admin"), ("utf-16", "save it as UTF-8")):
        (tmp_path / "token").write_text(f"{secret(world.reader)}\r\n", encoding)
        assert advice in dgl_bot("cancel", "1", "--token-file", str(tmp_path / "token"), code=1)

    link = re.search(r"\(http://bot.test(/builds/1\?key=\w+)\)", pull.bot_comments()[1])[1]
    # A token that the service does not know would be refused, had it been sent along to another address.
    elsewhere = {"DGL_BOT_URL": "https://ci.example.org", "DGL_BOT_TOKEN": "for-another-service"}
    assert "CI test succeeded." in dgl_bot("watch", dgl_bot.url + link, **elsewhere)


def test_following_outlasts_a_restart_of_the_service_and_a_lost_runner(world):
    world.start(ONE_STAGE).open_pull()
    port = free_port()
    env = os.environ | {"DGL_BOT_URL": f"http://127.0.0.1:{port}", "DGL_BOT_TOKEN": secret(world.reader)}

    def start(*arguments):
        return subprocess.Popen(
            [sys.executable, "-m", "dgl_bot", *arguments], env=env, stdout=subprocess.PIPE, text=True
        )

    with serving(world, port):
        follower, watcher = start("logs", "1", "--follow"), start("watch", "1")
        try:
            assert "Unit test: queued" in watcher.stdout.readline()
            attempt = world.runner.claim()
            attempt.log("one\n")
            assert [follower.stdout.readline() for _ in range(2)] == ["===== Unit test =====\n", "one\n"]
        except BaseException:
            follower.kill(), watcher.kill()
            raise
    attempt.log("two\n", offset=4)
    attempt.report("abandoned")
    with serving(world, port):
        attempt = world.runner.claim()
        attempt.log("again\n")
        attempt.report("failed")
        followed, watched = follower.communicate()[0], watcher.communicate()[0]
    assert (followed, follower.returncode) == ("two\n\n===== Unit test, attempt 2 =====\nagain\n", 0)
    assert ("CI test failed in Stage [Unit test]." in watched, watcher.returncode) == (True, 1)
    world.reply()


def test_a_terminal_gets_a_logs_colours_and_no_other_sequence_wherever_it_is_cut():
    log = "a\x1b[1;31mb\x1b[2J\x1b]52;c;eA==\x07c\x9b\r\n"
    assert "".join(only_colours([log])) == "a\x1b[1;31mbc\r\n"
    for cut in range(len(log)):
        assert re.findall(r"[\x07\x9b]|\x1b(?:\[1;31m)?", "".join(only_colours([log[:cut], log[cut:]]))) == [
            "\x1b[1;31m"
        ]


def test_a_request_for_a_commit_that_is_being_built_joins_that_build(world, dgl_bot):
    pull = world.open_pull()
    assert dgl_bot("run", "1", "--sha", pull.sha, "--json")["id"] == 1
    pull.push()  # The request comes before the webhook.
    assert [dgl_bot("run", "1", "--sha", pull.sha, "--json")["id"] for _ in range(2)] == [2, 2]
    assert "has not ended within the --timeout" in dgl_bot("watch", "2", "--timeout", "1s", code=5)
    world.runner.finish_all()
    assert world.results() == [(1, "⚪️ CI test cancelled due to overrun."), (2, "✅ CI test succeeded.")]


def test_a_filter_is_applied_or_refused(world, dgl_bot):
    world.built_pull()
    world.open_pull()
    tests = [case("a"), case("b", "error"), case("c", "passed")]
    world.runner.claim().report("failed", tests=tests)
    world.reply()
    assert len(world.get("/builds/2/tests", outcome=["failed", "error"])["items"]) == 2
    assert len(dgl_bot("builds", "--status", "failed", "--status", "succeeded", "--json")) == 2
    assert "takes one value" in dgl_bot("builds", "--pull", "1", "--pull", "2", code=1)
    for path, meant in (("builds/2/tests?status=failed", "outcome"), ("builds?pr=1", "pull")):
        reply = world.http.get(f"/api/v1/{path}", headers=world.reader)
        assert (reply.status_code, f"did you mean `{meant}`?" in reply.text) == (422, True)
    first = world.get("/builds/1/attempts", limit=1)
    rest = world.get("/builds/1/attempts", cursor=first["next"])
    assert (first["items"] + rest["items"], rest["next"]) == (world.get("/builds/1/attempts")["items"], None)
    (found,) = world.get(f"/repos/{REPO}/pulls", head="change-2")["items"]
    assert (found["number"], found["head_ref"]) == (2, "change-2")


def test_whatever_names_another_build_can_be_followed(world, dgl_bot):
    world.built_pull()
    pull = world.open_pull()
    pull.push()
    successor = world.get(f"/builds/{world.get('/builds/2')['superseded_by_id']}")
    assert (successor["sha"], successor["number"]) == (pull.sha, 2)
    assert "not the one with id 2, but the build with id 3 (build 2 of #2)" in dgl_bot("retry", "2", code=1)
    world.replies()


def test_a_branch_is_built_by_hand_and_its_artifacts_are_downloaded(world, dgl_bot, tmp_path):
    build = dgl_bot("run", "--branch", "main", "--stage", "lint check", "--json")
    assert (build["event"], [stage["name"] for stage in build["stages"]]) == ("manual", ["Lint Check"])
    (tmp_path / "report.txt").write_text("clean")
    artifacts.pack(tmp_path, ["report.txt"], archive := tmp_path / "a.tar.gz", print, lambda: None, ())
    attempt = world.runner.claim()
    attempt.call("PUT", "artifacts", content=archive.read_bytes()).raise_for_status()
    attempt.report()
    assert "Lint Check: 1 file in" in dgl_bot("artifacts", "1", str(out := tmp_path / "out"))
    assert (out / "Lint-Check/report.txt").read_text() == "clean"
    assert "is not an empty folder" in dgl_bot("artifacts", "1", str(out), "--stage", "Lint Check", code=1)
