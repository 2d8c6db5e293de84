"""A status belongs to a commit, which pull requests and branches can share."""

import pytest

from tests.service.world import ONE_STAGE


def test_a_pull_request_that_conflicts_leaves_the_default_branch_green(world):
    hub = world.start(ONE_STAGE).github
    hub.repository.commit("release", {"README.md": "release\n"}, "main")
    tip = hub.push_to_main({"README.md": "two\n"})
    world.runner.finish_all()
    hub.open_pull_from(tip, base="release")
    assert "cannot be merged" in world.replies()[-1]
    assert set(hub.statuses(tip).values()) == {"success"}


@pytest.mark.parametrize("failing_first", [True, False])
@pytest.mark.parametrize("leaving", ["closed", "pushed"])
def test_a_pass_hides_no_failure_of_another_pull_request_until_that_leaves(world, failing_first, leaving):
    hub = world.start(ONE_STAGE).github
    hub.repository.commit("release", {"other": "1"}, "main")
    first = world.open_pull()
    sha, second = first.sha, hub.open_pull_from(first.sha, base="release")
    attempts = {first.number: world.runner.claim(), second.number: world.runner.claim()}
    for pull in (second, first) if failing_first else (first, second):
        assert hub.statuses(sha)["dgl-bot/ci"] != "success"
        attempts[pull.number].report("failed" if pull is second else "succeeded")
        world.replies()
    assert set(hub.statuses(sha).values()) == {"failure"}
    second.update("closed", state="closed") if leaving == "closed" else second.push()
    world.settle()
    assert set(hub.statuses(sha).values()) == {"success"}
