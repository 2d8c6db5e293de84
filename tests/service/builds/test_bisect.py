"""`@dgl-bot bisect`, with a runner that reports what each commit is planned to cost."""

import math
import random

import pytest

from dgl_bot.analysis.bisection_search import Commit, Search, judge
from dgl_bot.planning import bisection
from dgl_bot.store.models import BenchmarkRecord
from tests.service.world import HARDWARE, benchmark, details_of, status_of

NAME = "kernel.b.test_gather"
GROWN = {"function": "gather", "file": "lib/a.py", "line": 7, "own": True, "base": 0.001, "head": 0.0014}


def pull_of(world, count):
    """A pull request with so many commits, and their ids."""
    pull = world.start().built_pull()
    commits = [pull.sha]
    for number in range(count - 2):
        pull.commit({"step.txt": str(number)})
        commits.append(pull.sha)
    pull.push()
    world.runner.finish_all()
    world.reply()
    return pull, [*commits, pull.sha]


def start(world, pull, arguments="cpu kernel"):
    world.say(pull, "maintainer", f"@dgl-bot bisect {arguments}")
    assert world.reply().startswith("Started [build ")


def measure(world, costs, most=99):
    """`costs` has a commit's time, or None where it does not build. Any other commit's is 1."""
    attempts = []
    while len(attempts) < most and (attempt := world.runner.claim()):
        attempts.append(attempt)
        base, head = costs.get(attempt.assignment.source.base_commit, 1), costs.get(attempt.commit, 1)
        if base is None:
            attempt.report(benchmarks=[{"suite": "kernel", "name": NAME, "verdict": "new"}])
            continue
        is_slower = head / base > 1.02
        profile = [GROWN] if is_slower and attempt.work.profile else []
        rows = [benchmark(NAME, "slower" if is_slower else "unchanged", head / base, profile=profile)]
        attempt.report(
            benchmarks=rows + [benchmark("kernel.b.test_other", "unchanged")] * (not attempt.work.only)
        )
    return attempts


def test_the_planted_commit_is_found_among_sixteen_and_confirmed(world):
    pull, commits = pull_of(world, 16)
    fork_point = world.github.repository.sha("main")
    world.github.repository.commit("main", {"later.txt": "1"})
    statuses = world.github.statuses(pull.sha)
    start(world, pull)
    first, *steps, last = measure(world, dict.fromkeys(commits[10:], 1.2))

    assert (first.assignment.source.base_commit, first.commit) == (fork_point, pull.sha)
    assert [(step.commit, step.work.only) for step in steps] == [(pull.sha, [NAME])] * 4
    assert (last.assignment.source.base_commit, last.commit) == (commits[9], commits[10])
    comment = world.reply()
    assert status_of(comment) == (3, "⚠️ Bisection traced the slowdown.")
    assert details_of(comment).startswith(
        f"`{NAME}` got slower in commit `{commits[10]}`.\n\n- `{commits[10][:10]}` change\n\n"
        "A comparison with its parent confirms it: +20.0% (+19.0% to +21.0%).\n\n"
        f"Where the time of `{NAME}` grew, per call under a profiler:\n\n"
        "- `gather` (`lib/a.py:7`): +400 µs, to 1.4 ms\n\n"
        "<details><summary>4 steps through 16 commits</summary>\n\n"
        "| Commit | The head against it | Found |\n| --- | --- | --- |\n"
        f"| `{commits[7][:10]}` change | +20.0% | before the slowdown |\n"
        f"| `{commits[11][:10]}` change | +0.0% | has the slowdown |\n"
    )
    assert "**1 slower, 0 faster, 1 unchanged within ±1%, 0 inconclusive.**" in comment
    assert world.github.statuses(pull.sha) == statuses
    found = world.get("/builds/3/bisection")
    assert (found["suspects"], found["confirmed"]) == ([{"sha": commits[10], "subject": "change"}], True)


@pytest.mark.parametrize(
    ("broken", "finding"),
    [
        ([1, 3], "got slower in commit `{5}`."),
        ([3, 4], "got slower in one of 3 commits, from `{3:.10}` to `{5:.10}`."),
    ],
)
def test_commits_that_do_not_build_are_stepped_over(world, broken, finding):
    pull, commits = pull_of(world, 8)
    start(world, pull)
    measure(world, dict.fromkeys(commits[5:], 1.2) | {commits[index]: None for index in broken})
    comment = world.reply()
    assert finding.format(*commits) in comment
    assert "does not run; stepped over" in comment
    assert "- `gather` (`lib/a.py:7`)" in comment


def test_a_base_that_does_not_build_is_no_proof_of_anything(world):
    pull = world.start().built_pull()
    start(world, pull)
    row = {
        "suite": "kernel",
        "name": NAME,
        "verdict": "not_compared",
        "message": "The set-up command failed.",
    }
    world.runner.claim().report(benchmarks=[row])
    comment = world.reply()
    assert status_of(comment) == (2, "⚠️ Bisection could not run.")
    assert f"Not compared: `{NAME}`\n\n```text\nThe set-up command failed.\n```" in comment


def test_a_slowdown_may_have_another_size_on_other_hardware(world):
    pull, commits = pull_of(world, 2)
    start(world, pull)
    measure(world, {pull.sha: 1.2}, most=1)
    world.runner.claim().report(
        benchmarks=[benchmark(NAME, "slower", 1.05)], hardware=HARDWARE | {"cpu": "Other"}
    )
    measure(world, {pull.sha: 1.2})
    assert f"got slower in commit `{commits[1]}`" in world.reply()


def test_a_step_that_fails_or_cannot_compare_is_stepped_over_too(world):
    pull, commits = pull_of(world, 3)
    start(world, pull)
    measure(world, {pull.sha: 1.2}, most=1)
    world.runner.claim().report("timeout")
    world.runner.claim().report("error", message="the base imports `lib` from elsewhere")
    comment = world.reply()
    assert status_of(comment)[1] == "⚠️ Bisection traced the slowdown."
    assert f"one of 3 commits, from `{commits[0][:10]}`" in comment


def test_a_confirmation_that_disagrees_widens_the_range(world):
    pull, commits = pull_of(world, 8)
    start(world, pull)
    measure(world, dict.fromkeys(commits[5:], 1.2), most=4)
    measure(world, {})
    comment = world.reply()
    assert f"one of 4 commits, from `{commits[4][:10]}` to `{commits[7][:10]}`" in comment
    assert f"The steps pointed to `{commits[5][:10]}`, but it is no slower than its parent" in comment
    assert not world.get("/builds/3/bisection")["confirmed"]


def test_without_a_slowdown_there_is_no_search_and_one_commit_needs_none(world):
    pull = world.start().built_pull()
    start(world, pull)
    assert len(measure(world, {})) == 1
    assert world.results() == [(2, "✅ Bisection found nothing slower.")]
    start(world, pull)
    assert len(measure(world, {pull.sha: 1.2})) == 1
    comment = world.reply()
    assert f"got slower in commit `{pull.sha}`" in comment
    assert "- `gather` (`lib/a.py:7`)" in comment


@pytest.mark.parametrize("ending", ["cancelled", "could not run"])
def test_a_search_that_is_cut_short_says_how_far_it_came(world, ending):
    pull, commits = pull_of(world, 8)
    start(world, pull)
    measure(world, dict.fromkeys(commits[5:], 1.2), most=2)
    if ending == "cancelled":
        world.say(pull, "maintainer", "@dgl-bot cancel")
    while attempt := world.runner.claim():
        attempt.report("abandoned", message="the disk is full")
    comment = world.reply()
    assert status_of(comment)[1].endswith(f"Bisection {ending}.")
    assert f"As far as it came: `{NAME}` got slower in one of 4 commits, from `{commits[4][:10]}`" in comment


def test_what_cannot_be_bisected_is_refused_with_the_reason(world, monkeypatch):
    pull, _ = pull_of(world, 3)
    world.github.repository.git("tag", "same", pull.sha)
    world.github.repository.commit("apart", {"other.txt": "1"})

    def answer(arguments, author="maintainer"):
        world.say(pull, author, f"@dgl-bot bisect {arguments}")
        return world.reply()

    assert answer("cpu kernel", "developer").startswith("Not authorized")
    assert answer("cpu").startswith("The list of tests is empty. Usage: `@dgl-bot bisect <instance> <tests>")
    assert "only suites of kind `tests`" in answer("cpu unit")
    assert "`same` already has every commit" in answer("cpu kernel same")
    assert "shares no history with `apart`" in answer("cpu kernel apart")
    monkeypatch.setattr(bisection, "MAX_COMMITS", 2)
    assert "more than 2 commits follow `main`" in answer("cpu kernel")
    pull = world.github.open_pull(author="outsider", fork=True)
    world.reply()
    assert "an approval covers one" in answer("cpu kernel")


def history(chance, count):
    """Commits with merges, all of which the last one reaches."""
    commits, tips = [], []
    for index in range(count):
        parents = (
            list(tips)
            if index == count - 1
            else chance.sample(tips, min(len(tips), chance.choice((1, 1, 2))))
        )
        if index and chance.random() < 0.2 and index < count - 1:
            parents = [str(chance.randrange(index))]
        commits.append(Commit(sha=str(index), tree="", parents=parents or ["base"], subject=""))
        tips = [*(tip for tip in tips if tip not in parents), str(index)]
    return commits


@pytest.mark.parametrize("broken_share", [0, 0.3])
def test_the_search_never_loses_the_guilty_commit_in_any_history(broken_share):
    chance = random.Random(0)
    for _ in range(200):
        commits = history(chance, chance.randrange(1, 60))
        guilty = chance.choice(commits)
        bad = {guilty["sha"]}
        for commit in commits:
            bad |= {commit["sha"]} if bad & set(commit["parents"]) else set()
        marks = {}
        while commit := Search(commits, marks).next():
            truth = "bad" if commit["sha"] in bad else "good"
            marks[commit["sha"]] = "broken" if chance.random() < broken_share else truth
        suspects = Search(commits, marks).suspects
        assert guilty in suspects
        assert all(marks.get(commit["sha"]) == "broken" for commit in suspects[:-1])


def test_a_long_broken_stretch_costs_few_steps():
    commits = [Commit(sha=str(n), tree="", parents=[str(n - 1)], subject="") for n in range(1000)]
    marks = {}
    while commit := Search(commits, marks).next():
        number = int(commit["sha"])
        marks[commit["sha"]] = "broken" if 400 <= number < 700 else "bad" if number >= 900 else "good"
    assert Search(commits, marks).suspects == [commits[900]]
    assert len(marks) <= math.log2(1000) + 3


@pytest.mark.parametrize(
    ("whole", "verdict", "figures", "mark"),
    [
        (1.2, "slower", (1.19, 1.1, 1.3), "good"),
        (1.2, "slower", (1.04, 1.03, 1.05), "bad"),
        (1.2, "inconclusive", (1.0, 0.9, 1.1), "bad"),
        (1.2, "inconclusive", (1.15, 0.95, 1.4), "unsure"),
        (1.03, "unchanged", (1.0, 0.96, 1.04), "unsure"),
        (0.5, "slower", (0.52, 0.5, 0.55), "good"),
        (0.5, "unchanged", (1.0, 0.99, 1.01), "bad"),
        (None, "slower", (None, None, None), "good"),
        (None, "unchanged", (1.0, 1.0, 1.0), "bad"),
        (1.2, "failed", (None, None, None), "broken"),
    ],
)
def test_a_step_is_judged_by_how_much_of_the_slowdown_remains(whole, verdict, figures, mark):
    step = BenchmarkRecord(verdict=verdict, **dict(zip(("ratio", "low", "high"), figures, strict=True)))
    assert judge(BenchmarkRecord(ratio=whole), step, same_machine=True) == mark
