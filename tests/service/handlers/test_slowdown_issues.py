"""From a slowdown of the default branch to an issue. The runner reads a commit's costs from its files."""

import random

import pytest
from sqlalchemy import update

from dgl_bot.store.models import Delivery
from tests.service.world import HARDWARE, REPO, benchmark

PIPELINE = """
suites:
  kernel: {kind: pytest-benchmark, path: perf, fail_on_regression: true, history: {push: true, issues: true}}
"""
CAUSE = {"function": "gather", "file": "lib/a.py", "line": 7, "own": True, "base": 0.001, "head": 0.0014}


def cost(world, sha, name):
    """A file `NAME-FACTOR` makes that benchmark so much slower."""
    value = 1.0
    for file in world.github.repository.git("ls-tree", "--name-only", sha).split():
        value *= float(file.split("-")[1]) if file.startswith(f"{name}-") else 1
    return value


def measure(world, most=99, machine=1.0, **result):
    """Gives the attempts. `machine` slows both sides."""
    attempts = []
    while len(attempts) < most and (attempt := world.runner.claim()):
        attempts.append(attempt)
        rows = []
        for name in attempt.work.only or ("kernel.b.x", "kernel.b.y", "kernel.b.z"):
            base, head = (
                cost(world, sha, name[-1]) for sha in (attempt.assignment.source.base_commit, attempt.commit)
            )
            verdict = "slower" if head > 1.02 * base else "faster" if head < 0.98 * base else "unchanged"
            profile = [CAUSE] * (verdict == "slower" and attempt.work.profile)
            figures = {
                "base": base * machine,
                "head": head * machine,
                "low": head / base,
                "high": head / base,
            }
            rows.append(benchmark(name, verdict, head / base, profile=profile, **figures))
        attempt.report(benchmarks=rows, **result)
    return attempts


def started(world):
    world.start(PIPELINE).github.push_to_main({"first": ""})
    measure(world)
    return world.github


def commits(github, count, planted, ref="side"):
    """They follow main, and have yet to be pushed."""
    made = [github.repository.sha("main")]
    for number in range(count):
        made.append(
            github.repository.commit(
                ref, {"step": made[-1], **dict.fromkeys(planted.get(number, ()), "")}, made[-1]
            )
        )
    return made[1:]


def merged(world, planted, **who):
    pull = world.github.open_pull(**who)
    made = []
    for number in range(10):
        pull.commit({"step": str(number), **dict.fromkeys(planted.get(number, ()), "")})
        made.append(pull.sha)
    pull.emit("synchronize")
    world.replies()
    return pull, made


def test_a_slowdown_merged_among_ten_commits_becomes_one_issue_that_is_told_of_its_revert(world):
    github = started(world)
    pull, made = merged(world, {6: ["x-1.5", "y-1.2"]})
    pull.merge()
    measure(world)
    (issue,) = github.issues.values()
    assert issue.title == f"Slowdown of kernel.b.x (+50.0%) and 1 more since {made[6][:10]}"
    assert issue.body.startswith(
        f"Commit {made[6]}, from pull request #1, made 2 benchmarks slower on `main`."
    )
    assert all(part in issue.body for part in ("| +20.0% | `kernel.b.y` | 1 s | 1.2 s |", "`gather`"))

    with world.bot.db.write() as session:  # as after a crash that has lost the handlers' receipts
        session.execute(update(Delivery).filter_by(kind="build").values(state="pending"))
    github.push_to_main({"unrelated": ""})
    assert (len(measure(world)), len(github.issues)) == (1, 1)

    github.push_to_main({"y-1.2": None})
    measure(world)
    assert world.reply().endswith(
        "the slowdown of `kernel.b.y` on `cpu` is undone. Still slower: `kernel.b.x`."
    )
    github.push_to_main({"x-1.5": None})
    measure(world)
    assert world.reply().endswith("is undone. Nothing is left of this slowdown.")
    assert {comment.number for comment in github.comments[-2:]} == {issue.number}


def test_a_revert_is_told_although_another_slowdown_has_come_since(world):
    github = started(world)
    first = github.push_to_main({"x-1.2": ""})
    measure(world)
    github.push_to_main({"x-2": ""})
    measure(world)
    github.move_main(
        github.repository.commit("side", {"x-1.2": None}, "main", f"Undo\n\nThis reverts commit {first}.")
    )
    measure(world)
    assert "is undone" in world.reply()
    assert first in github.issues[github.comments[-1].number].body


@pytest.mark.parametrize("seed", range(3))
def test_each_planted_commit_gets_an_issue_and_no_other_does(world, seed):
    github, chance = started(world), random.Random(seed)
    places = [0, 7, *chance.sample(range(1, 7), 2)]
    planted = {
        at: [f"{chance.choice('xy')}-{chance.uniform(1.2, 1.5)}"] for at in chance.sample(places, seed + 1)
    }
    made = commits(github, 8, planted)
    github.move_main(made[-1])
    measure(world)
    assert sorted(issue.body.split()[1] for issue in github.issues.values()) == sorted(
        made[at] for at in planted
    )


def test_an_issue_whose_answer_was_lost_is_not_opened_again(world):
    github = started(world)
    github.fail("POST .*/issues$", 502, takes_effect=True)
    github.push_to_main({"x-1.5": ""})
    measure(world)
    world.restart()
    world.wait(10)
    github.push_to_main({"x-1.5": None})
    measure(world)
    assert ("is undone" in world.reply(), len(github.issues)) == (True, 1)


def test_no_issue_for_a_false_alarm_an_accepted_slowdown_or_one_that_is_already_undone(world):
    github = started(world)
    github.push_to_main({"second": ""})
    world.runner.claim().report(benchmarks=[benchmark("kernel.b.x", "slower", 1.04)])
    assert len(measure(world)) == 1

    pull = world.open_pull({"x-1.5": ""})
    world.say(pull, "maintainer", "@dgl-bot bench")
    measure(world)
    world.say(pull, "maintainer", "@dgl-bot accept all")
    pull.merge()
    assert len(measure(world)) > 1
    world.replies()

    github.push_to_main({"y-2": ""})
    github.push_to_main({"y-2": None})
    measure(world)
    assert github.issues == {}


def test_the_commits_within_an_outsiders_pull_request_are_never_run(world):
    github = started(world)
    pull, made = merged(world, {3: ["x-1.5"]}, author="outsider", fork=True)
    merge = pull.merge()
    ran = {
        sha for attempt in measure(world) for sha in (attempt.commit, attempt.assignment.source.base_commit)
    }
    assert ran.isdisjoint(made)
    assert github.issues[2].body.startswith(f"Commit {merge}, from pull request #1,")


def test_nor_are_they_once_a_rebase_has_put_them_on_the_branch(world):
    github = started(world)
    pull, made = merged(world, {3: ["x-1.5"]}, author="outsider", fork=True)
    pull.update("closed", state="closed", merged_as=pull.sha)
    github.move_main(pull.sha)
    ran = {sha for each in measure(world) for sha in (each.commit, each.assignment.source.base_commit)}
    assert ran & set(made) == {pull.sha}
    assert github.issues[2].body.startswith("One of ")


def test_a_search_that_loses_its_runners_reports_the_range(world):
    github = started(world)
    github.move_main(commits(github, 4, {1: ["x-1.5"]})[-1])
    measure(world, most=1)
    while attempt := world.runner.claim():
        attempt.report("abandoned", message="the disk is full")
    (issue,) = github.issues.values()
    assert issue.body.startswith("One of 4 commits made 1 benchmark slower")
    assert "The search did not finish." in issue.body


@pytest.mark.parametrize(
    ("news", "row"),
    [
        ({"packages": {"kernel torch": "2.14", "kernel numpy": "2"}}, "| `torch` | `2.13` | `2.14` |"),
        ({"hardware": HARDWARE | {"os": "Linux 7"}}, "| the operating system | `Linux` | `Linux 7` |"),
        ({}, None),
    ],
)
def test_a_step_that_no_commit_caused_names_what_changed_on_the_machine(world, news, row):
    github = world.start(PIPELINE).github
    usual = {"packages": {"kernel torch": "2.13", "kernel numpy": "2"}}
    for number, machine in enumerate([1] * 3 + [1.3] * 4 + [1] * 2):
        github.push_to_main({"step": str(number)})
        (attempt,) = measure(world, machine=machine, **usual | (news if machine > 1 else {}))
        assert (attempt.work.lists_packages, len(github.issues)) == (True, bool(row) and number >= 5)
    if row:
        assert "3 benchmarks got slower on `main`, and no commit is at fault" in github.issues[1].body
        assert (row in github.issues[1].body, "numpy" in github.issues[1].body) == (True, False)
        assert "Nothing is left of this slowdown" in world.reply()


def test_without_the_key_nothing_is_bisected(world):
    world.start(PIPELINE.replace(", issues: true", "")).github.push_to_main({"x-2": ""})
    assert len(measure(world)) == 1
    assert [build["kind"] for build in world.get("/builds", repo=REPO)["items"]] == ["regression"]
