import pytest

from dgl_bot.config.check import check
from dgl_bot.git import git
from dgl_bot.handlers import polling
from tests.service.world import ONE_STAGE, status_of

PULLS = "/api/v1/repos/me/loader/pulls"


@pytest.fixture
def local(world):
    world.start(ONE_STAGE, repositories={"me/loader": {"forge": "local", "path": "github.git"}})
    world.admin = world.token("admin", name="maintainer")
    world.github.repository.commit("topic", {"a.txt": "1"}, parent="main")
    return world


def post(world, path, headers=None, **body):
    return world.http.post(PULLS + path, json=body, headers=headers or world.admin)


def thread(world):
    polling.poll(world.bot, "me/loader")
    return [
        (comment["author"], comment["body"])
        for comment in world.get("/repos/me/loader/pulls/1/comments")["items"]
    ]


def test_a_pair_of_branches_is_a_pull_request_and_a_moved_branch_a_push(local):
    assert [post(local, "", head="topic", base="main").json()["number"] for _ in range(2)] == [1, 1]
    local.runner.claim()
    local.github.repository.commit("topic", {"a.txt": "2"})
    thread(local)
    local.runner.finish_all()
    assert post(local, "/1/comments", body="@dgl-bot").status_code == 201
    local.settle()
    local.github.repository.git("branch", "--delete", "--force", "topic")
    authors, bodies = zip(*thread(local), strict=True)
    assert authors == ("dgl-bot", "dgl-bot", "dgl-bot", "maintainer", "dgl-bot")
    assert [status_of(bodies[i])[1] for i in (1, 2, 4)] == [
        "⚪️ CI test cancelled due to overrun.",
        "✅ CI test succeeded.",
        "⚪️ CI test cancelled.",
    ]
    post(local, "/1/comments", body="@dgl-bot")
    assert thread(local)[-1][1].startswith("This pull request is closed.")


def test_a_commit_on_the_default_branch_is_built(local):
    sha = local.github.repository.commit("main", {"b.txt": "1"})
    polling.poll(local.bot, "me/loader")
    assert local.runner.claim().commit == sha


def test_bad_requests_are_refused_with_their_cause(local):
    unknown = post(local, "", head="topik", base="main")
    assert (unknown.status_code, unknown.json()["error"]["message"]) == (
        422,
        "There is no branch 'topik'; did you mean 'topic'?",
    )
    assert post(local, "", head="main", base="main").status_code == 422
    assert post(local, "", local.reader, head="topic", base="main").status_code == 403
    assert post(local, "/1/comments", body="hello").status_code == 404
    post(local, "", head="topic", base="main")
    assert post(local, "/1/comments", local.reader, body="hello").status_code == 403
    assert post(local, "/1/comments", body="x" * 70_000).status_code == 422
    assert post(local, "/1/comments", body="x" * 2**21).status_code == 413
    for body in (b"{", b'{"body": "\\ud800"}'):
        headers = {**local.admin, "Content-Type": "application/json"}
        assert local.http.post(f"{PULLS}/1/comments", content=body, headers=headers).status_code == 422


@pytest.mark.parametrize(
    ("path", "cause"),
    [
        ("absent", "is not a git repository"),
        ("whole/folder", "is a folder inside"),
        ("shallow", "is a shallow clone"),
    ],
)
def test_a_path_that_cannot_be_served_is_refused_with_its_cause(world, path, cause):
    world.start(repositories={"me/loader": {"forge": "local", "path": path}})
    world.github.repository.commit("main", {"folder/a.txt": "1"})
    for name, *options in (("whole",), ("shallow", "--depth=1")):
        git(world.folder, "clone", "--quiet", *options, world.github.repository.path.as_uri(), name)
    assert cause in post(world, "", world.token("admin"), head="a", base="main").json()["error"]["message"]
    assert cause in check(world.folder / "settings.yml")
