"""What opening, pushing to and closing a pull request does."""

import pytest

from tests.service.world import ONE_STAGE, PIPELINE, details_of, status_of

SUCCEEDED = "✅ CI test succeeded."
OVERRUN = "⚪️ CI test cancelled due to overrun."
COULD_NOT_RUN = "⚠️ CI test could not run."


def test_a_trusted_pull_request_is_greeted_and_built(world):
    world.start(instances={"g4dn.4xlarge": {"labels": ["gpu"]}, "c5.9xlarge": {"labels": ["cpu"]}})
    pull = world.github.open_pull()
    assert world.reply() == (
        "To trigger regression tests:\n\n"
        "- `@dgl-bot run [instance-type] [which tests] [compare-with-branch]`;\n"
        "  For example: `@dgl-bot run g4dn.4xlarge all acme/main` or `@dgl-bot run c5.9xlarge "
        "kernel,api acme/main`"
    )
    contexts = ["dgl-bot/ci", "dgl-bot/ci/Lint Check", "dgl-bot/ci/Unit test"]
    assert world.github.statuses(pull.sha) == dict.fromkeys(contexts, "pending")

    assert world.runner.finish_all() == ["Lint Check", "Unit test"]
    assert world.reply() == (
        f"Commit ID: {pull.sha}\n\n"
        "Build ID: 1\n\n"
        "Status: ✅ CI test succeeded.\n\n"
        "Report path: [link](http://bot.test/builds/1?key=KEY)\n\n"
        "Full logs path: [link](http://bot.test/api/v1/builds/1/log?key=KEY)\n\n"
        "| Stage | Result | Time | Details |\n"
        "| --- | --- | --- | --- |\n"
        "| Lint Check | ✅ succeeded | \\<1s |  |\n"
        "| Unit test | ✅ succeeded | \\<1s |  |"
    )
    assert world.github.statuses(pull.sha) == dict.fromkeys(contexts, "success")


def test_a_push_overruns_the_build_and_stops_its_runner(world):
    pull = world.start().open_pull()
    first, attempt = pull.sha, world.runner.claim()
    pull.push()
    comment = world.reply()
    assert comment.startswith(f"Commit ID: {first}\n\nBuild ID: 1\n\nStatus: {OVERRUN}\n\n")
    assert details_of(comment).startswith(f"A newer commit, `{pull.sha[:10]}`, overtook it.")
    assert not attempt.is_wanted()
    attempt.report(expect=410)
    assert set(world.github.statuses(first).values()) == {"error"}
    old, new = world.builds(pull)
    assert (old["status"], old["reason"], old["superseded_by"]) == ("overrun", "superseded", 2)
    assert (new["status"], new["sha"]) == ("queued", pull.sha)


def test_builds_are_numbered_within_each_pull_request(world):
    world.start()
    one, two = world.built_pull(), world.built_pull()
    one.push()
    assert [build["number"] for build in world.builds(one)] == [1, 2]
    assert [build["number"] for build in world.builds(two)] == [1]


def test_a_force_push_supersedes_a_queued_job_and_never_retargets_it(world):
    pull = world.start(ONE_STAGE).open_pull()
    queued_for = pull.sha
    pull.push({"other.txt": "rewritten"}, parent="main")
    late = world.github.deliveries.pop()
    attempt = world.runner.claim()
    assert attempt.commit == queued_for
    world.github.deliveries.append(late)
    assert world.results() == [(1, OVERRUN)]
    assert world.runner.claim().commit == pull.sha


def test_events_that_come_twice_or_out_of_order_change_nothing(world):
    world.start()
    pull = world.github.open_pull()
    pull.push()
    pull.push()
    world.github.deliveries = world.github.deliveries[::-1] * 2
    assert world.reply().startswith("To trigger")
    assert [(build["sha"], build["status"]) for build in world.builds(pull)] == [(pull.sha, "queued")]


def test_a_comment_that_overtakes_the_opening_leads_to_one_build(world):
    world.start()
    pull = world.github.open_pull()
    pull.comment("developer", "@dgl-bot")
    world.github.deliveries.reverse()
    assert world.reply().startswith("To trigger")
    assert len(world.builds(pull)) == 1


def test_a_push_that_only_a_comment_reveals_is_built(world):
    pull = world.start().built_pull()
    pull.push()
    world.github.deliveries.clear()
    world.say(pull, "outsider", "@dgl-bot status")
    assert "| [1](" in world.reply()
    assert [build["sha"] for build in world.builds(pull)][1:] == [pull.sha]


def test_closing_cancels_everything_and_reopening_builds_again(world):
    pull = world.start().open_pull()
    world.say(pull, "maintainer", "@dgl-bot run cpu kernel")
    assert world.reply().startswith("Started [build 2]")
    pull.update("closed", state="closed")
    assert world.results() == [(1, "⚪️ CI test cancelled."), (2, "⚪️ Regression test cancelled.")]
    assert "pending" not in world.github.statuses(pull.sha).values()
    world.say(pull, "maintainer", "@dgl-bot")
    assert world.reply() == "This pull request is closed. Reopen it to run anything."
    pull.update("reopened", state="open")
    world.runner.finish_all()
    assert world.results() == [(3, SUCCEEDED)]


def test_a_pull_request_that_is_gone_counts_as_closed(world):
    pull = world.start().open_pull()
    pull.emit("closed")
    del world.github.pulls[pull.number]
    world.expects_failures = True  # its result has nowhere to go
    world.wait(360)
    assert [(build["status"], build["reason"]) for build in world.builds(pull)] == [("cancelled", "closed")]


def test_closing_leaves_the_statuses_of_another_pull_request_on_the_same_commit(world):
    passed = world.start(ONE_STAGE).built_pull()
    twin = world.github.open_pull()
    twin.sha = passed.sha
    world.reply()
    twin.update("closed", state="closed")
    world.reply()
    assert set(world.github.statuses(passed.sha).values()) == {"success"}


def test_a_draft_waits_until_it_is_ready_or_asked_for(world):
    pull = world.start().github.open_pull(draft=True)
    assert world.reply().endswith(
        "CI starts when it is marked ready, or when a developer comments `@dgl-bot`."
    )
    pull.push()
    assert world.builds(pull) == []
    world.say(pull, "developer", "@dgl-bot")
    pull.push()
    assert world.results() == [(1, OVERRUN)]
    assert len(world.builds(pull)) == 1
    pull.update("ready_for_review", draft=False)
    pull.update("edited", title="Another title")
    assert [build["status"] for build in world.builds(pull)] == ["overrun", "queued"]


def test_a_changed_base_overruns_and_builds_against_the_new_one(world):
    pull = world.start().open_pull()
    release = world.github.repository.commit("release/1.x", {"release.txt": "1"}, parent="main")
    pull.update("edited", base="release/1.x")
    assert details_of(world.reply()).startswith("The pull request now targets `release/1.x`.")
    assert [(b["base_ref"], b["base_sha"]) for b in world.builds(pull)][1:] == [("release/1.x", release)]


def test_the_merge_into_the_base_is_tested_and_is_reproducible(world):
    pull = world.start(ONE_STAGE).built_pull()
    tip = world.github.repository.commit("main", {"new.txt": "on main"})
    commits = []
    for _ in range(2):
        world.say(pull, "developer", "@dgl-bot")
        attempt = world.runner.claim()
        commits.append(attempt.commit)
        attempt.report()
        assert world.reply().endswith(f"Tested as merged into `main` at `{tip[:10]}`.")
    assert commits[0] == commits[1] != pull.sha
    mirror = world.bot.mirrors["acme/widgets"]
    assert (mirror.read(commits[0], "new.txt", 99), mirror.read(commits[0], "change-1.txt", 99)) == (
        b"on main",
        b"first",
    )


def test_a_merge_conflict_is_explained(world):
    pull = world.start().built_pull()
    world.github.repository.commit("main", {"README.md": "theirs\n"})
    pull.push({"README.md": "ours\n"})
    comment = world.reply()
    assert status_of(comment) == (2, COULD_NOT_RUN)
    assert details_of(comment) == (
        "This commit cannot be merged into `main`: they conflict in `README.md`. Merge or rebase, "
        "and push again."
    )
    assert world.github.statuses(pull.sha) == {"dgl-bot/ci": "error"}


def test_checkout_head_tests_the_head_even_through_a_conflict(world):
    pull = world.start(f"checkout: head\n{ONE_STAGE}").built_pull()
    world.github.repository.commit("main", {"README.md": "theirs\n"})
    pull.push({"README.md": "ours\n"})
    assert world.runner.claim().commit == pull.sha


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        (
            "stages:\n  - name: A\n    rnu: x\n",
            ".dgl-bot.yml:3: stages.0.rnu: unknown key; did you mean `run`?",
        ),
        ("stages: [\n", ".dgl-bot.yml:2: while parsing a flow node"),
        ("#" * 300_000, ".dgl-bot.yml: the file is larger than 256 KiB"),
        (None, "has no `.dgl-bot.yml`"),
    ],
    ids=["unknown key", "syntax", "huge", "absent"],
)
def test_a_broken_pipeline_file_is_explained_and_the_next_push_runs(world, content, expected):
    pull = world.start().built_pull()
    pull.push({".dgl-bot.yml": content})
    comment = world.reply()
    assert status_of(comment) == (2, COULD_NOT_RUN)
    assert expected in comment
    pull.push({".dgl-bot.yml": PIPELINE})
    world.runner.finish_all()
    assert world.results() == [(3, SUCCEEDED)]


def test_without_stages_the_bot_only_answers_run(world):
    pull = world.start("suites: {kernel: {kind: pytest-benchmark, path: perf}}").open_pull()
    assert (world.builds(pull), world.github.status_log) == ([], [])
    world.say(pull, "developer", "@dgl-bot")
    assert world.reply().startswith("The pipeline file has no `stages`")


def test_every_push_to_the_default_branch_is_built_with_statuses_only(world):
    world.start(ONE_STAGE)
    shas = [world.github.push_to_main({"a.txt": text}) for text in "12"]
    world.github.emit("push", ref="refs/heads/topic", before="0" * 40, after=shas[0][::-1])
    assert world.runner.finish_all() == ["Unit test", "Unit test"]
    builds = world.get("/builds")["items"]
    assert [(b["sha"], b["pull"], b["status"]) for b in builds] == [
        (sha, None, "succeeded") for sha in shas[::-1]
    ]
    assert world.github.statuses(shas[0]) == {"dgl-bot/ci": "success", "dgl-bot/ci/Unit test": "success"}


def test_a_renamed_repository_carries_on_under_its_old_settings(world):
    world.start().poll()
    pull = world.built_pull()
    world.github.rename("acme/gadgets")
    world.restart()
    pull.push()
    world.runner.finish_all()
    assert world.results() == [(2, SUCCEEDED)]


def test_sticky_style_edits_one_comment(world):
    pull = world.start(ONE_STAGE, {"comment_style": "sticky"}).built_pull()
    first = pull.sha
    pull.push()
    world.runner.finish_all(failing=["Unit test"])
    comment = world.reply()
    assert status_of(comment) == (2, "❌ CI test failed in Stage [Unit test].")
    assert f"| `{first[:10]}` | {SUCCEEDED} |" in comment
    assert len(pull.bot_comments()) == 2  # with the greeting

    world.github.comments.pop()  # someone deletes it
    pull.push()
    world.runner.finish_all()
    assert world.results() == [(3, SUCCEEDED)]
    assert len(pull.bot_comments()) == 2


LONG = "line\n" * 201


@pytest.mark.parametrize(
    ("hints", "title", "files", "expected"),
    [
        ([], "No category", {"src/a.py": LONG}, []),
        (["title", "size"], "No category", {"src/a.py": LONG}, ["start the title", "changes 201 lines"]),
        (["title", "size"], "[Bugfix] Fine", {"src/a.py": "line\n" * 200}, []),
        (["title"], "WIP: [Model] Fine", {"src/a.py": LONG}, []),
        (["size"], "No category", {"tests/a.py": LONG, "docs/b.txt": LONG, "examples/x/c.py": LONG}, []),
    ],
)
def test_hints_are_opt_in(world, hints, title, files, expected):
    world.start(repository={"hints": hints}).github.open_pull(files, title=title)
    given = [part for part in world.reply().split("\n\n") if part.startswith("Hint:")]
    assert len(given) == len(expected)
    assert all(words in hint for words, hint in zip(expected, given, strict=True))
