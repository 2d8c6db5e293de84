"""GitHub's merge queue."""

import pytest

from tests.service.world import ONE_STAGE, REPO, benchmark


@pytest.mark.parametrize("event", ["push", "merge_group", None])
def test_the_queues_commit_is_built_and_gets_the_required_status(world, event):
    pull = world.start(ONE_STAGE).built_pull()
    world.has_seen(world.github.repository.sha("main"))
    sha = pull.enqueue(event=event)
    world.settle() if event else world.poll()
    assert world.github.statuses(sha)["dgl-bot/ci"] == "pending"
    attempt = world.runner.claim()
    assert (attempt.commit, attempt.assignment.source.default_branch) == (sha, "main")
    attempt.report()
    world.poll()
    assert world.github.statuses(sha) == {"dgl-bot/ci": "success", "dgl-bot/ci/Unit test": "success"}
    assert [build["kind"] for build in world.builds(pull)] == ["ci", "merge_queue"]


@pytest.mark.parametrize("event", ["push", "merge_group", None])
def test_a_commit_that_leaves_the_queue_is_no_longer_built(world, event):
    pull = world.start(ONE_STAGE).built_pull()
    world.has_seen(world.github.repository.sha("main"))
    pull.enqueue()
    attempt = world.runner.claim()
    pull.dequeue(event)
    world.settle() if event else world.poll()
    assert (attempt.is_wanted(), world.builds(pull)[-1]["reason"]) == (False, "dequeued")


def test_a_failure_is_told_on_the_pull_request_and_leaves_its_head_green(world):
    pull = world.start(ONE_STAGE).built_pull()
    sha = pull.enqueue()
    world.runner.finish_all(failing=["Unit test"])
    assert world.results() == [(2, "❌ Merge queue test failed in Stage [Unit test].")]
    assert [world.github.statuses(each)["dgl-bot/ci"] for each in (sha, pull.sha)] == ["failure", "success"]
    reply = world.http.post("/api/v1/builds/2/retry", headers=world.token("admin"))
    assert "to the queue again" in reply.json()["error"]["message"]


def test_it_gets_only_the_secrets_meant_for_it_and_writes_no_cache_that_others_read(world):
    reaches = {"DEFAULT": [], "PULLS": ["main", "change-*"], "ALL": "*"}
    secrets = {
        name: {"value": "made-up", "repositories": REPO, "branches": reaches[name]} for name in reaches
    }
    pull = world.start(
        "stages: [{name: T, run: x, secrets: [DEFAULT, PULLS, ALL]}]", secrets=secrets
    ).built_pull()
    pull.enqueue()
    given = world.runner.claim().assignment
    assert (given.secrets, given.cache.scopes) == ({"ALL": "made-up"}, ["queue-1", "shared"])


@pytest.mark.parametrize(("outcome", "carried"), [("succeeded", "success"), ("failed", None)])
def test_a_regression_status_that_passed_on_the_head_stands(world, outcome, carried):
    pull = world.start("suites: {kernel: {kind: pytest-benchmark, path: perf}}").open_pull()
    world.say(pull, "maintainer", "@dgl-bot run cpu")
    world.runner.claim().report(outcome, benchmarks=[benchmark("kernel.a", "unchanged")])
    world.replies()
    sha = pull.enqueue()
    world.settle()
    assert world.github.statuses(sha).get("dgl-bot/regression/cpu") == carried
