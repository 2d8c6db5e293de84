"""Reads that lag behind webhooks, clocks that jump, and a name that passes to another repository."""

import pytest
from sqlalchemy import update

from dgl_bot.forges.protocol import UnavailableError
from dgl_bot.store.models import Repository
from tests.service.world import ONE_STAGE, REPO
from tests.support.github import signed

SUCCEEDED = "✅ CI test succeeded."


def seconds_pass(world, count):
    for _ in range(count):
        world.wait(1)


def builds(world, pull):
    return [(build["sha"], build["status"]) for build in world.builds(pull)]


def test_a_new_pull_request_and_a_command_on_it_outlast_the_404s(world):
    world.start().github.lag = 5
    pull = world.github.open_pull()
    pull.comment("maintainer", "@dgl-bot run cpu kernel")
    seconds_pass(world, 8)
    assert [reply[:7] for reply in world.replies()] == ["To trig", "Started"]
    assert [build["kind"] for build in world.builds(pull)] == ["ci", "regression"]


def test_one_404_cancels_nothing(world):
    pull = world.start(ONE_STAGE).open_pull()
    world.github.fail("GET .*/pulls/1$", 404)
    pull.update("edited", title="Another")
    seconds_pass(world, 2)
    assert builds(world, pull) == [(pull.sha, "queued")]


@pytest.mark.parametrize("later", [0, 10])
def test_a_push_is_built_although_the_old_head_is_still_shown(world, later):
    pull = world.start(ONE_STAGE).built_pull()
    world.wait(later)
    old, new = pull.sha, pull.push()
    pull.sha, pull.updated_at = old, pull.created_at
    seconds_pass(world, 2)
    pull.sha, pull.updated_at = new, world.clock.now
    seconds_pass(world, 2)
    assert builds(world, pull) == [(old, "succeeded"), (new, "queued")]


def test_a_read_that_goes_back_in_time_does_not_bring_the_old_head_back(world):
    pull = world.start(ONE_STAGE).built_pull()
    world.wait(10)
    new = pull.push()
    world.settle()
    world.github.lag = 5
    world.say(pull, "developer", "@dgl-bot status")
    seconds_pass(world, 4)
    world.reply()
    assert builds(world, pull)[1:] == [(new, "queued")]


@pytest.mark.parametrize("seconds", [2, 600])
def test_a_commit_that_git_serves_late_is_built(world, seconds):
    hub = world.start(ONE_STAGE).github
    world.has_seen(old := hub.repository.sha("main"))
    tip = hub.push_to_main({"a": "1"})
    hub.repository.git("update-ref", "refs/heads/main", old)
    world.wait(seconds)
    hub.repository.git("update-ref", "refs/heads/main", tip)
    world.poll() if seconds > 60 else world.wait(2)
    assert hub.statuses(tip)["dgl-bot/ci"] == "pending"


def test_polls_find_commands_after_a_time_from_the_future_was_noted(world):
    pull = world.start(ONE_STAGE).built_pull()
    with world.bot.db.write() as session:
        session.execute(update(Repository).values(polled_at=world.clock.now + 86400))
    world.has_seen(world.github.repository.sha("main"))
    pull.comment("developer", "@dgl-bot cancel")
    world.github.deliveries.clear()
    world.poll()
    assert world.reply().startswith("There is nothing to cancel")


def test_another_repository_of_the_same_name_is_refused_until_the_settings_name_it(world):
    pull = world.start(ONE_STAGE).built_pull()
    world.has_seen(world.github.repository.sha("main"))
    world.poll()
    world.github.repository_id = 777
    world.restart()
    with pytest.raises(UnavailableError, match="with the id 777 and not 4242; set `repository_id`"):
        world.poll()
    pull.comment("maintainer", "@dgl-bot")
    assert world.http.post("/webhooks/github", **signed(*world.github.deliveries.pop())).status_code == 404
    world.restart(repositories={REPO: world.github.settings() | {"repository_id": 777}})
    world.poll()
    assert len(world.builds(pull)) == 2
