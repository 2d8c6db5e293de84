"""REST, the report page, and who may see them."""

import html
import re

import pytest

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
    assert (failed["stage"], failed["name"], failed["mark"]) == ("Unit test", "a", "new")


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


def test_the_links_of_a_comment_open_the_page_and_the_log_with_text_kept_as_text(world):
    markup = "<script>alert(1)</script>"
    pull = world.start(ONE_STAGE).open_pull(title=markup)
    attempt = world.runner.claim()
    attempt.log(f"{markup}\n")
    attempt.report("failed", tests=[case(markup, message=markup)], message=f"`{markup}`")
    world.reply()
    page, log = (
        world.http.get(url) for url in re.findall(r"path: \[link\]\((\S+)\)", pull.bot_comments()[1])
    )
    assert "CI test failed in Stage [Unit test]." in page.text
    assert (page.text.count(markup), page.text.count(html.escape(markup))) == (0, 5)
    assert (log.headers["content-type"], log.headers["x-content-type-options"]) == (
        "text/plain; charset=utf-8",
        "nosniff",
    )
    assert markup in log.text
    for link in re.findall(r'href="(http://bot\.test[^"]+|\.\.[^"]+)"', page.text):
        assert world.http.get(page.url.join(html.unescape(link))).status_code == 200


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
    assert [world.http.get(path).json() for path in ("/healthz", "/readyz")] == [{"status": "ok"}] * 2
    assert "/api/v1/builds/{build_id}/log" in world.http.get("/openapi.json").json()["paths"]
