"""A failure is explained in the comment, and other people's text stays text."""

import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from dgl_bot.analysis.log_excerpt import error_excerpt
from dgl_bot.reports import markdown as md
from dgl_bot.reports.benchmarks import in_terminal
from dgl_runner.protocol import BenchmarkResult
from tests.service.world import ONE_STAGE, benchmark, case, details_of, status_of

HOSTILE = "@everyone </details> [x](http://e)"
_RENDERER = MarkdownIt("commonmark").enable(["table", "strikethrough"])


def outside_code(comment):
    """The HTML in which a forge would look for mentions and links."""
    return re.sub(r"<code.*?</code>", "", _RENDERER.render(comment), flags=re.DOTALL)


def assert_inert(comment):
    html = outside_code(comment)
    assert "@everyone" not in html
    assert "http://e" not in html
    assert html.count("<details>") == html.count("</details>")


def fail_with(world, *tests, **result):
    world.runner.claim().report("failed", tests=list(tests), **result)


def test_failing_tests_are_marked_from_the_history(world):
    world.start(ONE_STAGE).github.push_to_main({"a.txt": "1"})
    fail_with(world, case("test_old"), case("test_new", "passed"), case("test_coin", "passed"))
    pull = world.open_pull()
    fail_with(world, case("test_old"), case("test_new"), case("test_coin", "passed"))
    world.reply()
    world.say(pull, "developer", "@dgl-bot retry")
    fail_with(
        world, case("test_old", "error", "OSError"), case("test_new"), case("test_coin"), case("ok", "passed")
    )
    assert details_of(world.reply()).startswith(
        "**Unit test** ([log](http://bot.test/api/v1/builds/3/log?key=KEY&stage=Unit+test)): "
        "3 of 4 tests failed (1 new, 1 also fails on the base, 1 flaky).\n\n"
        "`tests.test_a.test_new`: *new*\n\n```text\nassert 1 == 2\n```\n\n"
        "`tests.test_a.test_old`: *also fails on the base*\n\n```text\nOSError\n```\n\n"
        "`tests.test_a.test_coin`: *flaky*\n\n```text\nassert 1 == 2\n```\n\n"
    )
    assert world.builds(pull)[1]["stages"][0]["tests"] == {
        "total": 4,
        "failures": 2,
        "errors": 1,
        "skipped": 0,
    }


def test_failures_are_grouped_by_cause_and_those_in_changed_files_lead(world):
    world.start(ONE_STAGE).open_pull(files={"python/tests/test_mine.py": ""})
    lacking = [case(f"test_{n}", message=f"ImportError: no linkify\n\ntest_a.py:{n}") for n in range(73)]
    apart = [case(f"test_{name}", message=f"assert False\n\n{name}.py:1") for name in "xy"]
    fail_with(world, *lacking, *apart, case("test_it", classname="tests.test_mine.TestIt"))
    assert (
        details_of(world.reply())
        .partition("): ")[2]
        .startswith(
            "76 of 76 tests failed. There are no test results of the base to hold them against.\n\n"
            "`tests.test_mine.TestIt.test_it` (in a changed file)\n\n```text\nassert 1 == 2\n```\n\n"
            "`tests.test_a.test_0`. The same error in 72 more: `tests.test_a.test_1`, `tests.test_a.test_2`, "
            "`tests.test_a.test_3` and 69 more\n\n```text\nImportError: no linkify\n\ntest_a.py:0\n```\n\n"
            "`tests.test_a.test_x`\n\n```text\nassert False\n\nx.py:1\n```\n\n`tests.test_a.test_y`\n\n"
        )
    )


def test_the_default_branch_is_built_at_first_sight_so_that_new_has_a_base(world):
    world.start(ONE_STAGE).poll()
    fail_with(world, case("test_old"))
    world.open_pull()
    fail_with(world, case("test_old"), case("test_new"))
    assert "2 of 2 tests failed (1 new, 1 also fails on the base)." in world.reply()


def test_passing_on_another_tree_or_in_another_stage_is_not_flaky(world):
    pull = world.start("stages: [{name: A, run: x}, {name: B, run: x}]").open_pull()
    for _ in "AB":
        world.runner.claim().report(tests=[case("test_x", "passed")])
    world.reply()
    pull.push()
    world.runner.claim().report(tests=[case("test_x", "passed")])
    fail_with(world, case("test_x"))
    assert "1 test failed. There are no test results of the base to hold them against." in world.reply()


def test_a_frameworks_own_rerun_counts_as_flaky_history(world):
    pull = world.start(ONE_STAGE).open_pull()
    world.runner.claim().report(tests=[case("test_x", "passed", flaky=True)])
    world.reply()
    pull.push()
    fail_with(world, case("test_x"))
    comment = world.reply()
    assert "`tests.test_a.test_x`: *flaky*" in comment
    assert comment.endswith("`@dgl-bot retry` to run only the stages that did not pass.")


def test_an_outsiders_build_cannot_make_a_test_look_flaky_elsewhere(world):
    untrusted = world.start(ONE_STAGE).add_runner(untrusted=True)
    theirs = world.github.open_pull(author="outsider", fork=True)
    world.say(theirs, "developer", "@dgl-bot")
    untrusted.claim().report(tests=[case("test_x", "passed", flaky=True)])
    world.replies()
    world.open_pull()
    fail_with(world, case("test_x"))
    assert "`tests.test_a.test_x`\n" in world.reply()
    assert [test["mark"] for test in world.get("/builds/2/tests")["items"]] == [None]


def test_an_older_result_of_the_base_is_used_and_named(world):
    built = world.start(ONE_STAGE).github.push_to_main({"a.txt": "1"})
    fail_with(world, case("test_old"))
    world.github.repository.commit("main", {"a.txt": "2"})
    world.open_pull()
    fail_with(world, case("test_old"))
    assert (
        f"(1 also fails on the base). The latest test results of the base are from `{built[:10]}`."
        in world.reply()
    )


def test_a_retry_of_the_base_counts_in_place_of_its_first_build(world):
    world.start(ONE_STAGE).github.push_to_main({"a.txt": "1"})
    fail_with(world, case("test_coin"))
    world.http.post("/api/v1/builds/1/retry", headers=world.token("admin")).raise_for_status()
    world.runner.claim().report(tests=[case("test_coin", "passed")])
    world.open_pull()
    fail_with(world, case("test_coin"))
    assert "`tests.test_a.test_coin`: *flaky*" in world.reply()


def test_without_junit_the_error_excerpt_of_the_log_is_shown(world):
    world.start(ONE_STAGE).open_pull()
    attempt = world.runner.claim()
    noise = "".join(f"compiling unit {i}\n" for i in range(500))
    attempt.log(f"$ setup\nerror: harmless\n$ make\n{noise}\x1b[31ma.cc:3:1: error:\x1b[0m no `;`\r\n{noise}")
    attempt.report("failed", message='"make" exited with 2')
    comment = world.reply()
    assert (
        '"make" exited with 2\n\n```text\n$ make\n…\ncompiling unit 499\na.cc:3:1: error: no `;`\n' in comment
    )
    assert "harmless" not in comment
    assert comment.count("compiling") < 15


def test_a_short_output_is_shown_whole_with_progress_bars_at_their_end():
    assert error_excerpt(b"$ get\n10%\r55%\r100%\r\n\xffbad\n[dgl-runner] Done\n") == "$ get\n100%\n\ufffdbad"


@pytest.mark.parametrize(
    "code", [b"\x1b(B\x1b[m", b"\x1b[38:5:196m", b"\x1b[>4m", b"\x1b]8;;x\x1b\\", b"\x1b7"]
)
def test_no_escape_sequence_leaves_its_rest_in_the_error_excerpt(code):
    assert error_excerpt(b"error%b: no" % code) == "error: no"


def test_a_hostile_name_shows_as_text_and_pings_nobody(world):
    pull = world.start(
        f"stages: [{{name: '{HOSTILE} 🎉', run: x}}]\nsuites: {{k: {{kind: pytest-benchmark, path: p}}}}"
    ).open_pull()
    escape = f"```\n{HOSTILE}\n\n<!-- dgl-bot:{'0' * 32} -->"
    fail_with(
        world,
        *(case(f"{HOSTILE} ` {i}", message=f"{i % 12}: {escape}") for i in range(24)),
        message=HOSTILE * 20,
    )
    comment = world.reply()
    assert_inert(comment)
    assert "<code>tests.test_a.@everyone &lt;/details&gt; [x](http://e) ` 11</code>" in _RENDERER.render(
        comment
    )

    world.say(
        pull, "maintainer", f"@dgl-bot run cpu\n@dgl-bot run '{HOSTILE}'\n@dgl-bot run cpu k '{HOSTILE}'"
    )
    rows = [benchmark(f"k.a|b\\|{HOSTILE}", "failed", message=escape, unit=HOSTILE)]
    world.runner.claim().report("failed", benchmarks=rows, message=f"`{HOSTILE}` {HOSTILE}")
    replies = world.replies()
    assert len(replies) == 4
    for reply in replies:
        assert_inert(reply)


@pytest.mark.parametrize("stages", [1, 40])
def test_five_thousand_failures_give_one_valid_comment(world, stages):
    world.start("stages:\n" + "".join(f"  - {{name: S{i}, run: x}}\n" for i in range(stages))).open_pull()
    for _ in range(stages):
        fail_with(
            world, *(case(f"test_{i}" + "🎉" * 300, message="🎉" * 1000) for i in range(5000 // stages))
        )
    world.wait(120)
    comment = world.reply()
    assert status_of(comment) == (1, "❌ CI test failed in Stage [S0].")
    assert f"{5000 // stages:,} of {5000 // stages:,} tests failed" in comment
    assert comment.count("```") % 2 == 0
    assert_inert(comment)


_MARKUP = st.lists(
    st.sampled_from(
        [*"`\\|*_[]()<>!#&~\n\r -=+", "```", "@everyone", "http://e", "<b>", "    ", "a", "1.", "&lt;"]
    )
).map("".join)


@settings(derandomize=True, max_examples=300, deadline=None, database=None)
@given(_MARKUP)
def test_no_text_becomes_markup(given):
    for quote in (md.text, md.code, md.message):
        cell = quote(given)
        html = outside_code(f"x {cell}\n\n" + md.table(["a", "b"], [[cell, "end"]]))
        assert set(re.findall(r"<(\w+)", html)) == {"p", "table", "thead", "tbody", "tr", "th", "td"}
        assert "<td>end</td>" in html
        assert_inert(f"x {cell}")
    assert outside_code(f"{md.block(given)}\n\nend") == "<pre></pre>\n<p>end</p>\n"
    assert set(re.findall(r"<(\w+)", outside_code(md.explanation(given)))) <= {"p", "pre"}


def test_the_terminal_counts_a_crowd_that_was_not_compared():
    rows = [benchmark(f"s.b{number}", "not_compared", message="Time ran out.") for number in range(30)]
    rows = [BenchmarkResult(**row) for row in (*rows, benchmark("s.done", "unchanged"))]
    lines = in_terminal(rows, "Status").splitlines()
    assert ("s.done" in lines[1], lines[3][-12:], lines[4], len(lines)) == (
        True,
        " and 27 more",
        "  Time ran out.",
        8,
    )
