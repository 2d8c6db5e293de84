"""`matrix`, `when`, `label`, `always`, `allow_failure`, `gpus` and a version of Python."""

from dgl_bot.commands.model import Ci
from dgl_bot.handlers import requests, start_build
from dgl_runner import protocol
from tests.service.world import HARDWARE, REPO, status_of

LABELLED = """
env: {A: b}
stages:
  - {name: Unit, run: x}
  - {name: Slow, run: x, label: Slow tests}
  - {name: Nightly, run: x, when: schedule}
"""


def test_a_matrix_runs_each_cell_and_is_reported_together(world):
    pull = world.start("""
    stages:
      - {name: Unit, run: x, matrix: {torch: [old, new, "$(x) ${HOME}"]}, artifacts: out}
      - {name: Report, run: x, needs: Unit, always: true}
      - {name: Deploy, run: x, needs: Unit}
    """).open_pull()
    cells = [world.runner.claim() for _ in range(3)]
    assert [cell.work.env for cell in cells] == [
        [("MATRIX_TORCH", value)] for value in ("old", "new", "${$}(x) ${$}{HOME}")
    ]
    assert len({cell.assignment.cache.key for cell in cells}) == 3
    for cell in cells:
        assert world.runner.claim() is None
        cell.call("PUT", "artifacts", content=b"own").raise_for_status()
        cell.report("failed" if cell.stage == "Unit (new)" else "succeeded")
    report = world.runner.claim()
    assert [each.stage for each in report.work.receives] == [cell.stage for cell in cells]
    report.report()
    comment = world.reply()
    assert status_of(comment) == (1, "❌ CI test failed in Stage [Unit (new)].")
    assert [line.split(" | ")[:2] for line in comment.splitlines() if line.startswith("| ")][2:] == [
        ["| Unit", "❌ 1 failed, 2 succeeded"],
        ["| ↳ Unit (new)", "❌ failed"],
        ["| Report", "✅ succeeded"],
        ["| Deploy", "⏭️ skipped"],
    ]
    assert world.github.statuses(pull.sha)["dgl-bot/ci/Unit (old)"] == "success"


def test_always_outlasts_fail_fast_and_not_a_cancellation(world):
    pull = world.start("""
    fail_fast: true
    stages: [{name: A, run: x}, {name: B, run: x}, {name: Report, run: x, needs: [A, B], always: true}]
    """).open_pull()
    assert world.runner.finish_all(failing=["A"]) == ["A", "Report"]
    assert world.results() == [(1, "❌ CI test failed in Stage [A].")]
    pull.push()
    world.runner.claim()
    world.say(pull, "maintainer", "@dgl-bot cancel")
    assert (world.runner.claim(), world.stages(pull)["Report"]) == (None, "cancelled")
    world.replies()


def test_an_allowed_failure_is_shown_and_fails_nothing(world):
    pull = world.start("""
    fail_fast: true
    stages: [{name: Next, run: x, allow_failure: true}, {name: After, run: x, needs: Next}]
    """).open_pull()
    assert world.runner.finish_all(failing=["Next"]) == ["Next", "After"]
    comment = world.reply()
    assert (status_of(comment), "❌ failed, which is allowed" in comment) == (
        (1, "✅ CI test succeeded."),
        True,
    )
    assert set(world.github.statuses(pull.sha).values()) == {"success"}


def test_a_stage_is_skipped_with_all_that_it_takes_artifacts_from(world):
    pull = world.start("""
    stages:
      - {name: CUDA wheel, run: x, runs_on: gpu, optional: true, artifacts: dist}
      - {name: Inspect, run: x, needs: CUDA wheel}
      - {name: Wheel, run: x, artifacts: dist}
      - {name: Collect, run: x, needs: [CUDA wheel, Wheel]}
    """).open_pull()
    assert world.runner.finish_all() == ["Wheel", "Collect"]
    assert "It takes artifacts only from what was skipped: `CUDA wheel`." in world.reply()
    assert set(world.github.statuses(pull.sha).values()) == {"success"}


def test_a_label_starts_its_stages_once_and_the_others_are_reused(world):
    pull = world.start(LABELLED).open_pull()
    assert world.runner.finish_all() == ["Unit"]
    assert "The pull request lacks the label `slow tests`." in world.reply()
    assert "dgl-bot/ci/Nightly" not in world.github.statuses(pull.sha)
    pull.update("labeled", labels=("other",))
    assert world.runner.finish_all() == []
    pull.update("labeled", labels=("other", "Slow Tests"))
    pull.emit("labeled")
    assert world.runner.finish_all(failing=["Slow"]) == ["Slow"]
    world.restart()
    world.poll()
    world.runner.finish_all()
    assert world.results() == [(2, "❌ CI test failed in Stage [Slow].")]
    assert world.builds(pull)[-1]["stages"][0]["reused_build_id"] == 1
    pull.push()
    assert world.runner.finish_all() == ["Unit", "Slow"]
    world.replies()


def test_a_label_approves_no_outsiders_commit(world):
    pull = world.start(LABELLED).github.open_pull(author="outsider", fork=True)
    sandboxed = world.add_runner(untrusted=True)
    world.wait(60)
    world.say(pull, "maintainer", f"@dgl-bot ci {pull.sha}")
    assert sandboxed.finish_all() == ["Unit"]
    pull.push()
    pull.update("labeled", labels=("slow tests",))
    assert (sandboxed.finish_all(), len(world.builds(pull))) == ([], 1)
    world.replies()


def test_a_stage_waits_for_a_runner_with_its_python_and_its_gpus(world):
    world.start("stages: [{name: Old, run: x, venv: '3.9'}, {name: Pair, run: x, gpus: 2}]")

    def runner(label, gpus, version):
        made = world.add_runner(labels=[label])
        made.hello(hardware=HARDWARE | {"gpus": ["A GPU"] * gpus}, capabilities=[protocol.PYTHON + version])
        return made

    one = runner("gpu", 1, "3.9")
    world.github.open_pull()
    waiting = world.replies()[-1]
    assert "`Old` needs a runner with `cpu` and Python 3.9" in waiting
    assert "`Pair` needs a runner with `gpu` and 2 GPUs" in waiting
    others = (world.runner, one, runner("cpu", 0, "3.12"), runner("cpu", 0, "3.9"), runner("gpu", 2, "3.12"))
    assert [each.finish_all() for each in others] == [[], [], [], ["Old"], ["Pair"]]
    assert world.results() == [(1, "✅ CI test succeeded.")]


def test_a_stage_is_not_reused_if_it_passed_without_artifacts_that_are_made_now(world):
    pull = world.start("""
    stages:
      - {name: Wheel, run: x, artifacts: dist}
      - {name: CUDA, run: x, artifacts: cuda, label: cuda, optional: true}
      - {name: Test, run: x, needs: [Wheel, CUDA]}
    """).built_pull()
    pull.update("labeled", labels=("cuda",))
    assert world.runner.finish_all() == ["CUDA", "Test"]
    world.replies()


def test_a_request_that_was_planned_before_a_label_does_not_replace_its_build(world, monkeypatch):
    pull = world.start(LABELLED).built_pull()
    plan = start_build.plan

    def label_meanwhile(*arguments):
        planned = plan(*arguments)
        pull.update("labeled", labels=("slow tests",))
        world.settle()
        return planned

    monkeypatch.setattr(start_build, "plan", label_meanwhile)
    assert requests.on_pull(world.bot, REPO, 1, "ops", Ci(), pull.sha) == 2
    assert world.runner.finish_all() == ["Slow"]
    world.replies()
