"""Who may start what, and on which commit."""

import pytest

from tests.service.world import ONE_STAGE, status_of

OWN_PIPELINE = {".dgl-bot.yml": "stages: [{name: Mine, run: mine}]"}


@pytest.fixture
def outsiders_pull(world):
    world.start(runner=False)
    world.runner = world.add_runner(untrusted=True)
    pull = world.github.open_pull(OWN_PIPELINE, author="outsider", fork=True)
    assert world.reply() == (
        "Not authorized to trigger CI. Ask a developer of this repository to review the change and to "
        "comment "
        f"`@dgl-bot`, or `@dgl-bot ci {pull.sha}`. Each new commit needs its own approval."
    )
    return pull


def test_an_outsider_is_told_once_and_nothing_runs(world, outsiders_pull):
    outsiders_pull.push()
    assert world.replies() == []
    world.say(outsiders_pull, "outsider", "@dgl-bot")
    assert (
        world.reply()
        == "Not authorized to use `ci`. Ask a developer of this repository to give this command."
    )
    assert (world.builds(outsiders_pull), world.github.status_log) == ([], [])


def test_an_approved_commit_runs_the_targets_pipeline_untrusted(world, outsiders_pull):
    trusted_only = world.add_runner()
    world.say(outsiders_pull, "developer", "@dgl-bot")
    assert trusted_only.claim() is None
    attempt = world.runner.claim()
    assert (attempt.stage, attempt.commit, attempt.assignment.trusted) == (
        "Lint Check",
        outsiders_pull.sha,
        False,
    )


def test_an_approval_covers_one_commit_and_any_push_overruns_it(world, outsiders_pull):
    world.say(outsiders_pull, "developer", "@dgl-bot")
    outsiders_pull.push()
    assert world.results() == [(1, "⚪️ CI test cancelled due to overrun.")]
    assert world.runner.claim() is None
    world.say(outsiders_pull, "developer", "@dgl-bot retry")
    assert world.reply().startswith("Build 1 cannot be retried: the head has moved")


@pytest.mark.parametrize("command", ["@dgl-bot", "@dgl-bot run cpu kernel"])
@pytest.mark.parametrize("order", ["comment first", "push first", "push never delivered"])
def test_a_push_between_the_comment_and_its_handling_never_runs(world, outsiders_pull, command, order):
    world.clock.now += 5
    outsiders_pull.comment("maintainer", command)
    world.clock.now += 0.5
    outsiders_pull.push()
    comment, push = world.github.deliveries
    world.github.deliveries = {"comment first": [comment, push], "push first": [push, comment]}.get(
        order, [comment]
    )
    reply = world.reply()
    assert reply.startswith(
        f"Nothing ran: the head, `{outsiders_pull.sha}`, was not on record before your comment"
    )
    assert f"`@dgl-bot ci {outsiders_pull.sha}`" in reply
    assert world.builds(outsiders_pull) == []


def test_a_head_that_went_away_and_came_back_needs_its_sha(world, outsiders_pull):
    unreviewed = outsiders_pull.sha
    world.clock.now += 5
    outsiders_pull.push()
    outsiders_pull.comment("maintainer", "@dgl-bot")
    outsiders_pull.update("synchronize", sha=unreviewed)
    assert world.reply().startswith("Nothing ran")


def test_a_service_clock_that_is_behind_approves_nothing_more(world, outsiders_pull):
    world.github.clock = lambda: world.clock.now + 600
    outsiders_pull.comment("maintainer", "@dgl-bot")
    outsiders_pull.push()
    assert world.reply().startswith("Nothing ran")


def test_a_sha_approves_only_the_present_head(world, outsiders_pull):
    old = outsiders_pull.sha
    new = outsiders_pull.push()
    outsiders_pull.comment("maintainer", f"@dgl-bot ci {old[:7]}")
    assert world.reply().startswith(f"Nothing ran: `{old[:7]}` is not the head, which is `{new}`.")
    outsiders_pull.comment("maintainer", f"@dgl-bot ci {new}\n@dgl-bot run cpu kernel")
    assert world.reply().startswith("Started [build 2]")
    assert [(build["sha"], build["trusted"]) for build in world.builds(outsiders_pull)] == [(new, False)] * 2


def test_a_deleted_fork_is_untrusted_but_can_be_approved(world):
    world.start(ONE_STAGE).add_runner(untrusted=True)
    pull = world.built_pull(fork=True)
    intact = pull.json
    pull.json = lambda: {**intact(), "head": {**intact()["head"], "repo": None}}
    world.github.checks_replies = False  # GitHub sends null here, although its description forbids it
    world.say(pull, "developer", "@dgl-bot")
    assert [build["trusted"] for build in world.builds(pull)] == [True, False]


def test_a_developers_own_fork_is_trusted_and_brings_its_pipeline(world):
    world.start().open_pull(OWN_PIPELINE, fork=True)
    attempt = world.runner.claim()
    assert (attempt.stage, attempt.assignment.trusted) == ("Mine", True)


def test_someone_elses_fork_is_not_trusted_even_in_a_developers_pull_request(world):
    world.start().github.open_pull(fork="outsider")
    assert world.reply().startswith("Not authorized to trigger CI.")


def test_without_a_runner_for_untrusted_code_the_thread_is_told(world):
    pull = world.start().github.open_pull(author="outsider", fork=True)
    world.reply()
    world.say(pull, "developer", "@dgl-bot")
    assert "`Lint Check` needs a runner with `cpu` that takes untrusted code." in world.reply()


@pytest.mark.parametrize(
    ("lists", "login", "may_ci", "may_run"),
    [
        ({}, "maintainer", True, True),
        ({}, "developer", True, False),
        ({}, "outsider", False, False),
        ({"admins": ["Outsider"]}, "outsider", True, True),
        ({"admins": ["outsider"]}, "maintainer", True, False),
        ({"developers": ["outsider"]}, "OUTSIDER", True, False),
        ({"developers": []}, "developer", False, False),
        ({"developers": []}, "maintainer", True, True),
    ],
)
def test_the_two_tiers(world, lists, login, may_ci, may_run):
    pull = world.start(ONE_STAGE + "\nsuites: {k: {kind: pytest-benchmark, path: p}}", lists).built_pull()
    world.say(pull, login, "@dgl-bot\n@dgl-bot run cpu")
    assert [build["kind"] for build in world.builds(pull)[1:]] == ["ci"] * may_ci + ["regression"] * may_run
    assert sum(reply.startswith("Not authorized") for reply in world.replies()) == 2 - may_ci - may_run


@pytest.mark.parametrize(
    ("login", "instance", "reply"),
    [
        ("developer", "cpu", "Started"),
        ("developer", "shared", "Started"),
        ("developer", "dear", "Only an admin can use `dear`, since CI may not start its machines."),
        ("maintainer", "dear", "Started"),
        ("bystander", "cpu", "Not authorized to use `bench`."),
    ],
)
def test_a_developer_may_bench_on_what_ci_may_use(world, login, instance, reply):
    machine = {"kubernetes": {"image": "runner"}}
    instances = {"shared": machine | {"ci": True}, "dear": machine}
    pull = world.start("suites: {k: {kind: asv, path: p}}", instances=instances).open_pull()
    world.say(pull, login, f"@dgl-bot bench on {instance}")
    assert world.reply().startswith(reply)


def test_the_author_may_cancel_and_a_bystander_may_not(world, outsiders_pull):
    world.say(outsiders_pull, "developer", "@dgl-bot")
    world.say(outsiders_pull, "bystander", "@dgl-bot cancel")
    assert world.reply() == "Only developers and the pull request's author can use `cancel`."
    world.say(outsiders_pull, "outsider", "@dgl-bot cancel")
    assert status_of(world.reply()) == (1, "⚪️ CI test cancelled.")


def test_a_short_sha_does_not_approve_a_head_pushed_after_the_comment(world, outsiders_pull):
    world.clock.now += 5
    comment = outsiders_pull.comment("maintainer", "")
    comment.body = f"@dgl-bot ci {outsiders_pull.push()[:10]}"  # as if the old head's id had started alike
    world.github.deliveries.clear()
    world.poll()
    assert world.reply().startswith("Nothing ran: the head")
    world.say(outsiders_pull, "maintainer", comment.body)
    assert len(world.builds(outsiders_pull)) == 1


def test_a_head_that_came_back_unnoticed_needs_its_sha(world, outsiders_pull):
    unreviewed = outsiders_pull.sha
    world.clock.now += 5
    outsiders_pull.push()
    outsiders_pull.comment("maintainer", "@dgl-bot")
    outsiders_pull.push()
    outsiders_pull.sha = unreviewed
    world.github.deliveries.clear()
    world.poll()
    assert world.reply().startswith("Nothing ran: the head")


def test_without_stages_an_outsider_hears_nothing_of_ci_and_a_sha_approves_a_run(world):
    world.start("suites: {kernel: {kind: pytest-benchmark, path: perf}}").add_runner(untrusted=True)
    pull = world.github.open_pull(author="outsider", fork=True)
    assert world.replies() == []
    pull.comment("maintainer", f"@dgl-bot ci {pull.sha}\n@dgl-bot run cpu")
    assert world.replies()[1].startswith("Started [build 1]")


def test_a_forge_that_will_not_state_permissions_is_reported_and_holds_nothing_up(world):
    pull = world.start().built_pull()
    world.github.fail("/permission", 403, times=99, message="Must have push access")
    world.say(pull, "maintainer", "@dgl-bot\n@dgl-bot status")
    refusal, status = world.replies()
    assert refusal.startswith("Nothing ran: the forge will not tell the bot who may do what.")
    assert status.startswith("| Build |")
