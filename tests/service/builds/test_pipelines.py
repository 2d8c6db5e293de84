"""How a build's stages are scheduled, and how it ends."""

import pytest

from tests.service.world import ONE_STAGE, details_of, status_of

DIAMOND = """
stages:
  - {name: Last, run: x, needs: [left, RIGHT]}
  - {name: First, run: x, artifacts: dist}
  - {name: Left, run: x, needs: First}
  - {name: Right, run: x, needs: First}
"""
OPTIONAL_GPU = """
stages:
  - {name: Lint, run: x}
  - {name: GPU, run: x, needs: Lint, runs_on: gpu, optional: true}
  - {name: Report, run: x, needs: GPU}
"""


def test_stages_run_side_by_side_once_their_needs_have_passed(world):
    pull = world.start(DIAMOND).open_pull()
    first = world.runner.claim()
    assert (first.stage, world.runner.claim()) == ("First", None)
    first.call("PUT", "artifacts", content=b"wheel").raise_for_status()
    first.report()
    left, right = world.runner.claim(), world.runner.claim()
    left.report()
    assert world.stages(pull) == {
        "Last": "waiting",
        "First": "succeeded",
        "Left": "succeeded",
        "Right": "running",
    }
    right.report()
    last = world.runner.claim()
    assert [last.call("GET", f"artifacts/{item.id}").content for item in last.work.receives] == [b"wheel"]
    assert last.call("GET", f"artifacts/{left.assignment.attempt_id}").status_code == 404
    last.report()
    assert world.results() == [(1, "✅ CI test succeeded.")]
    kept = world.http.get("/api/v1/builds/1/artifacts?stage=First", headers=world.reader)
    assert (kept.content, kept.headers["content-disposition"][:11]) == (b"wheel", "attachment;")


def test_the_failed_stage_is_the_first_in_the_file_not_in_time(world):
    pull = world.start(DIAMOND).open_pull()
    world.runner.claim().report()
    left, right = world.runner.claim(), world.runner.claim()
    right.report("failed")
    assert world.replies() == []
    left.report("timeout")
    comment = world.reply()
    assert status_of(comment) == (1, "❌ CI test failed in Stage [Left].")
    assert "It outran its timeout" in comment
    assert world.stages(pull)["Last"] == "skipped"
    assert world.github.statuses(pull.sha) == {
        "dgl-bot/ci": "failure",
        "dgl-bot/ci/First": "success",
        "dgl-bot/ci/Left": "failure",
        "dgl-bot/ci/Right": "failure",
        "dgl-bot/ci/Last": "error",
    }


def test_fail_fast_stops_the_other_stages(world):
    pull = world.start(f"fail_fast: true{DIAMOND}").open_pull()
    world.runner.claim().report()
    left, right = world.runner.claim(), world.runner.claim()
    right.report("failed")
    assert world.results() == [(1, "❌ CI test failed in Stage [Right].")]
    assert not left.is_wanted()
    assert world.stages(pull)["Left"] == "cancelled"


def test_jobs_go_to_runners_by_label(world):
    world.start(
        "stages: [{name: W, run: x, runs_on: Win64}, {name: G, run: x, runs_on: [gpu, big]}, "
        "{name: C, run: x}]"
    )
    gpu, big_gpu, windows = (
        world.add_runner("gpu"),
        world.add_runner("gpu", "big"),
        world.add_runner(labels=["win64"]),
    )
    world.open_pull()
    assert [runner.finish_all() for runner in (gpu, world.runner, big_gpu, windows)] == [
        [],
        ["C"],
        ["G"],
        ["W"],
    ]
    assert world.results() == [(1, "✅ CI test succeeded.")]


def test_a_runners_token_limits_its_repositories(world):
    elsewhere = world.start().add_runner(repos=["acme/other"])
    world.open_pull()
    assert elsewhere.claim() is None


def test_a_job_gets_its_keys_and_variables(world):
    pipeline = """
    env: {A: "1", B: 3.10}
    stages:
      - name: S
        run: [one, two]
        setup: pip install .
        venv: yes
        shell: bash
        env: {A: "${A}2"}
        timeout: 1h30m
    """
    world.start(pipeline).open_pull()
    assignment = world.runner.claim().assignment
    work = assignment.work
    assert (work.run, work.setup, work.venv, work.shell) == (["one", "two"], ["pip install ."], True, "bash")
    assert work.env == [("A", "1"), ("B", "3.10"), ("A", "${A}2")]
    assert assignment.timeout == 5400
    assert [assignment.variables[name] for name in ("CI", "BUILD_ID", "DGL_BUILD_URL")] == [
        "true",
        "1",
        "http://bot.test/builds/1",
    ]
    assert assignment.source.origin == f"{world.github.url}/acme/widgets.git"


def test_an_optional_stage_is_skipped_visibly_if_nothing_offers_its_label(world):
    pull = world.start(OPTIONAL_GPU).open_pull()
    lint = world.runner.claim()
    assert world.runner.claim() is None
    lint.report()
    assert world.runner.finish_all() == ["Report"]
    assert "| GPU | ⏭️ skipped |  | It is optional, and no runner offers `gpu`. |" in world.reply()
    assert set(world.github.statuses(pull.sha).values()) == {"success"}


@pytest.mark.parametrize("offered_by", ["token", "instance"])
def test_a_job_that_no_runner_can_take_says_so_at_once_and_ends_as_an_error(world, offered_by):
    instances = {"big": {"labels": ["gpu"]}} if offered_by == "instance" else {}
    world.start(OPTIONAL_GPU, runner_wait="10m", instances=instances)
    if offered_by == "token":
        world.token("runner", labels=["gpu"])
    pull = world.open_pull()
    world.runner.finish_all()
    assert world.reply() == (
        "Build 1 is waiting, because no runner that is online can take it:\n\n"
        "- `GPU` needs a runner with `gpu`.\n\n"
        "It ends as an error unless one connects within 10m."
    )
    world.wait(599)
    assert world.replies() == []
    world.wait(1)
    comment = world.reply()
    assert status_of(comment) == (1, "⚠️ CI test could not run.")
    assert details_of(comment).startswith("No runner with `gpu` came online within 10m.")
    assert "pending" not in world.github.statuses(pull.sha).values()


def test_a_runner_that_goes_offline_is_noticed_and_one_that_comes_is_used(world):
    world.start(ONE_STAGE).open_pull()
    world.runner.online = False
    world.wait(120)
    assert world.reply().startswith("Build 1 is waiting")
    world.add_runner().finish_all()
    assert world.results() == [(1, "✅ CI test succeeded.")]


def test_a_builds_timeout_counts_running_time_once_and_no_time_in_the_queue(world):
    pull = world.start(f"timeout: 10m{DIAMOND}").open_pull()
    world.wait(3600)
    first = world.runner.claim()
    world.wait(300)
    first.report()
    world.wait(3600)
    left, _ = world.runner.claim(), world.runner.claim()
    world.wait(299)
    assert world.replies() == []
    world.wait(2)
    comment = world.reply()
    assert status_of(comment) == (1, "⚪️ CI test cancelled due to overrun.")
    assert details_of(comment).startswith("The build outran its timeout of 10m.")
    assert world.builds(pull)[0]["reason"] == "timeout"
    assert not left.is_wanted()


def test_a_runner_that_ignores_a_stages_timeout_is_overruled(world):
    world.start("stages: [{name: S, run: x, timeout: 1m}]").open_pull()
    world.runner.claim()
    world.wait(720)
    assert world.results() == [(1, "⚠️ CI test could not run.")]


@pytest.mark.parametrize(
    ("changed", "expected"),
    [
        ({"docs/a.md": "x"}, ["Docs"]),
        ({"src/deep/a.py": "x"}, ["Wheel", "Not docs", "Code"]),
        ({"src/notes.md": "x"}, ["Docs", "Not docs"]),
        ({"README.md": None}, ["Docs", "Not docs"]),
    ],
)
def test_paths_choose_the_stages(world, changed, expected):
    world.start("""
    stages:
      - {name: Wheel, run: x, paths: setup.py, artifacts: dist}
      - {name: Docs, run: x, paths: [./docs, "*.md"]}
      - {name: Code, run: x, needs: Wheel, paths: ["src/**", "!*.md"]}
      - {name: Not docs, run: x, paths: "!docs/"}
    """)
    pull = world.github.open_pull(changed)
    world.github.repository.commit("main", {"setup.py": "not this pull request's change"})
    assert world.runner.finish_all() == expected
    assert status_of(world.replies()[1]) == (1, "✅ CI test succeeded.")
    assert set(world.github.statuses(pull.sha).values()) == {"success"}
