"""`bench`, shards, and comparisons that are cut short."""

import pytest

from dgl_runner import protocol
from tests.service.world import benchmark, details_of, status_of

PIPELINE = """
timeout: 30m
suites:
  k: {kind: asv, path: perf, fail_on_regression: %s, shards: %d}
  one: {kind: asv, path: other}
"""
STATUS = "dgl-bot/regression/cpu"
SLOWER, SAME = benchmark("k.a", "slower", 2), benchmark("k.b", "unchanged")


def started(world, command="run cpu", gated=False, shards=1, **settings):
    pull = world.start(PIPELINE % (gated, shards), **settings).open_pull()
    ask(world, pull, command)
    return pull


def ask(world, pull, command, author="maintainer"):
    world.say(pull, author, f"@dgl-bot {command}")
    assert world.reply().startswith("Started [build")


def tell(attempt, expect=204, **news):
    reply = attempt.call("POST", "interim", json=news)
    assert reply.status_code == expect, reply.text


def part_way(world, rows=(SLOWER, SAME)):
    attempt = world.runner.claim()
    tell(attempt, pending=[("k", f"k.{name}") for name in "abc"])
    for _ in range(2):  # The answer to the first may be lost.
        tell(attempt, benchmarks=list(rows), seconds_left=600)
    return attempt


def rows_of(world, build=1):
    return {row["name"]: row["verdict"] for row in world.get(f"/builds/{build}/benchmarks")["items"]}


@pytest.mark.parametrize("ends", ["by the runner", "by the service"])
@pytest.mark.parametrize(("gated", "state"), [(False, "success"), (True, "failure")])
def test_a_comparison_that_times_out_keeps_its_verdicts_and_is_incomplete(world, ends, gated, state):
    pull = started(world, gated=gated)
    attempt = part_way(world, [SAME])
    assert (attempt.assignment.build_seconds, rows_of(world)) == (1800, {})
    attempt.report("timeout") if ends == "by the runner" else world.wait(1860)
    comment = world.reply()
    assert status_of(comment) == (1, "⚠️ Regression test compared only 1 of 3.")
    assert "The build's `timeout` left no time for a verdict.\nThe rest would take about 10m more." in comment
    assert world.github.statuses(pull.sha)[STATUS] == state


def test_after_a_lost_runner_the_next_attempt_measures_only_the_rest(world):
    started(world)
    part_way(world)
    world.wait(120)
    world.runner.online, other = False, world.add_runner()
    world.wait(600)
    attempt = other.claim()
    assert sorted(attempt.work.settled) == ["k.a", "k.b"] and attempt.assignment.build_seconds == 1800
    attempt.report(benchmarks=[benchmark("k.c", "faster", 0.5)])
    assert world.results() == [(1, "⚠️ Regression test found 1 slower.")]
    assert rows_of(world) == {"k.a": "slower", "k.b": "unchanged", "k.c": "faster"}


@pytest.mark.parametrize(("ends", "line"), [("error", "could not run"), ("cancel", "cancelled")])
def test_a_comparison_that_is_stopped_shows_what_it_had_found(world, ends, line):
    pull = started(world)
    attempt = part_way(world)
    attempt.report("error") if ends == "error" else world.say(pull, "maintainer", "@dgl-bot cancel")
    comment = world.replies()[0]
    assert line in status_of(comment)[1] and details_of(comment).startswith("**1 slower, 0 faster, 1 unch")
    assert rows_of(world)["k.c"] == "not_compared"


@pytest.mark.parametrize(("listed", "line"), [([], "compared only 1 of 2"), (["one"], "succeeded")])
def test_a_suite_that_was_still_waiting_for_its_container_is_not_forgotten(world, listed, line):
    started(world)
    attempt = world.runner.claim()
    tell(attempt, pending=[("one", "one")], benchmarks=[SAME])
    tell(attempt, listed=listed)
    attempt.report("timeout")
    assert line in status_of(world.reply())[1]


def test_the_result_replaces_what_was_kept(world):
    started(world)
    part_way(world).report(benchmarks=[SLOWER | {"results_changed": True}, SAME])
    assert "The results changed" in world.reply() and rows_of(world) == {"k.a": "slower", "k.b": "unchanged"}


def test_interim_verdicts_have_the_limits_of_a_result(world, monkeypatch):
    started(world)
    attempt = part_way(world)
    monkeypatch.setattr(protocol, "MAX_BENCHMARKS", 3)
    tell(attempt, 422, pending=[("k", "k.d")])
    monkeypatch.setattr(protocol, "MAX_RESULT_BYTES", 700)
    tell(attempt, 422, benchmarks=[benchmark("k.c", "unchanged", message="x" * 300)])
    attempt.report("timeout")
    assert world.replies() and rows_of(world) == {"k.a": "slower", "k.b": "unchanged", "k.c": "not_compared"}


def test_shards_run_at_once_and_end_in_one_comment(world):
    started(world, shards=2)
    first, second = world.runner.claim(), world.add_runner().claim()
    assert (first.stage, second.stage) == ("Benchmark comparison (1 of 2)", "Benchmark comparison (2 of 2)")
    assert [([s.name for s in a.work.suites], a.work.shard, a.work.share) for a in (first, second)] == [
        (["k", "one"], 0, 0.5),
        (["k"], 1, 0.5),
    ]
    unreadable = {"suite": "k", "name": "k.module", "verdict": "broken"}
    second.report(benchmarks=[SLOWER, unreadable])
    assert not world.replies()
    first.report(benchmarks=[SAME, unreadable])
    comment = world.reply()
    assert status_of(comment) == (1, "⚠️ Regression test found 1 slower.")
    assert details_of(comment).startswith(
        "**1 slower, 0 faster, 1 unchanged within ±1%, 0 inconclusive, 1 broken.**"
    )


@pytest.mark.parametrize("fate", ["error", "never starts", "skips too"])
def test_a_run_with_a_shard_that_measured_nothing_is_not_green(world, fate):
    pull = started(world, shards=2)
    first = world.runner.claim()
    if fate == "never starts":
        tell(first, benchmarks=[SAME])
        world.wait(1860)
    elif fate == "error":
        first.report(benchmarks=[SAME])
        world.runner.claim().report("error", message="No image.")
    else:
        first.report(benchmarks=[{"suite": "k", "name": "k.a", "verdict": "skipped"}])
        world.runner.claim().report(benchmarks=[])
    assert world.replies() and world.github.statuses(pull.sha)[STATUS] == "error"


def test_bench_says_what_the_change_reaches(world):
    pull = started(world, "bench")
    attempt = world.runner.claim()
    assert attempt.work.affected and attempt.assignment.source.base_commit == world.github.repository.sha(
        "main"
    )
    unreached = {"suite": "k", "name": "k.b", "verdict": "unreached"}
    attempt.report(benchmarks=[SLOWER | {"chosen": "It runs `f` (a.py:1), which changed."}, unreached])
    details = details_of(world.reply())
    assert details.startswith("**1 slower, 0 faster, 0 unchanged, 0 inconclusive, 1 unreached.**")
    assert "- `k.a`: It runs `f` " in details and "k.b" not in details

    ask(world, pull, "bench")
    world.runner.claim().report(benchmarks=[unreached])
    comment = world.reply()
    assert status_of(comment) == (2, "✅ Regression test succeeded.")
    assert details_of(comment).startswith("**The change reaches no benchmark: 1 unreached.**")
    assert world.github.statuses(pull.sha)[STATUS] == "success"


def test_a_partial_run_can_turn_the_status_red_but_never_green(world):
    pull = started(world, "bench k", gated=True)

    def ends(command, row):
        command and ask(world, pull, command)
        world.runner.claim().report(benchmarks=[row])
        world.reply()
        return world.github.statuses(pull.sha)[STATUS]

    world.github.repository.commit("old", {"x": "1"}, parent="main")
    assert ends(None, SAME) == ends("run cpu all old", SAME) == "pending"
    assert ends("bench k,one", SAME) == "success"
    assert ends("bench k", SLOWER) == "failure"
    assert ends("bench k", SAME) == "success"
