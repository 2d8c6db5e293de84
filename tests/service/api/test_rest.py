"""REST, and who may see it."""

import re
from xml.etree import ElementTree

import pytest
from sqlalchemy import update

from dgl_bot.store.models import CaseRecord, Flake
from tests.service.world import ONE_STAGE, REPO, case

PULL = f"/api/v1/repos/{REPO}/pulls/1"
OF_BUILD = ["/builds/{}", *(f"/api/v1/builds/{{}}{part}" for part in ("", "/log", "/tests", "/benchmarks"))]


def test_a_build_with_its_stages_and_tests(world):
    pull = world.start().open_pull()
    world.runner.claim().report()
    world.runner.claim().report("failed", tests=[case("a"), case("b", "passed"), case("c", "skipped")])
    world.reply()
    build = world.get("/repos/ACME/Widgets/pulls/1/builds/1")
    assert build == world.get("/builds/1") == world.builds(pull)[0]
    expected = {
        "id": 1,
        "number": 1,
        "kind": "ci",
        "sha": pull.sha,
        "status": "failed",
        "failed_stage": "Unit test",
    }
    assert build.items() >= expected.items()
    assert [(stage["name"], stage["status"], stage["tests"]) for stage in build["stages"]] == [
        ("Lint Check", "succeeded", {"total": 0, "failures": 0, "errors": 0, "skipped": 0}),
        ("Unit test", "failed", {"total": 3, "failures": 1, "errors": 0, "skipped": 1}),
    ]
    (failed,) = world.get("/builds/1/tests", outcome="failed")["items"]
    assert (failed["stage"], failed["name"], failed["mark"]) == ("Unit test", "a", None)


def test_lists_filter_and_page(world):
    world.start(ONE_STAGE).built_pull()
    pull = world.open_pull()
    world.say(pull, "developer", "@dgl-bot")
    world.reply()

    def ids(**params):
        return [build["id"] for build in world.get("/builds", **params)["items"]]

    assert (ids(), ids(repo=REPO), ids(kind="regression")) == ([3, 2, 1], [3, 2, 1], [])
    assert (ids(status="overrun"), ids(sha=pull.sha), ids(sha=pull.sha[:8].upper())) == ([2], [3, 2], [3, 2])
    first = world.get("/builds", limit=2)
    assert ids(limit=2, cursor=first["next"]) == [1]
    assert world.get("/builds", limit=3)["next"] is None


def test_runners_are_listed_with_their_state(world):
    world.start().add_runner("gpu").online = False
    world.open_pull()
    world.runner.claim()
    world.wait(100)
    rows = [(row["labels"], row["online"], row["busy"]) for row in world.get("/runners")["items"]]
    assert rows == [(["cpu"], True, True), (["gpu"], False, False)]


def test_cancelling_takes_an_admin_token(world):
    world.start().open_pull()

    def cancel(headers):
        return world.http.post("/api/v1/builds/1/cancel", headers=headers).status_code

    admin = world.token("admin", name="ops")
    assert [cancel({}), cancel(world.reader), cancel(world.token("admin", repos=["a/b"]))] == [401, 403, 404]
    assert [cancel(admin), cancel(admin)] == [200, 409]
    assert "`ops` cancelled it." in world.reply()


def test_a_private_repository_gives_nothing_to_strangers_and_a_link_opens_one_build(world):
    pull = world.start(ONE_STAGE).built_pull()
    world.built_pull()
    key = re.search(r"key=(\w+)", pull.bot_comments()[1])[1]
    lists = ["/api/v1/builds", "/api/v1/runners", f"{PULL}/builds", f"{PULL}/builds/1"]
    for path in [*lists, *(path.format(build) for path in OF_BUILD for build in (2, 99))]:
        assert world.http.get(path, params={"key": key}).status_code == 401, path
        assert world.http.get(path, headers=world.runner.headers).status_code in (403, 404), path
    for path in OF_BUILD:
        assert world.http.get(path.format(1)).status_code == 401
        assert world.http.get(path.format(1), params={"key": key}).status_code == 200
        assert world.http.get(path.format(1), headers=world.token("read", repos=["a/b"])).status_code == 404
    assert world.http.post("/api/v1/builds/1/cancel", params={"key": key}).status_code == 401


def test_a_public_repository_needs_no_token_to_read(world):
    world.start(ONE_STAGE, {"public": True}).built_pull()
    for path in ["/api/v1/builds", f"{PULL}/builds", *(path.format(1) for path in OF_BUILD)]:
        assert world.http.get(path).status_code == 200, path


@pytest.mark.parametrize(
    ("path", "status"),
    [
        ("/api/v1/builds/7", 404),
        (f"/api/v1/builds/{10**30}", 422),
        ("/api/v1/builds?status=green", 422),
        ("/api/v1/builds?cursor=x", 422),
        ("/api/v1/builds?repo=no/such", 404),
        (f"{PULL}/comments", 404),
        ("/nowhere", 404),
    ],
)
def test_errors_have_one_shape(world, path, status):
    reply = world.start().http.get(path, headers=world.reader)
    assert (reply.status_code, list(reply.json()["error"])) == (status, ["code", "message"])


def test_health_and_the_api_description(world):
    world.start()
    assert [world.http.get(path).json() for path in ("/healthz", "/readyz")] == [
        {"status": "ok"},
        {"status": "ok", "warnings": []},
    ]
    assert "/api/v1/builds/{build_id}/log" in world.http.get("/openapi.json").json()["paths"]


def test_pull_requests_are_listed_with_their_newest_build(world):
    first = world.start(ONE_STAGE).built_pull(title="First")
    second = world.open_pull()
    first.update("closed", state="closed")

    def listed(**params):
        page = world.get(f"/repos/{REPO}/pulls", **params)
        return [(p["number"], p["state"], p["last_build"]["status"]) for p in page["items"]], page["next"]

    assert listed(limit=1) == ([(2, "open", "queued")], "2")
    assert listed(cursor="2") == listed(state="closed") == ([(1, "closed", "succeeded")], None)
    assert world.get(f"/repos/{REPO}/pulls/2")["sha"] == second.sha
    assert [(b["id"], b["title"]) for b in world.get("/builds", pull=1)["items"]] == [(1, "First")]


def test_flaky_tests_come_most_frequent_first_for_thirty_days(world):
    pull = world.start(ONE_STAGE).open_pull()
    for outcomes in (("failed", "failed"), ("passed", "failed"), ("passed", "passed")):
        tests = [case("rare", outcomes[0]), case("often", outcomes[1]), case("broken")]
        world.runner.claim().report("failed", tests=tests)
        world.reply()
        world.say(pull, "developer", "@dgl-bot retry")
    first = world.get(f"/repos/{REPO}/flaky", limit=1)
    second = world.get(f"/repos/{REPO}/flaky", cursor=first["next"])
    found = [(t["name"], t["times"], t["build_id"], t["stage"]) for t in first["items"] + second["items"]]
    assert (found, second["next"]) == ([("often", 2, 2, "Unit test"), ("rare", 1, 1, "Unit test")], None)
    world.clock.now += 31 * 86400
    assert world.get(f"/repos/{REPO}/flaky")["items"] == []


def test_lists_page_on_past_two_billion_test_results(world):
    world.start(ONE_STAGE).open_pull()
    world.runner.claim().report(tests=[case(name, "passed", flaky=True) for name in "ab"])
    world.reply()
    with world.bot.change() as change:
        change.session.execute(update(CaseRecord).values(id=CaseRecord.id + 2**40))
        change.session.execute(update(Flake).values(case_id=Flake.case_id + 2**40))
    for path in ("/builds/1/tests", f"/repos/{REPO}/flaky"):
        first = world.get(path, limit=1)
        second = world.get(path, limit=1, cursor=first["next"])
        assert sorted(test["name"] for test in first["items"] + second["items"]) == ["a", "b"], path
    for path in ("/builds", f"/repos/{REPO}/pulls"):
        assert len(world.get(path, cursor="9" * 18)["items"]) == 1
    assert world.get("/queue", cursor="9" * 18)["items"] == []


def test_the_queue_says_why_each_job_waits(world):
    world.start("""
    stages:
      - {name: A, run: x}
      - {name: B, run: x}
      - {name: C, run: x, needs: A}
      - {name: D, run: x, runs_on: gpu}
    """).github.open_pull()
    world.replies()

    def queue(path="/queue"):
        return {
            job["stage"]: (job["reason"], job["place"], job["message"]) for job in world.get(path)["items"]
        }

    assert queue()["B"] == ("next", 2, "A runner that can take it is free.")
    world.runner.claim()
    assert (
        queue()
        == queue("/builds/1/queue")
        == {
            "B": ("busy", 1, "The one runner that can take it is busy."),
            "C": ("needs", None, "It needs `A` to pass first."),
            "D": ("no_runner", 1, "No runner with `gpu` is online."),
        }
    )
    assert [job["stage"] for job in world.get("/runners")["items"][0]["jobs"]] == ["A"]
    elsewhere = world.http.get("/api/v1/runners", headers=world.token("read", repos=["a/b"])).json()["items"][
        0
    ]
    assert (elsewhere["busy"], elsewhere["jobs"]) == (True, [])


def test_the_badge_shows_the_default_branch_alone(world):
    def badge(**params):
        return ElementTree.fromstring(world.get(f"/repos/{REPO}/badge.svg", **params).encode())[0].text

    world.start(ONE_STAGE).built_pull()
    assert badge() == "CI: no builds"
    world.github.push_to_main({"a": "1"})
    world.runner.finish_all(failing=["Unit test"])
    world.github.push_to_main({"a": "2"})
    assert badge(label="<a>&\0") == "<a>& : failing"
    world.runner.finish_all()
    assert badge() == "CI: passing"
    assert world.get("/repos")["items"][0]["last_result"]["id"] == 3
    assert [build["id"] for build in world.get("/builds", branch="main")["items"]] == [3, 2]
