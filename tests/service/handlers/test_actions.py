"""Starting and retrying builds over REST."""

import pytest

from dgl_bot.planning import ci
from tests.service.world import ONE_STAGE, REPO, status_of

START = f"/api/v1/repos/{REPO}/pulls/1/builds"


def post(world, path=START, headers=None, **body):
    """The status, and the new build or the refusal."""
    world.settle()
    reply = world.http.post(path, json=body or None, headers=headers or world.token("admin", name="ops"))
    return reply.status_code, reply.json().get("error") or reply.json()


def refusal(world, *arguments, **body):
    status, error = post(world, *arguments, **body)
    return status, error["code"]


@pytest.mark.parametrize("database", ["sqlite"])
def test_a_run_is_the_one_that_a_comment_starts(world):
    pull = world.start().built_pull()
    status, build = post(world, command="run", instance="CPU", tests=["kernel"], branch="acme/main")
    assert (status, build["number"], build["kind"], build["requested_by"]) == (201, 2, "regression", "ops")
    assert world.reply().startswith("Started [build 2]")
    world.say(pull, "maintainer", "@dgl-bot run cpu kernel acme/main")
    assert status_of(world.replies()[0]) == (2, "⚪️ Regression test cancelled due to overrun.")


@pytest.mark.parametrize("database", ["sqlite"])
def test_only_a_whole_sha_approves_an_outsiders_commit(world):
    pull = world.start().github.open_pull(author="outsider", fork=True)
    world.add_runner(untrusted=True)
    assert world.reply().startswith("Not authorized")
    world.wait(60)
    for command in ({"command": "ci"}, {"command": "run", "instance": "cpu"}):
        assert refusal(world, **command) == refusal(world, **command, sha=pull.sha[:39]) == (409, "needs_sha")
    assert refusal(world, command="retry") == (409, "declined")
    assert refusal(world, command="bisect", instance="cpu", sha=pull.sha) == (409, "declined")
    reviewed = pull.sha
    pull.push()
    assert refusal(world, command="ci", sha=reviewed) == (409, "declined")
    assert world.builds(pull) == []

    status, build = post(world, command="ci", sha=pull.sha.upper())
    assert (status, build["sha"], build["trusted"]) == (201, pull.sha, False)
    assert post(world, command="run", instance="cpu")[1]["trusted"] is False
    pull.push()
    assert refusal(world, command="run", instance="cpu") == (409, "needs_sha")
    assert refusal(world, "/api/v1/builds/1/retry") == (409, "declined")
    world.replies()


def test_a_push_while_the_build_is_planned_keeps_the_newer_build(world, monkeypatch):
    pull = world.start(ONE_STAGE).built_pull()
    plan_pull = ci.plan_pull

    def overtaken(*arguments):
        monkeypatch.undo()
        planned = plan_pull(*arguments)
        pull.push()
        world.settle()
        return planned

    monkeypatch.setattr(ci, "plan_pull", overtaken)
    assert "changed at this very moment" in post(world, command="ci")[1]["message"]
    assert [(build["sha"], build["status"]) for build in world.builds(pull)[1:]] == [(pull.sha, "queued")]


def test_a_retry_reuses_what_passed_and_only_the_last_build_can_have_one(world):
    world.start().open_pull()
    world.runner.finish_all(failing=["Unit test"])
    world.reply()
    status, build = post(world, "/api/v1/builds/1/retry")
    assert (status, [(s["status"], s["reason"]) for s in build["stages"]]) == (
        201,
        [("succeeded", "reused"), ("queued", None)],
    )
    assert "the build with id 2 (build 2 of #1)" in post(world, "/api/v1/builds/1/retry")[1]["message"]
    assert "nothing to retry" in post(world, "/api/v1/builds/2/retry")[1]["message"]


def test_a_build_of_the_default_branch_can_be_retried_while_its_commit_is_on_it(world):
    start = world.start(ONE_STAGE).github.repository.sha("main")
    sha = world.github.push_to_main({"a": "1"})
    world.runner.finish_all(failing=["Unit test"])
    world.github.repository.commit("main", {"a": "2"})
    assert post(world, "/api/v1/builds/1/retry")[1].items() >= {"number": 2, "sha": sha, "pull": None}.items()
    world.runner.finish_all(failing=["Unit test"])
    world.github.push_to_main({"a": "newer"})
    world.runner.finish_all()
    post(world, "/api/v1/builds/2/retry")
    world.runner.finish_all(failing=["Unit test"])
    assert world.get(f"/repos/{REPO}")["last_result"].items() >= {"id": 3, "status": "succeeded"}.items()
    world.github.repository.commit("main", {"a": "3"}, parent=start)
    assert "is no longer on `main`" in post(world, "/api/v1/builds/4/retry")[1]["message"]


@pytest.mark.parametrize("database", ["sqlite"])
def test_refusals_name_their_cause(world):
    pull = world.start().built_pull()
    for body, status, words in [
        ({"command": "run", "instance": "gpuu"}, 409, "did you mean `gpu`?"),
        ({"command": "run", "instance": "cpu", "branch": "mian"}, 409, "did you mean `main`?"),
        ({"command": "run"}, 422, "instance: Field required"),
        ({"command": "ci", "instance": "cpu"}, 422, "instance: Extra inputs"),
        ({"command": "rnu"}, 422, "expected one of 'ci', 'retry', 'run', 'bisect'"),
        ({"instance": "cpu"}, 422, "command: Field required"),
    ]:
        found, error = post(world, **body)
        assert (found, words in error["message"]) == (status, True), error
    assert refusal(world, START, world.reader, command="ci") == (403, "forbidden")
    assert refusal(world, "/api/v1/builds/1/retry", world.reader) == (403, "forbidden")
    assert refusal(world, START.replace("/1/", "/9/"), command="ci") == (404, "not_found")
    world.github.fail("GET .*/pulls/1", 503)
    assert refusal(world, command="ci") == (502, "forge_failed")
    pull.update("closed", state="closed")
    assert "is closed" in post(world, command="ci")[1]["message"]
