"""Runs of the default branch, their series, and change points."""

import random

import pytest

from dgl_bot.analysis.change_points import find_steps
from dgl_bot.config.pipeline import read_pipeline
from dgl_bot.config.reader import FileError
from dgl_bot.handlers.schedules import Schedules
from tests.service.world import HARDWARE, REPO, benchmark

SERIES = f"/repos/{REPO}/series"
DAY = 24 * 3600


def pipeline(history):
    return f"""
        suites:
          kernel: {{kind: pytest-benchmark, path: perf/kernel, history: {history}}}
          api: {{kind: pytest-benchmark, path: perf/api}}
    """


def push(world, number):
    world.github.push_to_main({"step.txt": str(number)})
    return world.github.repository.sha("main")


def test_each_push_adds_a_point_and_a_step_names_its_commits(world):
    world.start(pipeline("{push: true}"))
    commits = [world.github.repository.sha("main")]
    for number in range(8):
        commits.append(push(world, number))
        attempt = world.runner.claim()
        assert (attempt.assignment.source.base_commit, attempt.commit) == tuple(commits[-2:])
        assert attempt.work.selection == ["kernel"]
        level, verdict = (1 if number < 4 else 1.25), "slower" if number == 4 else "unchanged"
        attempt.report(
            benchmarks=[
                benchmark("kernel.b.test_step", verdict, 1.25 if number == 4 else 1, head=level),
                benchmark("kernel.b.test_rate", "unchanged", head=level, unit="ops", higher_is_better=True),
                benchmark("kernel.b.test_flat_100%", "unchanged"),
                {"suite": "kernel", "name": "kernel.b.test_off", "verdict": "skipped"},
            ]
        )
    stepped, drifted, flat = world.get(SERIES)["items"]
    (change,) = stepped["change_points"]
    assert (change["before"]["commit"], change["after"]["commit"]) == (commits[4], commits[5])
    assert (change["ratio"], change["verdict"], change["confirmed"]) == (1.25, "slower", True)
    assert [(each["verdict"], each["confirmed"]) for each in drifted["change_points"]] == [("faster", False)]
    assert (flat["change_points"], flat["latest"]["commit"]) == ([], commits[-1])
    assert world.get(SERIES, name="T_100%")["items"] == [flat] == [world.get(f"{SERIES}/{flat['id']}")]
    assert world.get(SERIES, name="t%1")["items"] == []
    points = world.get(f"{SERIES}/{stepped['id']}/points")["items"]
    assert [point["commit"] for point in points] == commits[:0:-1]
    assert world.github.statuses(commits[-1]) == {"dgl-bot/regression/cpu": "success"}
    assert world.http.get(f"/api/v1{SERIES}/{flat['id']}").status_code == 401


def test_other_hardware_starts_a_series_and_a_pull_request_adds_to_none(world):
    world.start(pipeline("{push: true}"))
    for number, machine in enumerate(({}, {"os": "Linux 7.1", "memory_bytes": 1}, {"cpu": "Other CPU"})):
        push(world, number)
        world.runner.claim().report(
            benchmarks=[benchmark("kernel.b.t", "unchanged")], hardware=HARDWARE | machine
        )
    pull = world.open_pull()
    world.say(pull, "maintainer", "@dgl-bot run cpu kernel")
    world.runner.claim().report(benchmarks=[benchmark("kernel.b.t", "unchanged")])
    world.replies()
    counts = {
        series["hardware"]["cpu"]: len(world.get(f"{SERIES}/{series['id']}/points")["items"])
        for series in world.get(SERIES)["items"]
    }
    assert counts == {"Test CPU": 2, "Other CPU": 1}


def test_a_schedule_runs_once_for_each_time_and_covers_the_commits_since(world):
    world.start(pipeline("{schedule: '0 3 * * *'}")).poll()
    first = world.github.repository.sha("main")

    def runs_after(seconds):
        world.clock.now += seconds
        world.runner.hello()
        for _ in range(2):
            Schedules(world.bot, REPO).tick()
        attempts = list(iter(world.runner.claim, None))
        for attempt in attempts:
            attempt.report(benchmarks=[benchmark("kernel.b.t", "unchanged")])
        return [(attempt.assignment.source.base_commit, attempt.commit) for attempt in attempts]

    assert runs_after(0) == [(first, first)]
    push(world, 1)
    last = push(world, 2)
    assert runs_after((3 * 3600 - world.clock.now - 1) % DAY) == []
    assert runs_after(1) == [(first, last)]
    assert runs_after(5 * DAY) == [(last, last)]


def test_a_commit_that_gave_no_values_is_no_base_and_one_forced_away_is_not_run(world):
    world.start(
        pipeline("{push: true}") + "    stages: [{name: Unit test, run: test, runs_on: gpu, optional: true}]"
    )
    measured = push(world, 1)
    world.runner.claim().report(benchmarks=[benchmark("kernel.b.t", "unchanged")])
    push(world, 2)
    world.runner.claim().report("failed")
    last = push(world, 3)
    assert world.runner.claim().assignment.source.base_commit == measured
    regretted = push(world, 4)
    world.github.repository.git("branch", "elsewhere", regretted)
    world.github.repository.git("update-ref", "refs/heads/main", last)
    world.wait(360)
    assert world.get("/builds", sha=regretted)["items"] == []


def measure(world, value, base=None):
    verdict = "unchanged" if base is None else "slower" if value > base else "faster"
    rows = [
        benchmark(f"kernel.{module}.t", verdict, value / (base or value), base=base or value, head=value)
        for module in ("test_a", "test_b")
    ]
    world.runner.claim().report(benchmarks=rows)


def test_commits_that_a_force_push_drops_are_set_apart_until_they_come_back(world):
    world.start(pipeline("{push: true}"))
    kept = push(world, 1)
    measure(world, 100)
    regretted = push(world, 2)
    measure(world, 200, base=100)
    (first, _) = world.get(SERIES)["items"]
    assert [change["after"]["commit"] for change in first["change_points"]] == [regretted]

    world.github.move_main(world.github.repository.commit("main-2", {"step.txt": "3"}, parent=kept))
    attempt = world.runner.claim()
    assert attempt.assignment.source.base_commit == kept
    attempt.report(benchmarks=[benchmark("kernel.test_a.t", "unchanged", head=100)])
    assert world.get(f"{SERIES}/{first['id']}")["change_points"] == []
    points = world.get(f"{SERIES}/{first['id']}/points")["items"]
    assert [point["commit"] for point in points if point["dropped"]] == [regretted]
    page = world.http.get(f"{SERIES}/{first['id']}", headers=world.reader).text
    assert regretted[:7] in page.partition("No longer on the branch")[2]

    world.github.move_main(regretted)
    assert world.get(f"{SERIES}/{first['id']}")["latest"]["commit"] == regretted


def test_a_step_says_when_the_benchmark_itself_was_edited(world):
    world.start(pipeline("{push: true}"))
    for number in range(6):
        world.github.push_to_main({"perf/kernel/test_a.py": str(number // 3), "step.txt": str(number)})
        measure(world, 100 if number < 3 else 300)
    edited, other = (series["change_points"] for series in world.get(SERIES)["items"])
    assert [[change["benchmark_changed"] for change in each] for each in (edited, other)] == [[True], [False]]
    assert "The benchmark itself changed." in world.http.get(f"{SERIES}/1", headers=world.reader).text


def test_an_unknown_instance_is_told_in_the_commits_status(world):
    world.start(pipeline("{push: true, instance: tpu}"))
    sha = push(world, 1)
    (build,) = world.get("/builds")["items"]
    assert build["message"] == "`tpu`, which a suite's `history` names, is no instance or label."
    assert world.github.statuses(sha) == {"dgl-bot/regression/tpu": "error"}


@pytest.mark.parametrize(
    ("history", "message"),
    [
        ("{instance: gpu}", "give `push: true`, a `schedule`, or both"),
        ("{schedule: nightly}", "expected the five fields of cron"),
        ("{schedule: '0 25 * * *'}", "not valid: Bad hour"),
        ("{schedule: '0 0 30 2 *'}", "not valid"),
    ],
)
def test_a_bad_history_key_is_explained(history, message):
    with pytest.raises(FileError, match=message):
        read_pipeline(pipeline(history).encode())


def noisy(chance, levels, spikes=0.0):
    return [level * chance.gauss(1, 0.02) * (1.3 if chance.random() < spikes else 1) for level in levels]


@pytest.mark.parametrize("spikes", [0, 0.03])
def test_a_step_of_five_percent_is_found_in_noise_and_none_is_invented(spikes):
    chance = random.Random(0)
    false = sum(bool(find_steps(noisy(chance, [1] * 100, spikes))) for _ in range(200))
    steps = [find_steps(noisy(chance, [1] * 60 + [1.05] * 40, spikes)) for _ in range(200)]
    found = sum(len(each) == 1 and abs(each[0] - 60) <= 3 for each in steps)
    assert (false <= 6, found >= 185) == (True, True), (false, found)


@pytest.mark.parametrize(
    ("values", "steps"),
    [
        ([], []),
        ([3] * 20, []),
        ([0] * 5 + [2] * 5, [5]),
        ([-1] * 5 + [-2] * 5 + [1] * 5, [5, 10]),
        ([100] * 10 + [101] * 10, []),
        ([1] * 10 + [9] + [1] * 10, []),
        ([1] * 10 + [9], []),
        ([1] * 10 + [2] * 3, [10]),
    ],
)
def test_exact_series(values, steps):
    assert find_steps(values) == steps
