"""The commands other than `run`, in conversation."""

import shutil

from tests.service.world import ONE_STAGE, details_of, status_of

THREE_STAGES = """
stages:
  - {name: Build, run: make, artifacts: dist}
  - {name: Unit, run: test, needs: Build}
  - {name: Docs, run: docs, needs: Unit}
"""


def test_a_command_gets_a_reaction_and_prose_gets_nothing(world):
    pull = world.start().built_pull()
    assert world.say(pull, "developer", "@dgl-bot is down again").reactions == set()
    assert world.say(pull, "developer", "> @dgl-bot run cpu\n\nthanks").reactions == set()
    assert world.say(pull, "developer", "@dgl-bot").reactions == {"eyes"}
    assert len(world.builds(pull)) == 2


def test_a_comment_runs_once_whether_edited_deleted_redelivered_or_polled(world):
    pull = world.start().built_pull()
    comment = world.say(pull, "developer", "@dgl-bot")
    world.poll()
    for action in ("created", "edited", "deleted"):
        world.github.emit_comment(comment, action)
    harmless = world.say(pull, "developer", "hello")
    world.clock.now += 5
    world.github.edit(harmless, "@dgl-bot")
    world.poll()
    assert len(world.builds(pull)) == 2


def test_a_comment_on_an_issue_runs_nothing(world):
    world.start().github.add_comment(99, "maintainer", "@dgl-bot help")
    world.poll()
    assert world.replies() == []


def test_the_bots_own_words_never_run_but_its_account_may_be_a_maintainers(world):
    pull = world.start().built_pull()
    marker = pull.bot_comments()[0].rpartition("\n")[2]
    world.say(pull, "maintainer", f"@dgl-bot\n\n{marker}")
    assert len(world.builds(pull)) == 1
    world.say(pull, "bot", f"> {marker}\n\n@dgl-bot")
    assert len(world.builds(pull)) == 2


def test_several_commands_and_mistakes_are_each_answered(world):
    pull = world.start().built_pull()
    world.say(pull, "developer", "Let me see.\n@dgl-bot rnu cpu kernel\n`@dgl-bot retry`\n@DGL-bot Cancel.")
    assert world.replies() == [
        "There is no command `rnu`; did you mean `run`? Usage: `@dgl-bot run <instance> [tests] [branch]`",
        "Nothing in code formatting runs. To run `@dgl-bot retry`, post it without the backticks.",
        "There is nothing to cancel: no build of this pull request is unfinished.",
    ]


def test_the_bot_answers_to_the_name_in_its_settings(world):
    pull = world.start(ONE_STAGE, name="ci-bot").built_pull()
    world.say(pull, "developer", "@dgl-bot")
    world.say(pull, "developer", "@ci-bot retry")
    assert world.reply() == "Nothing has failed in build 1. Comment `@ci-bot` to run every stage again."


def test_retry_runs_only_what_did_not_pass_on_the_very_same_tree(world):
    pull = world.start(THREE_STAGES).open_pull()
    build = world.runner.claim()
    build.log("compiled\n")
    build.call("PUT", "artifacts", content=b"archive").raise_for_status()
    build.report()
    failed = world.runner.claim()
    failed.report("failed")
    assert world.results() == [(1, "❌ CI test failed in Stage [Unit].")]
    world.github.repository.commit("main", {".dgl-bot.yml": ONE_STAGE})

    world.say(pull, "developer", "@dgl-bot retry")
    pending = dict.fromkeys(["dgl-bot/ci", "dgl-bot/ci/Unit", "dgl-bot/ci/Docs"], "pending")
    assert world.github.statuses(pull.sha) == {"dgl-bot/ci/Build": "success", **pending}
    again = world.runner.claim()
    failed.report("succeeded")  # late, and to no effect
    assert world.stages(pull) == {"Build": "succeeded", "Unit": "running", "Docs": "waiting"}
    assert (again.stage, again.commit) == ("Unit", failed.commit)
    assert [again.call("GET", f"artifacts/{item.id}").content for item in again.work.receives] == [b"archive"]
    again.report()
    assert world.runner.finish_all() == ["Docs"]
    comment = world.reply()
    assert status_of(comment) == (2, "✅ CI test succeeded.")
    assert "It passed in build 1." in comment
    assert "compiled" in world.get("/builds/2/log", stage="Build")


def test_retry_makes_the_same_merge_again_if_the_mirror_was_deleted(world):
    pull = world.start(ONE_STAGE).github.open_pull()
    world.github.repository.commit("main", {"new.txt": "1"})
    failed = world.runner.claim()
    failed.report("failed")
    world.replies()
    shutil.rmtree(world.folder / "data/mirrors")
    world.say(pull, "developer", "@dgl-bot retry")
    assert world.runner.claim().commit == failed.commit != pull.sha
    assert world.bot.mirrors["acme/widgets"].has(failed.commit)


def test_retry_says_why_there_is_nothing_to_do(world):
    pull = world.start().open_pull(draft=True)
    world.say(pull, "developer", "@dgl-bot retry")
    assert world.reply() == "There is no CI build to retry. Comment `@dgl-bot` to start a new one."
    world.say(pull, "developer", "@dgl-bot ci\n@dgl-bot retry")
    assert world.reply().startswith("Nothing has failed in build 1 so far.")


def test_cancel_stops_one_build_or_all(world):
    pull = world.start().open_pull()
    attempt = world.runner.claim()
    world.say(pull, "maintainer", "@dgl-bot run cpu kernel\n@dgl-bot run cpu api\n@dgl-bot cancel 7")
    assert world.replies()[2] == "Build 7 is not one of the unfinished builds, which are 1, 2, 3."
    world.say(pull, "developer", "@dgl-bot cancel 2")
    comment = world.reply()
    assert status_of(comment) == (2, "⚪️ Regression test cancelled.")
    assert details_of(comment).startswith("`developer` cancelled it.")
    assert attempt.is_wanted()
    world.say(pull, "developer", "@dgl-bot cancel")
    assert [number for number, _ in world.results()] == [1, 3]
    assert not attempt.is_wanted()


def test_status_gives_the_place_in_the_queue(world):
    world.start()
    first, _, third = (world.open_pull() for _ in range(3))
    world.runner.claim()
    world.say(first, "outsider", "@dgl-bot status")
    assert world.reply().endswith("| 🔄 CI test is running. | `Lint Check` is running |")
    world.say(third, "outsider", "@dgl-bot status")
    assert world.reply() == (
        "| Build | Commit | Status | Now |\n| --- | --- | --- | --- |\n"
        f"| [1](http://bot.test/builds/3?key=KEY) | `{third.sha[:10]}` | ⏳ CI test is queued. "
        "| `Lint Check` is number 2 in the queue for `cpu` |"
    )


def test_help_lists_commands_instances_and_suites(world):
    pull = world.start(instances={"big": {"labels": ["cpu"]}}).built_pull()
    world.token("runner", labels=["arm64"])
    world.say(pull, "outsider", "@dgl-bot help")
    reply = world.reply()
    assert all(f"| `@dgl-bot {verb}" in reply for verb in ("ci", "run", "retry", "cancel", "status", "help"))
    assert "Instances: `big`, `arm64`, `cpu`, `gpu`, `win64`.\n\nSuites: `unit`, `kernel`, `api`." in reply


def test_strangers_are_rate_limited_without_holding_up_developers(world):
    pull = world.start().built_pull()
    for _ in range(13):
        world.say(pull, "outsider", "@dgl-bot status")
    replies = world.replies()
    assert len(replies) == 11
    assert replies[-1].startswith("That is more than 10 commands from you within an hour.")
    world.say(pull, "developer", "@dgl-bot status")
    world.reply()
    world.wait(3600)
    world.say(pull, "outsider", "@dgl-bot status")
    assert world.reply().startswith("| Build |")
