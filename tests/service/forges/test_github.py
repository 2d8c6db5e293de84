"""Talking to GitHub: credentials, limits, outages, and catching up."""

import pytest
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa

from dgl_bot.config.reader import FileError
from dgl_bot.forges.github import _api_url
from dgl_bot.forges.protocol import UnavailableError
from dgl_bot.handlers import polling
from tests.service.world import ONE_STAGE, REPO, status_of
from tests.support.github_description import description
from tests.support.prerequisites import public_data

SUCCEEDED = "✅ CI test succeeded."
COMMENTS = r"POST .*/issues/\d+/comments"


def test_the_double_refuses_what_githubs_description_does(world):
    public_data("github")
    operation = description().operation("POST", f"/repos/a/b/statuses/{'0' * 40}")
    with pytest.raises(Exception, match="'passed' is not one of"):
        description().check_request(operation, {}, {"state": "passed"})
    with pytest.raises(Exception, match="is not of type 'integer'"):
        description().reply(operation, 201, {"id": "1"})


@pytest.fixture
def app_settings(world):
    key = rsa.generate_private_key(65537, 2048)
    pem = key.private_bytes(
        serialization.Encoding.PEM,
        serialization.PrivateFormat.TraditionalOpenSSL,
        serialization.NoEncryption(),
    )
    (world.folder / "app.pem").write_bytes(b"\xef\xbb\xbf" + pem.replace(b"\n", b"\r\n"))
    world.github.app_key = key.public_key()
    world.github.tokens.clear()
    return {"token": None, "app_id": 1234, "private_key_file": "app.pem"}


def test_an_app_keeps_its_token_until_it_nears_its_end_or_is_revoked(world, app_settings):
    pull = world.start(ONE_STAGE, app_settings).built_pull()
    assert len(world.github.tokens) == 1
    world.wait(3500)
    pull.push()
    world.settle()
    assert len(world.github.tokens) == 2
    assert 401 not in [status for _, _, status in world.github.requests]

    world.github.tokens.clear()
    world.github.fail(COMMENTS, 502, takes_effect=True)
    world.runner.finish_all()
    world.wait(120)
    assert world.results() == [(2, SUCCEEDED)]


def test_a_new_token_that_github_does_not_yet_know_is_kept(world, app_settings):
    world.start(ONE_STAGE, app_settings).github.fail("GET .*/pulls/1", 401, times=3)
    world.github.open_pull()
    for _ in range(7):
        world.wait(1)
    assert (world.reply()[:10], len(world.github.tokens)) == ("To trigger", 1)


def test_a_bad_app_key_is_refused_at_the_start(world, app_settings):
    (world.folder / "app.pem").write_text("not a key")
    with pytest.raises(FileError, match=r"app\.pem: expected the App's private key"):
        world.start(ONE_STAGE, app_settings)


def test_an_enterprise_server_has_its_api_below_a_path(world):
    world.github.api_prefix = "/api/v3"
    world.start().built_pull()
    assert {route[:14] for _, route, _ in world.github.requests} == {"/api/v3/repos/"}


@pytest.mark.parametrize(
    ("given", "used"),
    [
        (None, "https://api.github.com"),
        ("https://github.com", "https://api.github.com"),
        ("https://git.example.org", "https://git.example.org/api/v3"),
        ("https://git.example.org/api/v3", "https://git.example.org/api/v3"),
        ("https://api.example.ghe.com", "https://api.example.ghe.com"),
        ("https://example.ghe.com", "https://api.example.ghe.com"),
    ],
)
def test_api_addresses(given, used):
    assert _api_url(given) == used


def test_an_outage_delays_events_and_results_but_loses_none(world):
    world.start(ONE_STAGE).github.fail("", 502, times=10**6)
    pull = world.github.open_pull()
    world.wait(1800)
    world.restart()
    world.github.faults.clear()
    world.wait(60)
    world.reply()
    world.github.fail("POST", 502, times=10**6)
    world.runner.finish_all()
    world.wait(600)
    assert world.github.statuses(pull.sha)["dgl-bot/ci"] == "pending"
    world.github.faults.clear()
    world.wait(60)
    assert world.results() == [(1, SUCCEEDED)]
    assert set(world.github.statuses(pull.sha).values()) == {"success"}


def test_a_comment_that_was_posted_unbeknown_is_found_on_a_later_page_past_an_impostor(world):
    pull = world.start(ONE_STAGE).open_pull()
    for _ in range(129):
        pull.comment("outsider", "+1")
    world.github.deliveries.clear()
    world.github.fail(COMMENTS, 504, takes_effect=True)
    world.runner.finish_all()
    world.settle()
    posted = world.github.comments[130]
    copy = pull.comment("outsider", posted.body)
    world.github.comments.insert(0, world.github.comments.pop())
    world.wait(5)
    assert world.results() == [(1, SUCCEEDED)]
    ending = posted.body.rpartition("\n")[2]
    assert world.bot.forges[REPO].find_comments(pull.number, ending) == [posted.id] != [copy.id]


def test_a_sticky_comment_that_was_posted_unbeknown_is_the_one_edited(world):
    pull = world.start(ONE_STAGE, {"comment_style": "sticky"}).open_pull()
    world.github.fail(COMMENTS, 504, takes_effect=True)
    pull.push()
    world.runner.finish_all()
    world.wait(5)
    assert world.results() == [(2, SUCCEEDED)]


def test_a_crash_between_posting_and_noting_it_gives_one_comment(world):
    world.start(ONE_STAGE).open_pull()
    world.runner.finish_all()
    lanes = world.background.outbox
    while (row := lanes.take([REPO])) is not None:
        lanes.handle(world.bot, row)
    world.restart()
    assert world.results() == [(1, SUCCEEDED)]


@pytest.mark.parametrize(
    ("status", "fault"),
    [
        (429, {"headers": {"Retry-After": 90}}),
        (403, {"headers": {"Retry-After": 90}}),
        (403, {"headers": {"X-RateLimit-Remaining": 0}}),
    ],
)
def test_a_rate_limit_stops_all_requests_for_as_long_as_it_says(world, status, fault):
    pull = world.start(ONE_STAGE).open_pull()
    world.github.fail(
        COMMENTS, status, headers={"X-RateLimit-Reset": int(world.clock.now) + 89, **fault["headers"]}
    )
    world.runner.finish_all()
    world.settle()
    world.github.requests.clear()
    pull.comment("developer", "@dgl-bot cancel")
    world.wait(89)
    assert world.github.requests == []
    world.wait(1)
    assert [reply[:10] for reply in world.replies()] == ["Commit ID:", "There is n"]


def test_a_refused_comment_is_not_tried_for_ever_and_blocks_nothing(world):
    pull = world.start(ONE_STAGE).open_pull()
    world.expects_failures = True
    world.github.fail(COMMENTS, 422)
    pull.push()
    world.runner.finish_all()
    world.wait(600)
    assert world.results() == [(2, SUCCEEDED)]


def test_comments_stay_under_the_limit_of_an_hour(world):
    pull = world.start().built_pull()
    world.github.checks_replies = False  # for speed
    forge, refusals = world.bot.forges[REPO], []
    for _ in range(520):
        world.clock.now += 1
        try:
            forge.post_comment(pull.number, "x")
        except UnavailableError as error:
            refusals.append(error.retry_after)
    assert len(refusals) == 32
    world.clock.now += refusals[-1]
    assert forge.post_comment(pull.number, "x")
    world.github.deliveries.clear()


def test_a_result_outlasts_a_token_that_lost_its_access_for_a_while(world):
    pull = world.start(ONE_STAGE).open_pull()
    world.github.fail("POST", 404, times=3)
    world.runner.finish_all()
    world.wait(5)
    assert world.results() == [(1, SUCCEEDED)]
    assert set(world.github.statuses(pull.sha).values()) == {"success"}


def test_an_outage_of_git_is_reported_and_loses_no_build(world):
    pull = world.start(ONE_STAGE).built_pull()
    world.github.git_is_down = True
    pull.push()
    world.github.push_to_main({"a.txt": "1"})
    world.wait(900)
    reply = world.reply()
    assert reply.startswith("This pull request is held up, because the repository cannot be fetched.")
    assert ("git fetch failed" in reply, "bot-token" in reply) == (True, False)
    world.github.git_is_down = False
    world.wait(60)
    assert len(world.runner.finish_all()) == 2
    assert world.results() == [(2, SUCCEEDED)]


def test_a_pull_request_that_cannot_be_read_is_reported_once_and_hides_no_other(world):
    odd = world.start(ONE_STAGE).built_pull()
    world.expects_failures = True
    odd.sha = "not a sha"
    other = world.github.open_pull()
    world.github.deliveries.clear()
    for _ in range(2):
        world.poll()
        world.wait(600)
    assert [reply[:29] for reply in world.replies()] == [
        "To trigger regression tests:\n",
        "An event on this pull request",
    ]
    assert len(odd.bot_comments()) == 3
    assert len(world.builds(other)) == 1


def test_stages_that_differ_only_in_an_emoji_keep_their_own_statuses(world):
    pull = world.start("stages: [{name: 🐍 T, run: x}, {name: 🦀 T, run: x}]").open_pull()
    assert len(world.github.statuses(pull.sha)) == 3


def test_after_downtime_the_bot_catches_up_on_everything_it_missed(world):
    world.start(ONE_STAGE).poll()
    pushed, asked, closed = world.built_pull(), world.built_pull(), world.open_pull()
    world.clock.now += 10
    pushed.push()
    asked.comment("developer", "@dgl-bot")
    for _ in range(120):
        asked.comment("outsider", "+1")
    closed.update("closed", state="closed")
    opened = world.github.open_pull()
    tip = world.github.push_to_main({"a.txt": "1"})
    world.github.deliveries.clear()
    world.clock.now += 86400
    world.restart()
    world.poll()
    world.poll()
    builds = [(build["pull"], build["number"], build["status"]) for build in world.get("/builds")["items"]]
    assert len(builds) == 8
    assert set(builds) >= {
        (1, 2, "queued"),
        (2, 2, "queued"),
        (3, 1, "cancelled"),
        (4, 1, "queued"),
        (None, 2, "queued"),
    }
    assert (
        world.github.statuses(tip)["dgl-bot/ci"]
        == world.github.statuses(opened.sha)["dgl-bot/ci"]
        == "pending"
    )
    assert len(world.replies()) == 2


def test_polling_acts_on_nothing_from_before_the_first_start(world):
    world.github.repository.commit("main", {".dgl-bot.yml": ONE_STAGE})
    old = world.github.open_pull()
    old.comment("maintainer", "@dgl-bot")
    world.clock.now += 5
    world.github.emit = lambda *_, **__: None
    world.github.deliveries.clear()
    world.start(repository={"webhook_secret": None})
    assert world.bot.settings.repositories[REPO].poll_interval == 30
    world.poll()
    world.poll()
    assert [build["pull"] for build in world.get("/builds")["items"]] == [None]  # the default branch

    old.push()
    world.poll()
    world.runner.finish_all()
    assert status_of(world.replies()[1]) == (1, SUCCEEDED)


def test_polling_a_quiet_repository_costs_only_not_modified_answers(world):
    world.clock.now -= world.clock.now % 600
    world.start().built_pull()
    world.poll()
    world.github.requests.clear()
    world.clock.now += 30
    polling.poll(world.bot, REPO)
    assert [status for _, _, status in world.github.requests] == [304] * 5
