"""History and bisection, on branches in which some commits are known to change a value."""

import math
import random

import pytest

from dgl_bot.analysis import steps
from dgl_bot.analysis.bisection_search import Commit, Reading, Search
from dgl_bot.analysis.sizes import has_surely_grown
from dgl_bot.store.models import BenchmarkRecord, Point, Series

THRESHOLD = 0.02
SERIES = Series(higher_is_better=False)


def plant(chance, count, least):
    """The factors of one to three commits, from just over `least` to tenfold. The ends are likelier."""
    places = {
        chance.choice([0, count - 1, *chance.choices(range(count), k=3)]) for _ in range(chance.randint(1, 3))
    }
    return {str(place): 1 + least * 1.001 * (9 / least) ** chance.random() ** 2 for place in places}


def points(values, base=None, paired=True, drift=lambda: 1):
    """One for each commit. `drift` is the machine's, which a paired comparison does not see."""
    found = []
    for number, (before, value) in enumerate(zip([base or values[0], *values], values, strict=False)):
        machine, ratio = drift(), value / before
        found.append(point := Point(commit=str(number), value=value * machine, benchmark_changed=False))
        if paired:
            point.base_commit, point.base_value, point.ratio = str(number - 1), before * machine, ratio
            point.verdict = (
                "unchanged" if abs(ratio - 1) <= THRESHOLD else "slower" if ratio > 1 else "faster"
            )
    return found


def spans(found):
    return [(step.before.commit, step.after.commit) for step in steps.find(SERIES, found)]


@pytest.mark.parametrize("noise", [0, 0.02])
def test_the_history_names_the_planted_commits_and_no_others(noise):
    chance = random.Random(0)
    for _ in range(300):
        count = chance.randint(1, 40)
        planted = {
            sha: factor ** chance.choice((1, -1)) for sha, factor in plant(chance, count, 0.021).items()
        }
        values = [100 * math.prod(f for sha, f in planted.items() if int(sha) <= n) for n in range(count)]
        found = steps.find(SERIES, points(values, 100, drift=lambda: chance.gauss(1, noise)))
        named = {step.after.commit: step.ratio for step in found if step.confirmed or not noise}
        assert named == pytest.approx(planted)
        assert all(int(step.before.commit) == int(step.after.commit) - 1 for step in found if step.confirmed)


def test_a_doubling_at_the_third_point_and_two_steps_in_a_row():
    assert spans(points([100, 100, *[200] * 12])) == [("1", "2")]
    assert spans(points([*[100] * 5, 110, *[220] * 5])) == [("4", "5"), ("5", "6")]
    assert spans(points([*[100] * 5, 110, *[220] * 5], paired=False)) == [("4", "6")]


def test_a_false_alarm_is_a_step_only_until_steady_values_overrule_it():
    found = points([100] * 12)
    found[6].verdict, found[6].ratio = "slower", 1.04
    assert (spans(found[:8]), spans(found)) == ([("5", "6")], [])


def branch(chance, count, merges):
    """Commits, all of which the last one reaches."""
    commits, tips = [], []
    for index in range(count):
        parents = (
            tips if index == count - 1 else chance.sample(tips, min(len(tips), chance.choice((1, 1, 2))))
        )
        if merges and 0 < index < count - 1 and chance.random() < 0.2:
            parents = [str(chance.randrange(index))]
        commits.append(Commit(sha=str(index), tree="", parents=parents or ["base"], subject=""))
        tips = [*(tip for tip in tips if tip not in parents), str(index)]
    return commits


def bisect(commits, planted, error=0.0, noise=lambda: 0, is_broken=lambda sha: False):
    """The parts, and how many steps it took."""
    has = {"base": set()}
    for commit in commits:
        has[commit["sha"]] = {commit["sha"]}.union(*(has.get(parent, ()) for parent in commit["parents"]))

    def read(sha):
        return Reading(
            sum(math.log(f) for each, f in planted.items() if each not in has[sha]) + noise(), error
        )

    whole, readings = read("base"), {}
    while (survey := Search(commits, whole, readings, math.log1p(THRESHOLD)).survey()).wanted:
        sha = survey.wanted["sha"]
        readings[sha] = None if is_broken(sha) else read(sha)
    return {tuple(commit["sha"] for commit in part.commits): part.share for part in survey.parts}, len(
        readings
    )


@pytest.mark.parametrize("merges", [False, True])
def test_bisection_names_the_planted_commits_with_their_shares_and_no_others(merges):
    chance = random.Random(0)
    for _ in range(300):
        commits = branch(chance, chance.randint(1, 40), merges)
        planted = plant(chance, len(commits), THRESHOLD)
        whole = math.log(math.prod(planted.values()))
        shares = {(sha,): math.log(factor) / whole for sha, factor in planted.items()}
        assert bisect(commits, planted)[0] == pytest.approx(shares)


def test_bisection_does_so_in_noise_for_steps_that_stand_out_of_it():
    chance, right = random.Random(0), 0
    for _ in range(200):
        commits = branch(chance, chance.randint(1, 40), merges=True)
        planted = plant(chance, len(commits), 0.08)
        parts, _ = bisect(commits, planted, 0.015, lambda: chance.gauss(0, 0.005))
        right += parts.keys() == {(sha,) for sha in planted}
    assert right >= 198


def test_commits_that_do_not_run_widen_the_answer_and_never_lose_the_guilty_one():
    chance = random.Random(0)
    for _ in range(200):
        commits = branch(chance, chance.randint(1, 60), merges=True)
        guilty, broken = chance.choice(commits)["sha"], {c["sha"] for c in commits if chance.random() < 0.3}
        (suspects,) = bisect(commits, {guilty: 1.2}, is_broken=broken.__contains__)[0]
        assert guilty in suspects
        assert broken.issuperset(suspects[:-1])


def test_a_long_broken_stretch_costs_few_steps():
    commits = branch(random.Random(0), 1000, merges=False)
    parts, count = bisect(commits, {"900": 1.2}, is_broken=lambda sha: 400 <= int(sha) < 700)
    assert (list(parts), count <= math.log2(1000) + 3) == ([("900",)], True)


@pytest.mark.parametrize(
    ("accepted", "later", "grown"),
    [
        ((100, 120, 1.2, 1.19, 1.21), (100, 122, 1.22, 1.21, 1.23), False),
        ((100, 120, 1.2, 1.19, 1.21), (100, 125, 1.25, 1.24, 1.26), True),
        ((100, 120, 1.2, 1.1, 1.3), (100, 130, 1.3, 1.2, 1.4), False),
        ((100, 120, 1.2, 1.19, 1.21), (100, 105, 1.05, 1.04, 1.06), False),
        ((100, 80, 0.8, 0.79, 0.81), (100, 70, 0.7, 0.69, 0.71), True),
        ((100, 80, 0.8, 0.79, 0.81), (100, 110, 1.1, 1.09, 1.11), True),
        ((0, 3, None, None, None), (0, 3, None, None, None), False),
        ((0, 3, None, None, None), (0, 4, None, None, None), True),
    ],
)
def test_when_a_slowdown_has_surely_grown(accepted, later, grown):
    keys = ("base", "head", "ratio", "low", "high")
    rows = (BenchmarkRecord(**dict(zip(keys, figures, strict=True))) for figures in (accepted, later))
    assert has_surely_grown(*rows, THRESHOLD) == grown
