"""Events that are held up or overtaken, and what goes on meanwhile."""

import threading

import pytest

from dgl_bot.commands.model import Ci
from dgl_bot.forges.protocol import PullChanged, UnavailableError
from dgl_bot.git import GitError
from dgl_bot.handlers import pulls, requests, start_build
from dgl_bot.messages import inbox
from dgl_bot.messages.crew import Crew
from dgl_bot.messages.worker import Worker
from dgl_bot.store.models import Delivery
from tests.service.world import ONE_STAGE, REPO
from tests.support.prerequisites import eventually


@pytest.mark.parametrize(("module", "name"), [(pulls, "plan_pull"), (start_build, "_ci")])
def test_a_build_that_was_planned_for_an_older_head_overruns_no_newer_one(world, monkeypatch, module, name):
    pull, plan = world.start(ONE_STAGE).built_pull(), getattr(module, name)

    def overtaken(*arguments, **options):
        monkeypatch.setattr(module, name, plan)
        planned = plan(*arguments, **options)
        pull.push()
        requests.on_pull(world.bot, REPO, pull.number, "admin", Ci(), None)
        return planned

    monkeypatch.setattr(module, name, overtaken)
    pull.push() if module is pulls else pull.comment("developer", "@dgl-bot")
    world.wait(2)
    world.runner.finish_all()
    world.replies()
    assert {build["sha"] for build in world.builds(pull)[1:]} == {pull.sha}
    assert world.github.statuses(pull.sha)["dgl-bot/ci"] == "success"


def test_an_outage_does_not_use_up_the_tries_for_other_errors(world, monkeypatch):
    pull, plan = world.start(ONE_STAGE).built_pull(), pulls.plan_pull
    errors = [UnavailableError("502")] * 9 + [GitError("for a moment")]

    def failing(*arguments, **options):
        if errors:
            raise errors.pop(0)
        return plan(*arguments, **options)

    monkeypatch.setattr(pulls, "plan_pull", failing)
    pull.push()
    world.wait(660)
    assert world.builds(pull)[-1]["sha"] == pull.sha


def test_help_and_cancel_need_no_git_and_cancel_takes_back_the_commands_that_it_passes(world):
    pull = world.start().open_pull()
    attempt, world.github.git_is_down = world.runner.claim(), True
    world.say(pull, "maintainer", "@dgl-bot run cpu kernel")
    world.say(pull, "developer", "@dgl-bot ci")
    world.say(pull, "outsider", "@dgl-bot help")
    assert "`@dgl-bot cancel" in world.reply()
    world.say(pull, "maintainer", "@dgl-bot cancel")
    assert not attempt.is_wanted()
    assert world.replies()[1:] == [
        f"Nothing ran: the command of `{login}` was held up, and `maintainer` has cancelled it."
        for login in ("maintainer", "developer")
    ]
    world.github.git_is_down = False
    world.wait(120)
    assert len(world.builds(pull)) == 1


def test_commands_that_start_builds_keep_their_order_behind_one_that_is_held_up(world):
    pull = world.start().built_pull()
    world.github.git_is_down = True
    world.say(pull, "maintainer", "@dgl-bot run cpu kernel")
    world.wait(30)
    world.github.git_is_down = False
    pull.comment("developer", "@dgl-bot ci")
    assert len(world.builds(pull)) == 1
    world.wait(60)
    world.reply()
    assert [build["kind"] for build in world.builds(pull)] == ["ci", "regression", "ci"]


def test_repositories_that_hang_hold_up_no_other(world):
    hanging, free, handled = [f"slow/{number}" for number in range(5)], threading.Event(), []

    def handle(bot, row):
        assert row.repo == REPO or free.wait(60)
        handled.append(row.repo)

    bot = world.start().bot
    crew = Crew(Worker(bot, Delivery, handle, lambda _: [*hanging, REPO]), 4, lambda: None)
    with bot.change() as change:
        inbox.put_all(change, [inbox.Arrival(repo, PullChanged(n)) for repo in hanging for n in range(6)])
        inbox.put(change, REPO, PullChanged(1))
    while crew.step():
        pass
    eventually(lambda: handled == [REPO], "the other repository's event")
    assert len(crew.threads) <= 4 * len(hanging) + 1
    free.set()
    eventually(lambda: not crew.step() and len(handled) == 31 and not crew.threads, "the rest", pause=0.001)


def test_cancel_passes_an_event_whose_fetch_takes_long(world):
    pull = world.start().open_pull()
    attempt = world.runner.claim()
    pull.comment("maintainer", "@dgl-bot run cpu kernel")
    world.deliver()
    slow = world.background.inbox.take([REPO])
    world.say(pull, "maintainer", "@dgl-bot cancel")
    assert attempt.is_wanted()
    world.wait(15)
    assert not attempt.is_wanted()
    world.background.inbox.see_to(slow)
    assert (len(world.replies()), len(world.builds(pull))) == (2, 1)


def test_cancel_does_not_say_of_a_command_that_has_run_that_it_did_not(world):
    pull = world.start().built_pull()
    pull.comment("developer", "@dgl-bot ci")
    world.deliver()
    worker = world.background.inbox
    worker._attempt(row := worker.take([REPO]))
    worker._release(row, UnavailableError("the database went away just then"))
    pull.comment("developer", "@dgl-bot cancel")
    assert world.results() == [(2, "⚪️ CI test cancelled.")]
    world.wait(1)
