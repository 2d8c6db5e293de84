"""GitHub's limits on requests, and the refusals that pass or do not."""

import pytest

from dgl_bot.forges.protocol import CommitStatus, UnavailableError
from tests.service.world import ONE_STAGE, REPO

SUCCEEDED = "✅ CI test succeeded."
COMMENTS = r"POST .*/issues/\d+/comments"
pytestmark = pytest.mark.parametrize("database", ["sqlite"])


def test_many_writes_go_at_one_a_second_and_statuses_hold_no_reply_up(world, paced):
    stages = "".join(f"  - {{name: S{i}, run: x}}\n" for i in range(40))
    pull = world.start(f"stages:\n{stages}").open_pull()
    world.say(pull, "developer", "@dgl-bot status")
    world.reply()
    assert len(world.github.writes) <= 20
    world.wait(20), world.wait(20)
    assert len(world.github.statuses(pull.sha)) == 41


def test_repositories_on_one_token_share_its_limit(world):
    world.github.siblings.append("acme/other")
    world.start(repositories={REPO: world.github.settings(), "acme/other": world.github.settings(False)})
    with pytest.raises(UnavailableError, match="limit on writes"):
        for number in range(50):
            for forge in world.bot.forges.values():
                forge.set_status(CommitStatus("a" * 40, str(number), "pending", "", "http://bot.test"))
    assert len(world.github.writes) == 64


def test_a_comment_that_was_submitted_too_quickly_is_posted_later(world):
    world.start(ONE_STAGE).open_pull()
    world.github.spam_guard_until = world.clock.now + 100
    world.runner.finish_all()
    world.wait(240)
    assert world.results() == [(1, SUCCEEDED)]


def test_a_lasting_secondary_limit_is_met_with_ever_longer_pauses(world):
    world.start(ONE_STAGE).open_pull()
    world.github.fail("POST", 403, times=10**6, message="You have exceeded a secondary rate limit")
    world.github.requests.clear()
    world.runner.finish_all()
    world.wait(3600)
    assert sum(method == "POST" for method, _, _ in world.github.requests) == 6
    world.github.faults.clear()
    world.wait(240)
    assert world.results() == [(1, SUCCEEDED)]


@pytest.mark.parametrize(("message", "tries"), [("issue is locked.", 1), ("Resource not accessible", 10)])
def test_a_denied_comment_is_not_asked_for_again_and_again(world, message, tries):
    world.start(ONE_STAGE).open_pull()
    world.expects_failures = True
    world.github.fail(COMMENTS, 403, times=10**6, message=message)
    world.runner.finish_all()
    world.wait(1200)
    assert sum(status == 403 for _, _, status in world.github.requests) == tries


def test_a_full_page_that_is_not_modified_hides_no_later_one(world):
    world.clock.now -= world.clock.now % 600
    pull = world.start(ONE_STAGE).built_pull()
    while len(world.github.comments) < 100:
        pull.comment("outsider", "+1")
    world.github.deliveries.clear()
    world.poll()
    pull.comment("developer", "@dgl-bot cancel")
    world.github.deliveries.clear()
    world.poll()
    assert world.reply().startswith("There is nothing to cancel")


def test_no_version_is_named_that_could_end(world):
    assert "x-github-api-version" not in world.start().bot.forges[REPO]._client._http.headers
