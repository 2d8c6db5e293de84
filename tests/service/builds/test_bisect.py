"""`@dgl-bot bisect`, with a runner that reports what each commit is planned to cost."""

import pytest

from dgl_bot.planning import bisection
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
        f"- `gather` ([`lib/a.py:7`]({world.github.url}/acme/widgets/blob/{commits[10]}/lib/a.py#L7)): "
        "+400 µs, to 1.4 ms\n\n"
        "<details><summary>4 steps through 16 commits</summary>\n\n"
        "| Found | The head against it | Commit |\n| --- | --- | --- |\n"
        f"| before the slowdown | +20.0% | `{commits[7][:10]}` change |\n"
        f"| has the slowdown, or a part | +0.0% | `{commits[11][:10]}` change |\n"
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
    assert "- `gather` ([`lib/a.py:7`](" in comment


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
    assert status_of(comment) == (2, "⚠️ Bisection could not tell.")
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
    assert status_of(comment)[1] == "⚠️ Bisection could not tell."
    assert "no commit between them gave a clear result" in comment
    assert f"one of 3 commits, from `{commits[0][:10]}`" in comment


def test_a_confirmation_that_disagrees_widens_the_range(world):
    pull, commits = pull_of(world, 8)
    start(world, pull)
    measure(world, dict.fromkeys(commits[5:], 1.2), most=4)
    measure(world, {})
    comment = world.reply()
    assert f"one of 3 commits, from `{commits[4][:10]}` to `{commits[6][:10]}`" in comment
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
    assert "- `gather` ([`lib/a.py:7`](" in comment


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


def test_each_commit_with_a_large_share_is_named_and_a_small_one_only_mentioned(world):
    pull, commits = pull_of(world, 8)
    start(world, pull)
    measure(world, dict(zip(commits, [1.4, 1.4, 1.44, 1.44, 1.44, 2, 2, 2], strict=True)))
    comment = world.reply()
    assert (
        f"got slower in commit `{commits[0][:10]}` (49%) and in commit `{commits[5][:10]}` (47%)." in comment
    )
    assert "confirms it: +40.0% (+39.0% to +41.0%). That is 49% of the slowdown." in comment
    assert f"Smaller parts: commit `{commits[2][:10]}` (4%)." in comment
    assert comment.count("- `gather`") == 2
    found = world.get("/builds/3/bisection")
    assert ([each["sha"] for each in found["suspects"]], found["confirmed"]) == (
        [commits[0], commits[5]],
        True,
    )
    assert "49% of the slowdown" in world.http.get("/builds/3", headers=world.reader).text


def test_many_changes_that_are_each_too_small_blame_no_one_commit(world):
    pull, commits = pull_of(world, 8)
    start(world, pull)
    measure(world, {sha: 1.015 ** (number + 1) for number, sha in enumerate(commits)})
    assert f"one of 8 commits, from `{commits[0][:10]}`" in world.reply()


@pytest.mark.parametrize(
    ("verdict", "why"),
    [
        ("inconclusive", "1 benchmark stayed inconclusive"),
        ("not_compared", "1 benchmark could not be compared"),
    ],
)
def test_ends_without_a_clear_verdict_are_not_called_free_of_a_slowdown(world, verdict, why):
    pull = world.start().built_pull()
    start(world, pull)
    world.runner.claim().report(benchmarks=[benchmark(NAME, verdict), benchmark("kernel.b.t", "unchanged")])
    comment = world.reply()
    assert status_of(comment) == (2, "⚠️ Bisection could not tell.")
    assert f"No benchmark is surely slower at the head than at the base, but {why}." in comment
