"""Runs that a suite's `pull_requests` starts, and `accept`."""

import pytest

from dgl_bot.config.pipeline import read_pipeline
from dgl_bot.config.reader import FileError
from tests.service.world import ONE_STAGE, REPO, benchmark, details_of, status_of

GATE = "dgl-bot/regression/cpu"


def pipeline(wish, more=""):
    return f"""
suites:
  kernel: {{kind: pytest-benchmark, path: perf/kernel, fail_on_regression: true, pull_requests: {wish}}}
  nightly: {{kind: pytest-benchmark, path: perf/nightly}}
{more}"""


def measure(world, **ratios):
    """Gives the comment."""
    rows = [
        benchmark(f"kernel.b.{name}", "slower" if r > 1 else "unchanged", r) for name, r in ratios.items()
    ]
    world.runner.claim().report(benchmarks=rows)
    return world.reply()


def gate(world, pull):
    world.settle()
    return world.github.statuses(pull.sha).get(GATE)


def test_each_push_gets_a_run_after_its_ci_in_one_comment(world):
    pull = world.start(pipeline("true", ONE_STAGE)).open_pull()
    second = world.add_runner()
    ci = world.runner.claim()
    assert (ci.stage, second.claim(), gate(world, pull)) == ("Unit test", None, "pending")
    ci.report()
    assert world.results() == [(1, "✅ CI test succeeded.")]
    overrun = world.runner.claim()
    assert (overrun.work.selection, overrun.work.affected) == (["kernel"], True)

    for number, ratio, line, state in (
        (4, 1.2, "⚠️ Regression test found 1 slower.", "failure"),
        (6, 1, "✅ Regression test succeeded.", "success"),
    ):
        pull.push()
        world.runner.claim().report("failed")
        world.reply()
        assert (status_of(measure(world, a=ratio)), gate(world, pull)) == ((number, line), state)
    assert not overrun.is_wanted()
    assert sum("Regression test" in body for body in pull.bot_comments()) == 1
    pull.update("edited", title="Other")
    world.poll()
    assert [build["number"] for build in world.builds(pull)] == [1, 2, 3, 4, 5, 6]


@pytest.mark.parametrize("heard", ["by webhook", "by polling"])
def test_a_label_starts_a_run_once_and_again_when_it_is_put_back(world, heard):
    pull = world.start(pipeline("{label: Benchmark, affected: false}")).open_pull()
    world.has_seen(world.github.repository.sha("main"))

    def relabel(*labels):
        pull.update("labeled", labels=labels)
        if heard == "by polling":
            world.github.deliveries.clear()
            world.poll()
        return world.runner.claim()

    assert world.runner.claim() is relabel("bug") is None
    attempt = relabel("bug", "benchmark")
    assert not attempt.work.affected
    attempt.report(benchmarks=[benchmark("kernel.b.a", "unchanged")])
    assert relabel("benchmark") is relabel() is None
    assert relabel("BENCHMARK")
    pull.push()
    assert world.runner.claim().commit == pull.sha
    world.reply()


def test_a_label_that_comes_before_its_pull_request_waits_for_ci_too(world):
    world.start(pipeline("{label: benchmark}", ONE_STAGE))
    pull = world.github.open_pull(labels=("benchmark",))
    pull.update("labeled")
    world.github.deliveries.reverse()
    assert (world.runner.claim().stage, world.add_runner().claim()) == ("Unit test", None)
    world.reply()


def test_a_label_wakes_nothing_else_on_a_pull_request_from_before_the_bot(world):
    world.github.repository.commit("main", {".dgl-bot.yml": pipeline("true", ONE_STAGE)})
    pull = world.github.open_pull()
    world.github.deliveries.clear()
    world.clock.now += 100
    world.start().has_seen(world.github.repository.sha("main"))
    world.poll()
    pull.update("labeled", labels=("stale",))
    assert (world.runner.claim(), world.replies()) == (None, [])


def test_a_draft_waits_until_it_is_ready(world):
    pull = world.start(pipeline("true")).open_pull(draft=True)
    assert world.runner.claim() is None
    pull.update("ready_for_review", draft=False)
    assert world.runner.claim().commit == pull.sha


@pytest.mark.parametrize("stages", ["", ONE_STAGE])
def test_a_label_approves_no_outsiders_code(world, stages):
    world.start(pipeline("{label: benchmark}", stages), runner=False)
    runner = world.add_runner(untrusted=True)
    pull = world.github.open_pull(author="outsider", fork=True)
    world.replies()
    pull.update("labeled", labels=("benchmark",))
    assert f"`@dgl-bot ci {pull.sha}`" in world.reply()
    assert runner.claim() is None
    world.say(pull, "developer", f"@dgl-bot ci {pull.sha}")
    if stages:
        runner.claim().report()
    attempt = runner.claim()
    assert (attempt.stage, attempt.assignment.trusted) == ("Benchmark comparison", False)
    pull.push()
    assert (runner.claim(), attempt.is_wanted()) == (None, False)
    world.replies()


def test_an_instance_that_ci_may_not_use_is_never_started(world):
    big = {"labels": ["cpu"], "kubernetes": {"image": "x"}}
    world.start(pipeline("{instance: big}"), instances={"big": big}, public_url="http://bot.test")
    pull = world.github.open_pull()
    assert "which a suite's `pull_requests` names, starts a machine" in world.replies()[-1]
    assert world.github.statuses(pull.sha) == {"dgl-bot/regression/big": "error"}


def test_a_gate_that_the_run_leaves_out_keeps_the_status_from_green(world):
    other = "  api: {kind: pytest-benchmark, path: perf/api, fail_on_regression: true}"
    pull = world.start(pipeline("true", other)).open_pull()
    measure(world, a=1)
    assert gate(world, pull) == "pending"


@pytest.mark.parametrize("given", ["benchmark", "{label: ''}", "{lable: x}"])
def test_a_bad_key_is_explained(given):
    with pytest.raises(FileError, match=r"expected true, false, or keys|1 to 100|did you mean `label`"):
        read_pipeline(pipeline(given).encode())


def test_an_acceptance_turns_the_gate_green_until_the_slowdown_grows(world):
    pull = world.start(pipeline("true")).open_pull()
    measure(world, a=1.2, b=1.1, c=1)
    world.say(pull, "maintainer", "@dgl-bot accept b.a")
    assert world.reply() == (
        "`maintainer` has accepted, from build 1: `kernel.b.a` (+20.0%). Later runs of this pull request "
        "keep that, unless a slowdown has surely grown.\n\nThe status stays red for what else is in build 1."
    )
    assert gate(world, pull) == "failure"
    world.say(pull, "maintainer", "@dgl-bot accept kernel")
    assert ("stays red" in world.reply(), gate(world, pull)) == (False, "success")
    description = world.github.status_log[-1][1]["description"]
    assert description == "Build 1: Regression test found 2 slower. Accepted by maintainer."
    assert world.builds(pull)[0]["status"] == "failed"

    pull.push()
    assert "Accepted by `maintainer`: `kernel.b.a`, `kernel.b.b`." in details_of(
        measure(world, a=1.21, b=1.05)
    )
    assert gate(world, pull) == "success"
    pull.push()
    assert "**Slower than what was accepted:** `kernel.b.a` (+20.0%)." in measure(world, a=1.3, b=1.1)
    assert gate(world, pull) == "failure"
    pull.push()
    measure(world, a=1.2, c=1.2)
    assert gate(world, pull) == "failure"

    other = world.open_pull()
    measure(world, a=1.2)
    assert gate(world, other) == "failure"


def test_what_accepts_nothing_says_so(world):
    pull = world.start(pipeline("true")).open_pull()

    def answer(words, author="maintainer"):
        world.say(pull, author, f"@dgl-bot accept {words}")
        return world.reply()

    assert answer("all") == "Nothing was accepted: no run of this pull request has a result yet."
    measure(world, a=1.2, b=1)
    assert answer("b.a", "developer").startswith("Not authorized to use `accept`. Ask an admin")
    assert (
        answer("b.a,b.b")
        == "Nothing was accepted: `b.b` matches no slowdown of build 1. These are: `kernel.b.a`."
    )
    assert gate(world, pull) == "failure"


def test_a_result_that_came_after_the_comment_is_not_accepted_unseen(world):
    pull = world.start(pipeline("true")).open_pull()
    measure(world, a=1.1)
    pull.push()
    attempt = world.runner.claim()
    pull.comment("maintainer", "@dgl-bot accept all")
    late = world.github.deliveries.pop()
    world.clock.now += 5
    attempt.report(benchmarks=[benchmark("kernel.b.a", "slower", 3)])
    world.reply()
    world.github.deliveries.append(late)
    assert "from build 1: `kernel.b.a` (+10.0%)" in world.reply()
    assert gate(world, pull) == "failure"
    assert world.get(f"/repos/{REPO}/pulls/1/builds")["items"][-1]["status"] == "failed"


def test_an_acceptance_does_not_cover_what_was_not_compared(world):
    pull = world.start(pipeline("true")).open_pull()
    rows = [benchmark("kernel.b.a", "slower", 1.2), benchmark("kernel.b.b", "not_compared")]
    world.runner.claim().report(benchmarks=rows)
    world.reply()
    world.say(pull, "maintainer", "@dgl-bot accept all")
    assert ("stays red" in world.reply(), gate(world, pull)) == (True, "failure")


def test_another_labels_run_does_not_clear_a_failure(world):
    pull = world.start("""
    suites:
      a: {kind: pytest-benchmark, path: a, pull_requests: {label: a}}
      b: {kind: pytest-benchmark, path: b, pull_requests: {label: b}}
    """).open_pull()
    states = []
    for labels, verdict in (("a", "failed"), ("b", "unchanged"), ("ab", "unchanged")):
        pull.update("labeled", labels=tuple(labels))
        outcome = "failed" if verdict == "failed" else "succeeded"
        world.runner.claim().report(outcome, benchmarks=[benchmark(f"{name}.x", verdict) for name in labels])
        world.replies()
        states += world.github.statuses(pull.sha).values()
    assert states == ["failure", "failure", "success"]


def test_a_push_behind_a_command_and_a_label_still_gets_its_run(world):
    suites = "suites: {a: {kind: pytest-benchmark, path: a, pull_requests: true}}"
    pull = world.start(f"stages: [{{name: Unit, run: x}}]\n{suites}").open_pull()
    world.runner.claim().report()
    world.runner.claim().report(benchmarks=[benchmark("a.x", "unchanged")])
    world.wait(5)
    pull.comment("developer", "@dgl-bot status")
    pull.update("labeled", labels=("bug",))
    pull.push()
    world.runner.claim().report()
    assert world.runner.claim().work.kind == "benchmarks"
    world.replies()
