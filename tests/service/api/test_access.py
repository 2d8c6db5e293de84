"""Who may see and do what, on every route."""

import re
from contextlib import closing

import pytest
from fastapi.routing import iter_route_contexts
from sqlalchemy import update
from typer.testing import CliRunner

from dgl_bot import cli
from dgl_bot.api.cookies import LIFETIME
from dgl_bot.maintenance.retention import Retention
from dgl_bot.store.models import SignIn, Token
from dgl_runner import protocol
from tests.service.visits import (
    BISECTED,
    FAILED,
    MARKUP,
    ON_SQLITE,
    OVERRUN,
    REPO,
    RUNNING,
    SECRET,
    Page,
    marked_repository,
    sign_in,
)
from tests.service.world import ONE_STAGE, World

# A route with another parameter fails the walk until it is given a value here that finds something.
PRIVATE = {"owner": "me", "repo": "private", "pull": 1, "number": 1, "series_id": 1, "benchmark_id": 1}
ABSENT = PRIVATE | {"repo": "absent", "build_id": 999}
OF_RUNNERS = {"attempt_id": 2, "artifact_id": 1}
BODIES = {"pulls": {"head": "main", "base": MARKUP}, "comments": {"body": "Hi"}, "builds": {"command": "ci"}}
REFUSED = (401, 403, 404)


@pytest.fixture(scope="module")
def private(tmp_path_factory):
    with closing(World(tmp_path_factory.mktemp("private"))) as world:
        yield marked_repository(world)


def routes(world, *names):
    """Each method and path of the application; with `names`, those that have one of these parameters."""
    found = [
        (m, route.path_format) for route in iter_route_contexts(world.http.app.routes) for m in route.methods
    ]
    return [(m, path) for m, path in found if not names or any(f"{{{name}}}" in path for name in names)]


def body_for(path):
    return {"branch": "main"} if path.endswith("{repo}/builds") else BODIES.get(path.rpartition("/")[2], {})


def ask(world, method, path, values, headers=None, **query):
    address = re.sub(r"\{(\w+)\}", lambda name: str(values.get(name[1], "x")), path)
    usual = {"wait": 0} | ({"stage": MARKUP} if "build_id" in path else {})
    if (
        operation := world.http.app.openapi()["paths"].get(path, {}).get(method.lower())
    ):  # REST refuses others
        taken = {each["name"] for each in operation.get("parameters", ()) if each["in"] == "query"} | {"key"}
        usual, query = ({name: each[name] for name in each.keys() & taken} for each in (usual, query))
    query = usual | query
    body = None if method in ("GET", "HEAD") else body_for(path)
    headers = {"Git-Protocol": "version=2"} | (headers or {})  # or git's routes refuse before they ask who
    return world.http.request(method, address, params=query, json=body, headers=headers)


def state(world):
    paths = ("/builds", f"/repos/{REPO}/pulls", f"/repos/{REPO}/pulls/1/comments")
    return [world.get(path) for path in paths]


def test_the_walk_finds_something_behind_every_route(private):
    """Or the next tests would pass on routes that answer nobody."""
    reading = [path for method, path in routes(private, "build_id", "repo") if method == "GET"]
    assert {"/builds/{build_id}/log", "/api/v1/builds/{build_id}/artifacts"} < set(reading)
    for path in reading:
        replies = (
            ask(private, "GET", path, PRIVATE | {"build_id": n}, private.reader) for n in (FAILED, BISECTED)
        )
        assert any(reply.status_code == 200 for reply in replies), path


@pytest.mark.parametrize("visitor", ["stranger", "link", "runner", "admin elsewhere", "signed in elsewhere"])
def test_a_private_repository_gives_nothing_away_on_any_route(private, visitor, request):
    elsewhere = private.token("admin", repos=["me/public"])
    headers = {"runner": private.runner.headers, "admin elsewhere": elsewhere}.get(visitor)
    link = {"key": private.bot.links.build_key(OVERRUN)} if visitor == "link" else {}
    request.addfinalizer(private.http.cookies.clear)
    if visitor == "signed in elsewhere":
        sign_in(private, elsewhere)
    before = state(private)
    commits = {build["sha"][:10] for build in before[0]["items"]}
    for method, path in routes(private):
        if visitor == "runner" and path.startswith(protocol.ROOT) and "attempt_id" not in path:
            continue  # taking jobs is what its token is for
        is_private = any(f"{{{name}}}" in path for name in ("build_id", "repo", "attempt_id"))
        builds = (FAILED, RUNNING if method == "POST" else BISECTED) if "build_id" in path else (0,)
        for build_id in builds:
            values = PRIVATE | OF_RUNNERS | {"build_id": build_id}
            for query in [link] if is_private else [link, link | {"repo": REPO}]:
                reply = ask(private, method, path, values, headers, **query)
                told = reply.text.replace(f"3B{SECRET}", "")  # a link to sign in repeats the address
                assert not [text for text in (SECRET, *commits) if text in told], (method, path)
                assert reply.status_code in REFUSED if is_private else reply.status_code < 500, (method, path)
        if is_private:
            absent = ask(private, method, path, ABSENT | OF_RUNNERS, headers, **link)
            assert absent.status_code == reply.status_code, f"{path} tells a private thing from an absent one"
    assert state(private) == before


def test_a_link_opens_all_of_its_own_build_and_changes_nothing(private):
    before = state(private)
    for method, path in routes(private, "build_id"):
        for build_id in (FAILED, RUNNING, BISECTED):
            values, key = PRIVATE | {"build_id": build_id}, private.bot.links.build_key(build_id)
            expected = (
                ask(private, method, path, values, private.reader).status_code if method == "GET" else 401
            )
            assert ask(private, method, path, values, key=key).status_code == expected, (method, path)
    assert state(private) == before
    key = private.bot.links.build_key(FAILED)
    assert private.http.get(f"/builds/{FAILED}/comparison/1", params={"key": key}).status_code == 404


def test_a_page_behind_a_link_holds_no_other_key(private):
    key = private.bot.links.build_key(OVERRUN)
    reply = private.http.get(f"/builds/{OVERRUN}", params={"key": key})
    assert set(re.findall(r"key(?:=|%3D)(\w+)", reply.text)) == {key}
    (successor,) = [link for link in Page(reply).links if link.params.get("next") == f"/builds/{RUNNING}"]
    assert private.http.get(successor.params["next"]).status_code == 401


def test_a_cookie_writes_nothing_without_a_page_of_ours(private, request):
    request.addfinalizer(private.http.cookies.clear)
    sign_in(private, private.token("admin"))
    others = Page(private.http.get("/")).field("proof")
    sign_in(private, private.admin)
    own, before = Page(private.http.get("/")).field("proof"), state(private)
    for method, path in routes(private, "build_id", "repo"):
        address, site = path.format(**PRIVATE, build_id=RUNNING), {"Sec-Fetch-Site": "same-site"}
        if method != "GET":
            for proof, headers in (("", {}), (others, {}), (own, site)):
                sent = (
                    {"json": body_for(path)}
                    if path.startswith("/api/")
                    else {"data": body_for(path) | {"proof": proof}}
                )
                reply = private.http.request(method, address, headers=headers, **sent)
                assert reply.status_code == (401 if "json" in sent else 403), path
    assert state(private) == before
    sign_in(private, private.reader)
    proof = Page(private.http.get("/")).field("proof")
    for method, path in routes(private, "build_id", "repo"):
        if method != "GET" and not path.startswith("/api/"):
            data = body_for(path) | {"proof": proof}
            assert (
                private.http.post(path.format(**PRIVATE, build_id=RUNNING), data=data).status_code == 403
            ), path
    assert state(private) == before


def test_only_pages_may_run_scripts_and_only_our_own(private):
    page = private.http.get(f"/builds/{FAILED}", headers=private.reader).headers["content-security-policy"]
    assert {source for rule in page.split(";") for source in rule.split()[1:]} == {"'none'", "'self'"}
    for part in ("log", "log/raw", "artifacts"):
        reply = private.http.get(
            f"/api/v1/builds/{FAILED}/{part}", params={"stage": MARKUP}, headers=private.reader
        )
        assert MARKUP in reply.text and "html" not in reply.headers["content-type"]
        assert reply.headers["content-security-policy"].startswith("default-src 'none'; sandbox")
        assert reply.headers["x-content-type-options"] == "nosniff"
    assert reply.headers["content-disposition"].startswith("attachment")


@ON_SQLITE
def test_signing_in_and_out(world):
    world.start()
    secret = world.reader["Authorization"].removeprefix("Bearer ")
    assert world.http.post("/login", data={"token": secret}).status_code == 403
    assert "not known" in sign_in(world, {"Authorization": "Bearer nonsense"}).text
    assert "a runner's token" in Page(sign_in(world, world.runner.headers)).text
    place = Page(world.http.get("/flaky?repo=acme/widgets")).field("next")
    reply = sign_in(world, {"Authorization": f"Bearer  {secret}\r\n"}, next=place)
    cookie = reply.headers["set-cookie"]
    assert secret not in cookie and "HttpOnly" in cookie and "SameSite=lax" in cookie
    page = Page(world.http.get(reply.url.join(reply.headers["location"])))
    assert (page.status, page.url.path, world.http.get("/api/v1/runners").status_code) == (200, "/flaky", 200)
    assert world.http.post("/logout", data={"proof": page.field("proof")}).status_code == 401
    for elsewhere in (
        "https://other.test/",
        "//other.test",
        "///other.test",
        "/\\other.test",
        "\t//other.test",
    ):
        assert sign_in(world, world.reader, next=elsewhere).headers["location"].startswith("./")


def test_signing_out_voids_a_copy_of_the_cookie_and_no_other_browsers(world):
    def status_with(cookies):
        world.http.cookies = cookies
        return world.http.get("/api/v1/runners").status_code

    sign_in(world.start(), world.reader)
    other_browser = dict(world.http.cookies)
    world.http.cookies.clear()
    sign_in(world, world.reader)
    copy = dict(world.http.cookies)
    proof = Page(world.http.get("/")).field("proof")
    assert world.http.post("/logout", data={"proof": proof}, follow_redirects=False).status_code == 303
    assert [status_with(copy), status_with(other_browser)] == [401, 200]
    world.clock.now += LIFETIME + 1
    Retention(world.bot).run()
    with world.bot.db.read() as session:
        assert session.get(SignIn, 1) is None


@ON_SQLITE
def test_behind_tls_the_cookie_is_for_tls_and_this_host_alone(world):
    world.start(public_url="https://bot.test")
    assert re.fullmatch(r"__Host-.*; Path=/; .*Secure", world.http.get("/login").headers["set-cookie"])


@ON_SQLITE
def test_a_cookie_ends_with_its_token_or_its_time(world):
    world.start()
    sign_in(world, world.token("read", name="leaver"))
    assert world.http.get("/").status_code == 200
    with world.bot.change() as change:
        change.session.execute(update(Token).filter_by(name="leaver").values(revoked_at=change.now))
    assert [world.http.get(path).status_code for path in ("/", "/api/v1/builds")] == [401, 401]
    sign_in(world, world.reader)
    world.clock.now += LIFETIME - 1
    assert world.http.get("/").status_code == 200
    world.clock.now += 2
    assert world.http.get("/").status_code == 401


def test_rotating_the_key_voids_links_and_sign_ins_but_no_running_job(world, monkeypatch):
    pull = world.start(ONE_STAGE).open_pull()
    attempt, old = world.runner.claim(), world.bot.links.report(1)
    assert world.http.get(old).status_code == 200
    sign_in(world, world.reader)
    monkeypatch.setattr("dgl_bot.cli.keys.time", type("Time", (), {"sleep": world.wait}))
    assert (
        CliRunner()
        .invoke(cli.app, ["key", "rotate", "--config", str(world.folder / "settings.yml")])
        .exit_code
        == 0
    )
    assert "rotated" in world.http.get(old).text
    assert [world.http.get(address).status_code for address in (old, "/")] == [401, 401]
    world.restart()
    attempt.report()
    world.reply()
    assert (
        world.http.get(re.search(r"Report path: \[link\]\((\S+)\)", pull.bot_comments()[1])[1]).status_code
        == 200
    )
