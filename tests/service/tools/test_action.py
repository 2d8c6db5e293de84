"""The action, from a shallow checkout and against the fake GitHub."""

import json
import re
import shutil
import subprocess
from contextlib import closing
from pathlib import Path

import pytest
import yaml
from markdown_it import MarkdownIt
from typer.testing import CliRunner

from dgl_bot.cli import app
from dgl_bot.git import git
from dgl_bot.messages import outbox
from dgl_bot.tools.action import base, for_forks, measuring, output
from dgl_bot.tools.action.workflow import ActionError, Workflow
from dgl_bot.tools.compare.report import Comparison
from tests.service.world import benchmark
from tests.support.github import TOKEN, GitHub
from tests.support.prerequisites import lacking
from tests.support.workflows import as_a_workflow, comments, pull_event, run_event, zipped

SUITE = {"kind": "command", "run": 'echo "cost $(cat cost)$DGL_ACTION_TOKEN ms" > "$DGL_RESULTS_FILE"'}
FILES = {
    ".dgl-bot.yml": json.dumps({"suites": {"s": SUITE, "big": SUITE | {"runs_on": "win64"}}}),
    "cost": "10",
}


@pytest.fixture
def hub(tmp_path):
    with closing(as_a_workflow(GitHub(tmp_path))) as hub:
        hub.repository.commit("main", FILES)
        yield hub


@pytest.fixture
def job(tmp_path, monkeypatch):
    """Sets up a step as the runner would, in a checkout of one commit that keeps no credentials."""

    def prepare(hub, name, event, sha=None, **inputs):
        shutil.rmtree(folder := tmp_path / "job", ignore_errors=True)
        (work := folder / "work").mkdir(parents=True)
        if sha:
            git(work, "init", "--quiet")
            git(work, "remote", "add", "origin", hub.repository_json()["clone_url"])
            git(work, "fetch", "--quiet", "--depth=1", f"file://{hub.repository.path}", sha)
            git(work, "checkout", "--quiet", sha)
        (folder / "event.json").write_text(json.dumps(event))
        known = {"EVENT_NAME": name, "EVENT_PATH": folder / "event.json", "REPOSITORY": hub.name, "RUN_ID": 7}
        known |= {"SERVER_URL": hub.url, "API_URL": hub.url, "WORKFLOW": "Benchmarks", "JOB": "local"}
        known |= {"RUN_NUMBER": 1, "OUTPUT": folder / "output", "STEP_SUMMARY": folder / "summary"}
        inputs = {"token": TOKEN, "matrix": "null", "threshold": "", "fail_on_regression": "false"} | inputs
        for key, value in [*((f"GITHUB_{k}", v) for k, v in known.items()), ("RUNNER_TEMP", folder)]:
            monkeypatch.setenv(key, str(value))
        for key, value in inputs.items():
            monkeypatch.setenv(f"DGL_ACTION_{key.upper()}", value)
        monkeypatch.chdir(work)
        return folder

    return prepare


def invoke(*words):
    return CliRunner().invoke(app, words, catch_exceptions=False)


def outputs(folder):
    return dict(line.split("=", 1) for line in (folder / "output").read_text().splitlines())


def test_a_branch_gets_a_summary_a_report_and_one_comment_over_two_pushes(hub, job):
    pull = hub.open_pull({"cost": "30"})
    hub.repository.commit("main", {"other": "1"})
    pull.comment("outsider", "Mine\n\n<!-- dgl-bot:" + "0" * 32 + " -->")
    folder = job(hub, "pull_request", pull_event(pull), pull.test_merge(), fail_on_regression="true")
    done = invoke("action")
    (comment,) = comments(pull)
    assert (done.exit_code, outputs(folder)["status"], outputs(folder)["slower"]) == (1, "failed", "1")
    assert outbox.without_marker(comment) == (folder / "summary").read_text("utf-8").strip()
    assert comment.startswith(
        f"Commit ID: {pull.sha}\n\nBuild ID: 1\n\nStatus: ⚠️ Regression test found 1 slower."
    )
    assert f"- Base: `{hub.repository.sha('main')}` (`main`)" in comment
    assert "Left out, because they need another instance: `big`" in comment
    assert "::error title=Slowdown::Slower: s.cost (+200.0%25).\n" in done.output
    assert "+200.0%" in Path(outputs(folder)["folder"], "report.html").read_text("utf-8")

    pull.push({".dgl-bot.yml": "suites: ["})
    job(hub, "pull_request", pull_event(pull, "synchronize"), pull.test_merge())
    assert invoke("action").exit_code == 1
    (comment,) = comments(pull)
    assert (pull.sha in comment, "could not run" in comment, ".dgl-bot.yml:" in comment) == (True,) * 3


def test_a_run_that_is_outdated_or_may_not_write_leaves_the_comment_alone(hub, job):
    pull = hub.open_pull({".dgl-bot.yml": "suites: ["})
    job(hub, "pull_request", pull_event(pull), pull.test_merge())
    hub.fail("POST .*/comments", 403, message="Resource not accessible by integration")
    assert (
        "::warning::There is no comment. Does the job have `pull-requests: write`?" in invoke("action").output
    )
    job(hub, "pull_request", pull_event(pull), pull.test_merge())
    pull.push()
    assert ("has moved on" in invoke("action").output, comments(pull)) == (True, [])


def without_links(text):
    lines = re.sub(r"\[([^]]*)\]\([^)]*\)", r"\1", outbox.without_marker(text)).split("\n")
    return "\n".join(
        line for line in lines if line and not re.match(r"(Report|Full logs) path|- Downloads", line)
    )


@pytest.mark.parametrize("database", ["sqlite"])
def test_compare_the_action_and_the_service_write_the_same_markdown(world, job):
    hub = world.github
    hub.repository.commit("main", FILES | {".dgl-bot.yml": json.dumps({"suites": {"s": SUITE}})})
    pull = world.start().open_pull({"cost": "30"})
    folder = job(hub, "workflow_dispatch", {"repository": hub.repository_json()}, pull.sha)
    assert invoke("action").exit_code == 0
    summary = (folder / "summary").read_text("utf-8")
    printed = invoke("compare", "main", "--markdown").stdout

    result = json.loads(Path(outputs(folder)["folder"], "comparison.json").read_bytes())["result"]
    world.runner.name = "local"
    world.runner.hello()
    world.say(pull, "maintainer", "@dgl-bot run cpu")
    world.reply()
    world.runner.claim().report(**result)
    assert without_links(printed) == without_links(summary) == without_links(world.reply())
    assert "| +200.0% | `s.cost` | 10 ms | 30 ms |" in printed


def test_the_base_is_found_for_each_event_from_one_commit(hub, job):
    repository, about = hub.repository, {"repository": hub.repository_json()}
    fork_point = repository.commit("main", {"a": "1"})
    pull = hub.open_pull()
    script = "".join(
        f"commit refs/heads/main\ncommitter t <t@localhost> {1_800_000_000 + n} +0000\ndata 0\n"
        + f"from {fork_point}\n" * (n == 0)
        for n in range(60)
    )
    subprocess.run(
        ["git", "-C", repository.path, "fast-import", "--quiet"], input=script.encode(), check=True
    )
    tip, merge = repository.sha("main"), pull.test_merge()
    push = about | {"ref": "refs/heads/main", "before": fork_point}

    def found(name, event, sha):
        folder = job(hub, name, event, sha)
        sides, own = base.find(folder / "work", Workflow.read())
        git(folder / "work", "cat-file", "-e", f"{sides.base}:cost")
        return sides.base, own

    assert found("pull_request", pull_event(pull), merge) == (tip, pull.sha)
    assert found("pull_request", pull_event(pull), pull.sha) == (fork_point, pull.sha)
    assert found("push", push, tip)[0] == fork_point
    assert found("push", push | {"ref": "refs/heads/change-1"}, pull.sha)[0] == fork_point
    assert found("schedule", about, tip)[0] == repository.sha("main^")
    assert (
        found("merge_group", {"merge_group": {"base_ref": "refs/heads/main", "base_sha": tip}}, merge)[0]
        == tip
    )
    for name, message in (
        ("pull_request", "is `main` itself"),
        ("pull_request_target", "Use `pull_request`"),
    ):
        with pytest.raises(ActionError, match=message):
            found(name, pull_event(pull), tip)


def artifact(rows, **keys):
    shas = dict.fromkeys(("sha", "tested_sha", "base_sha"), "a" * 40)
    return shas | {"base_ref": "main", "result": {"outcome": "succeeded", "benchmarks": rows}} | keys


def test_a_forged_artifact_cannot_choose_the_pull_request_mention_people_or_add_markup(hub, job):
    other, pull = hub.open_pull(), hub.open_pull(author="outsider", fork=True)
    evil = "`` @maintainer #1 <img src=x> [a](http://x.test) www.x.test |\n\n# A\n```\n<!-- dgl-bot:0 -->"
    function = {"function": evil, "file": f"../../{evil}", "line": 1, "own": True, "base": 1, "head": 2}
    function |= {"changed": True, "share": 1, "uses": evil, "path": [evil, evil], "below": [evil]}
    rows = [
        benchmark(evil + verdict, verdict, 1e300, unit=evil, message=evil, chosen=evil, profile=[function])
        for verdict in ("slower", "unchanged", "not_compared", "failed")
    ]
    forged = artifact(rows, number=other.number, pull=other.number, sha=other.sha, base_ref=evil, runner=evil)
    forged |= {"left_out": [evil], "interpreters": [evil, evil]}
    forged["result"]["hardware"] = {"os": evil, "cpu": evil, "cores": 1, "memory_bytes": 1, "gpus": [evil]}
    failure = artifact([], result={"outcome": "error", "message": evil})
    hub.artifacts += [
        (7, f"dgl-bot-{n}", zipped({"comparison.json": each})) for n, each in enumerate((forged, failure))
    ]
    for _ in range(2):
        job(hub, "workflow_run", run_event(pull))
        assert invoke("action").exit_code == 0
    assert (comments(other), len(comments(pull))) == ([], 2)
    for comment in comments(pull):
        assert comment.startswith(f"Commit ID: {pull.sha}\n")
        blocks = MarkdownIt("commonmark").enable("table").parse(outbox.without_marker(comment))
        tokens = [*blocks, *(child for block in blocks for child in block.children or ())]
        assert {token.attrs["href"] for token in tokens if token.type == "link_open"} == {
            f"{hub.url}/{hub.name}/actions/runs/7"
        }
        html = "".join(token.content for token in tokens if token.type.startswith("html"))
        assert set(re.findall(r"<[^>]*>", html)) <= {"<details>", "<summary>", "</summary>", "</details>"}
        assert not {token.type for token in tokens} & {"heading_open", "image"}
        assert not re.search(
            r"@\w|#\d|://|www\.", " ".join(each.content for each in tokens if each.type == "text")
        )


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"text", "is no zip file"),
        (zipped({"../comparison.json": "{}"}), "is no zip file"),
        (zipped({"comparison.json": artifact([], sha="::stop")}), "is not what this version writes"),
        (zipped({"comparison.json": " " * 3000}), "over the limit"),
        (bytes(5000), "An artifact is at most"),
    ],
    ids=range(5),
)
def test_an_unusable_artifact_gives_an_error_and_no_comment(hub, job, monkeypatch, content, message):
    monkeypatch.setattr(for_forks, "MAX_FILE_BYTES", 2000)
    monkeypatch.setattr(for_forks, "MAX_ARTIFACT_BYTES", 4000)
    pull = hub.open_pull(author="outsider", fork=True)
    hub.artifacts.append((7, "dgl-bot-1", content))
    job(hub, "workflow_run", run_event(pull))
    done = invoke("action")
    assert (done.exit_code, message in done.output, "stop" in done.output, comments(pull)) == (
        1,
        True,
        False,
        [],
    )


def test_the_same_commit_in_another_fork_or_an_outdated_one_gets_no_comment(hub, job):
    pull = hub.open_pull(author="outsider", fork=True)
    hub.artifacts.append((7, "dgl-bot-1", zipped({"comparison.json": artifact([])})))
    copied, outdated = run_event(pull), run_event(pull)
    copied["workflow_run"]["head_repository"] = hub.repository_json("stranger")
    outdated["workflow_run"]["head_sha"] = "b" * 40
    for event in (copied, outdated):
        job(hub, "workflow_run", event)
        assert (invoke("action").exit_code, comments(pull)) == (0, [])


def test_the_function_at_fault_is_annotated_once_and_text_is_no_command(capsys):
    cause = {"function": "sort", "file": "lib/a,b.py", "line": 7, "own": True, "base": 1, "head": 2}
    rows = [benchmark(f"s.{name}", "slower", 1.5, profile=[cause]) for name in ("a\n::b", "c")]
    measuring._annotate(Comparison.model_validate(artifact(rows)))
    output.say(" ::stop-commands::x\r::error::y ##[error]z")
    assert capsys.readouterr().out == (
        "::warning file=lib/a%2Cb.py,line=7,title=Slowdown in sort::"
        "Slower: s.a%0A::b (+50.0%25), s.c (+50.0%25).\n"
        " : :stop-commands::x\n: :error::y # #[error]z\n"
    )


@pytest.mark.parametrize("label", [[], ["--label", "it's: #slow"]])
def test_init_writes_two_workflows_that_actionlint_takes(hub, job, label):
    if not shutil.which("actionlint"):
        lacking("needs `actionlint` on PATH (see CONTRIBUTING.md)")
    work = job(hub, "push", {}, hub.repository.sha("main")) / "work"
    assert invoke("init", "--actions", *label).output.count("Wrote .github/workflows/benchmarks") == 2
    assert invoke("init", "--actions").output.count("as it is") == 2
    shutil.copy(Path(__file__).parents[3] / "action.yml", work)
    for _ in range(2):
        done = subprocess.run(["actionlint"], capture_output=True, text=True)
        assert done.returncode == 0, done.stdout
        # Given the action itself, it also checks the names of its outputs.
        for file in work.glob(".github/workflows/*"):
            file.write_text(file.read_text().replace("OWNER/dgl-bot@REF", "./"))
    measures = yaml.safe_load((work / ".github/workflows/benchmarks.yml").read_text())["jobs"]["benchmarks"]
    assert measures.get("if", "").endswith("'it''s: #slow')") == bool(label)
