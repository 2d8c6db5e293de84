"""A comparison's headline, in the comment, the commit status, REST, the pages and the downloads."""

import pytest

from dgl_bot.analysis.headline import choose
from tests.service.world import PIPELINE, benchmark, details_of, status_of

CONTEXT = "dgl-bot/regression/cpu"
NO_FIGURES = dict.fromkeys(("low", "high", "base", "head"))


@pytest.mark.parametrize(
    ("verdicts", "plain", "gated"),
    [
        ("unchanged new removed skipped inconclusive broken", "succeeded", "succeeded"),
        ("new", "succeeded", "succeeded"),
        ("unchanged not_compared", "succeeded incomplete", "failed incomplete"),
        ("not_compared new", "error not_compared", "error not_compared"),
        ("broken skipped", "error not_compared", "error not_compared"),
        ("slower not_compared broken", "succeeded slower", "failed slower"),
        ("failed slower not_compared", "failed", "failed"),
    ],
)
def test_the_order_of_headlines(verdicts, plain, gated):
    rows = [("a", verdict) for verdict in verdicts.split()]
    assert [" ".join(filter(None, choose(rows, suites))) for suites in (["b"], ["a"])] == [plain, gated]


def test_a_gate_holds_beside_another_suites_slowdown():
    assert choose([("a", "not_compared"), ("b", "slower")], ["a"]) == ("failed", "slower")


def run(world, pull, rows, tests="kernel", outcome="succeeded"):
    world.say(pull, "maintainer", f"@dgl-bot run cpu {tests}")
    world.reply()
    world.runner.claim().report(outcome, benchmarks=rows)
    return world.reply()


def uncompared(name, verdict, message):
    return benchmark(name, verdict, message=message, **NO_FIGURES) | {"ratio": None}


def last_status(world):
    (*_, status) = (each for _, each in world.github.status_log if each["context"] == CONTEXT)
    return status["state"], status["description"]


def test_an_incomplete_run_says_so_everywhere(world):
    pull = world.start(PIPELINE).built_pull()
    rows = [
        benchmark("kernel.a", "unchanged", 1.022),
        benchmark("kernel.b", "inconclusive"),
        benchmark("kernel.c", "new"),
        *(
            uncompared(f"kernel.d{n}", "not_compared", f"The `budget` was spent after {n} pairs.")
            for n in (1, 2)
        ),
        uncompared("kernel.e", "broken", "No module named 'rival'\n" + "a traceback\n" * 40),
    ]
    comment = run(world, pull, rows)
    assert status_of(comment) == (2, "⚠️ Regression test compared only 2 of 5.")
    assert details_of(comment).startswith(
        "**0 slower, 0 faster, 1 unchanged within ±4%, 1 inconclusive, 2 not compared, 1 broken, 1 new.**\n\n"
        "Not compared: `kernel.d1`, `kernel.d2`\n\n```text\nThe `budget` was spent after 1 pairs.\n```\n\n"
        "Fails on both sides: `kernel.e`\n\n```text\nNo module named 'rival'\n```\n\n"
        "A suite's `exclude` leaves out the benchmarks that cannot run here.\n\n"
    )
    assert last_status(world) == (
        "pending",
        "Build 2 (partial, so never green): Regression test compared only 2 of 5. 1 broken, 1 inconclusive.",
    )
    build = world.get("/builds/2")
    assert (build["status"], build["reason"]) == ("succeeded", "incomplete")
    assert len(world.get("/builds/2/benchmarks", verdict="not_compared")["items"]) == 2
    assert '"kernel.e","broken"' in world.get("/builds/2/benchmarks.csv")
    page = world.http.get("/builds/2/comparison?verdict=not_compared", headers=world.reader).text
    assert 'class="card verdict incomplete' in page and "2 benchmarks, the worst first" in page


def test_nothing_compared_is_an_error_that_a_later_pass_does_not_hide(world):
    pull = world.start(PIPELINE).built_pull()
    comment = run(world, pull, [uncompared("kernel.a", "not_compared", "It does not run on the base.")])
    assert status_of(comment) == (2, "⚠️ Regression test could not run.")
    assert world.get("/builds/2")["reason"] == "not_compared"
    assert status_of(run(world, pull, [benchmark("api.a", "unchanged")], "api"))[1].startswith("✅")
    assert last_status(world) == ("error", "Build 2: Regression test could not run. 1 not compared.")


def test_a_failure_does_not_bury_a_slowdown(world):
    pull = world.start(PIPELINE).built_pull()
    rows = [benchmark("kernel.a", "slower", 3), uncompared("kernel.b", "failed", "KeyError: 1")]
    comment = run(world, pull, rows, outcome="failed")
    assert details_of(comment).startswith("**1 slower, ") and comment.count("KeyError") == 1
    assert last_status(world) == (
        "failure",
        "Build 2: Regression test failed in Stage [Benchmark comparison]. 1 slower.",
    )
