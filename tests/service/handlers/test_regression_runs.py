"""`@dgl-bot run`."""

import csv
import io

import pytest

from tests.service.world import PIPELINE, benchmark, case, details_of, status_of

WITH_GPU_SUITE = (
    PIPELINE + "  model: {kind: pytest-benchmark, path: m, runs_on: gpu, fail_on_regression: true}\n"
)


def start_run(world, pull, arguments):
    world.say(pull, "maintainer", f"@dgl-bot run {arguments}")
    reply = world.reply()
    assert reply.startswith("Started [build "), reply
    return reply


def test_a_run_posts_its_table_and_stores_its_samples(world):
    pull = world.start().built_pull()
    base = world.github.repository.sha("main")
    commits = f"- Head: `{pull.sha}`\n- Base: `{base}` (`main`)"
    assert start_run(world, pull, "c5.9xlarge kernel,api acme/main") == (
        f"Started [build 2](http://bot.test/builds/2?key=KEY) on `c5.9xlarge`.\n\n{commits}"
    )
    assert world.github.statuses(pull.sha)["dgl-bot/regression/c5.9xlarge"] == "pending"
    attempt = world.runner.claim()
    assert (attempt.commit, attempt.assignment.source.base_commit) == (pull.sha, base)
    assert [suite.name for suite in attempt.work.suites] == attempt.work.selection == ["kernel", "api"]

    samples = [{"base": [0.002, 0.0021], "head": [0.003, 0.0031]}]
    rows = [
        benchmark("kernel.b.test_same", "unchanged"),
        benchmark("kernel.b.test_bad", "slower", 1.1),
        benchmark("api.b.test_worse", "slower", 1.5, samples=samples),
    ]
    attempt.report(benchmarks=rows)
    comment = world.reply()
    header = (
        "| Verdict | Change | Benchmark | Base | Head | Interval |\n| --- | --- | --- | --- | --- | --- |\n"
    )
    assert status_of(comment) == (2, "⚠️ Regression test found 2 slower.")
    assert details_of(comment) == (
        f"**2 slower, 0 faster, 1 unchanged within ±1%, 0 inconclusive.**\n\n{header}"
        "| **slower** | +50.0% | `api.b.test_worse` | 2 ms | 3 ms | +49.0% to +51.0% |\n"
        "| **slower** | +10.0% | `kernel.b.test_bad` | 2 ms | 2.2 ms | +9.0% to +11.0% |\n\n"
        f"<details><summary>1 other benchmark</summary>\n\n{header}"
        "| unchanged | +0.0% | `kernel.b.test_same` | 2 ms | 2 ms | -1.0% to +1.0% |\n\n</details>\n\n"
        f"{commits}\n- Hardware: Test CPU, 4 cores, 8 GiB, Linux (runner `runner-1`)\n"
        "- Downloads: [CSV](http://bot.test/api/v1/builds/2/benchmarks.csv?key=KEY), "
        "[JSON](http://bot.test/api/v1/builds/2/benchmarks.json?key=KEY)"
    )
    assert (
        world.github.statuses(pull.sha)["dgl-bot/regression/c5.9xlarge"] == "pending"
    )  # It left `unit` out.
    assert world.get("/builds/2/benchmarks", samples=True)["items"][2]["samples"] == samples


def test_a_run_does_not_overtake_the_ci_that_was_queued_before_it(world):
    pull = world.start().built_pull()
    pull.push()
    start_run(world, pull, "cpu kernel")
    assert world.runner.claim().work.kind == "stage"


def test_the_target_is_compared_with_the_merge_and_both_commits_stay_fixed(world):
    pull = world.start().built_pull()
    tip = world.github.repository.commit("main", {"faster.txt": "1"})
    start_run(world, pull, "cpu kernel")
    world.github.repository.commit("main", {"faster.txt": "2"})
    attempt = world.runner.claim()
    assert attempt.assignment.source.base_commit == tip
    assert world.bot.mirrors["acme/widgets"].read(attempt.commit, "faster.txt", 9) == b"1"


@pytest.mark.parametrize(
    "name", ["Old/One", "origin/Old/One", "ACME/Old/One", "v1", "v1-annotated", "{sha:.8}"]
)
def test_any_other_ref_is_compared_with_the_head_as_it_is(world, name):
    pull = world.start().built_pull()
    repository = world.github.repository
    sha = repository.commit("Old/One", {"old.txt": "1"}, parent="main")
    repository.git("tag", "v1", sha)
    repository.git("-c", "user.name=t", "-c", "user.email=t@localhost", "tag", "-m", "x", "v1-annotated", sha)
    start_run(world, pull, f"cpu kernel {name.format(sha=sha)}")
    attempt = world.runner.claim()
    assert (attempt.commit, attempt.assignment.source.base_commit) == (pull.sha, sha)


@pytest.mark.parametrize(
    ("arguments", "reply"),
    [
        (
            "cpuu kernel",
            "There is no instance `cpuu`; did you mean `cpu`? The choices are `cpu`, `gpu`, `win64`, "
            "or an EC2 type such as `c5.9xlarge`.",
        ),
        (
            "cpu kernel acme/mian",
            "This repository has no branch, tag or commit `acme/mian`; did you mean `main`?",
        ),
        ("cpu kernel other/main", "This repository has no branch, tag or commit `other/main`."),
        ("cpu kernel refs/pull/1/head", "This repository has no branch, tag or commit `refs/pull/1/head`."),
        ("cpu kernel --upload-pack=x", "This repository has no branch, tag or commit `--upload-pack=x`."),
        ("cpu model", "The suite `model` runs on `gpu`, which `cpu` does not offer."),
    ],
)
def test_mistakes_get_an_answer_that_teaches_and_no_build(world, arguments, reply):
    pull = world.start(WITH_GPU_SUITE).built_pull()
    world.say(pull, "maintainer", f"@dgl-bot run {arguments}")
    assert world.reply() == reply
    assert len(world.builds(pull)) == 1


def test_a_commit_that_only_a_fork_has_is_no_base(world):
    pull = world.start().built_pull(fork=True)
    world.say(pull, "maintainer", f"@dgl-bot run cpu kernel {pull.sha}")
    assert world.reply().startswith("This repository has no branch, tag or commit")


def test_an_item_that_matches_nothing_ends_as_the_runners_error(world):
    pull = world.start().built_pull()
    start_run(world, pull, "cpu kernal")
    attempt = world.runner.claim()
    assert ([suite.name for suite in attempt.work.suites], attempt.work.selection) == (
        ["kernel", "api"],
        ["kernal"],
    )
    attempt.report("error", message="nothing matches `kernal`; did you mean `kernel`?")
    comment = world.reply()
    assert status_of(comment) == (2, "⚠️ Regression test could not run.")
    assert details_of(comment).startswith("nothing matches `kernal`; did you mean `kernel`?\n\n- Head:")


def test_all_takes_the_suites_that_fit_and_names_the_rest(world):
    pull = world.start(WITH_GPU_SUITE).built_pull()
    assert start_run(world, pull, "cpu").endswith("- Left out, because they need another instance: `model`")
    assert world.runner.finish_all() == ["Benchmark comparison", "unit", "unit (base)"]
    assert world.results() == [(2, "✅ Regression test succeeded.")]


def test_an_instance_brings_its_labels_and_env_and_a_suite_may_fail_on_regression(world):
    instances = {"G4dn.4xlarge": {"labels": ["gpu"], "env": {"DEVICE": "gpu"}}}
    pull = world.start(WITH_GPU_SUITE + "env: {DEVICE: cpu}", instances=instances).built_pull()
    gpu = world.add_runner("gpu")
    start_run(world, pull, "g4dn.4xlarge Model")
    assert world.runner.claim() is None
    attempt = gpu.claim()
    assert attempt.work.suites[0].env == [("DEVICE", "cpu"), ("DEVICE", "gpu")]
    attempt.report(benchmarks=[benchmark("model.m.test_step", "slower", 1.2)])
    assert world.results() == [(2, "⚠️ Regression test found 1 slower.")]
    assert world.github.statuses(pull.sha)["dgl-bot/regression/g4dn.4xlarge"] == "failure"


def test_only_a_repeat_overruns_a_run_and_a_push_outdates_it(world):
    pull = world.start().open_pull()
    start_run(world, pull, "cpu kernel,api")
    start_run(world, pull, "cpu kernel")
    world.say(pull, "maintainer", "@dgl-bot run CPU api, kernel origin/main")
    assert status_of(world.replies()[0]) == (2, "⚪️ Regression test cancelled due to overrun.")
    assert [build["status"] for build in world.builds(pull)] == ["queued", "overrun", "queued", "queued"]

    pull.push()
    assert world.results() == [(1, "⚪️ CI test cancelled due to overrun.")]
    world.runner.claim().report()
    outdated = f"**This result is outdated:** the pull request has since moved to `{pull.sha[:10]}`."
    assert details_of(world.reply()).startswith(outdated)


def test_a_suite_of_tests_runs_on_both_sides_and_its_failures_are_marked(world):
    pull = world.start().built_pull()
    start_run(world, pull, "cpu unit")
    head, base = world.runner.claim(), world.runner.claim()
    assert (head.commit, base.commit) == (pull.sha, world.github.repository.sha("main"))
    assert [side.assignment.variables["DGL_SIDE"] for side in (head, base)] == ["head", "base"]
    head.report("failed", tests=[case("test_old"), case("test_broken")])
    base.report("failed", tests=[case("test_old"), case("test_broken", "passed")])
    comment = world.reply()
    assert status_of(comment) == (2, "❌ Regression test failed in Stage [unit].")
    assert "`tests.test_a.test_broken`: *new*" in comment
    assert "`tests.test_a.test_old`: *also fails on the base*" in comment


def test_a_failure_on_the_base_alone_fails_nothing(world):
    pull = world.start().built_pull()
    start_run(world, pull, "cpu unit")
    world.runner.finish_all(failing=["unit (base)"])
    assert world.results() == [(2, "✅ Regression test succeeded.")]


def test_two_thousand_benchmarks_give_one_valid_comment(world):
    pull = world.start().built_pull()
    start_run(world, pull, "cpu kernel")
    name = "kernel.b.test_{}[" + "x" * 900 + "]"
    rows = [benchmark(name.format(i), "slower" if i % 2 else "unchanged", 1 + i / 1000) for i in range(2000)]
    world.runner.claim().report(benchmarks=rows)
    comment = world.reply()
    assert status_of(comment) == (2, "⚠️ Regression test found 1000 slower.")
    assert "| --- |\n| **slower** | +199.9% | `kernel.b.test_1999[" in comment
    assert "The report has 950 more." in comment
    assert "- Hardware:" in comment
    assert [row["name"] for row in world.get("/builds/2/benchmarks.json")["benchmarks"]] == [
        row["name"] for row in rows
    ]


def test_the_comment_names_changed_results_and_the_functions_that_grew(world):
    pull = world.start().built_pull()
    start_run(world, pull, "cpu kernel")
    profile = [
        {
            "function": "Table.<locals>.`@all",
            "file": "lib/a.py",
            "line": 7,
            "own": True,
            "base": 0.001,
            "head": 0.003,
        },
        {"function": "numpy.ndarray.sort", "file": "", "line": 0, "own": False, "base": 0, "head": 0.0019},
    ]
    rows = [
        benchmark("kernel.b.test_gather", "slower", 2, profile=profile),
        benchmark("kernel.b.test_pick", "unchanged", results_changed=True),
    ]
    world.runner.claim().report(benchmarks=rows)
    tree = f"{world.github.url}/acme/widgets/blob/{pull.sha}"
    assert (
        "+101.0% |\n\n**The results changed:** `kernel.b.test_pick`. "
        "Each side gives the same output every time, and the two differ.\n\n"
        "Where the time of `kernel.b.test_gather` grew, per call under a profiler:\n\n"
        f"- `` Table.<locals>.`@all `` ([`lib/a.py:7`]({tree}/lib/a.py#L7)): +2 ms, to 3 ms\n"
        "- `numpy.ndarray.sort` (library): +1.9 ms, new\n\n<details>"
    ) in world.reply()


def test_cells_of_the_csv_stay_text_in_a_spreadsheet_and_numbers_stay_numbers(world):
    pull = world.start().built_pull()
    start_run(world, pull, "cpu kernel")
    formulas = ["=1+1", "+1", "-1", "@SUM(A1)", "\t=1", " =1", "\uff1d1"]
    rows = [benchmark(f"kernel.{n}", "unchanged", message=text) for n, text in enumerate(formulas)]
    rows.append(benchmark('kernel.µ[a;=1,"b"\n]', "slower", 2, base=-1.0, unit="=A1"))
    world.runner.claim().report(benchmarks=rows)
    world.reply()
    text = world.get("/builds/2/benchmarks.csv")
    assert text.startswith('\ufeff"suite","name",')
    worst, *others = csv.DictReader(io.StringIO(text[1:]))
    assert (worst["name"], worst["base"], worst["unit"]) == (rows[-1]["name"], "-1.0", "'=A1")
    assert [row["message"] for row in others] == [f"'{text}" for text in formulas]


def test_a_later_run_that_passes_does_not_hide_one_that_failed(world):
    pull = world.start().built_pull()
    states = []
    for tests, failing in (("unit", ["unit"]), ("kernel", []), ("unit", [])):
        start_run(world, pull, f"cpu {tests}")
        world.runner.finish_all(failing)
        world.reply()
        states.append(world.github.statuses(pull.sha)["dgl-bot/regression/cpu"])
    assert states == ["failure", "failure", "pending"]  # No run took all suites.


def test_a_tag_that_is_not_on_a_commit_is_no_base(world):
    pull = world.start().built_pull()
    world.github.repository.git("tag", "key", "main:README.md")
    world.say(pull, "maintainer", "@dgl-bot run cpu all key")
    assert world.reply() == "This repository has no branch, tag or commit `key`."
