"""The workflows that `init --actions` writes, run by `act` against the fake GitHub.

`act` reaches out by default, so the story runs in a network namespace that has only loopback.
"""

import json
import os
import shutil
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest

from dgl_bot.git import git
from dgl_bot.tools.init import workflows
from tests.support.github import TOKEN, GitHub
from tests.support.prerequisites import lacking
from tests.support.workflows import as_a_workflow, comments, pull_event, run_event, zipped

ROOT = Path(__file__).parents[2]
PROJECT = {
    "pyproject.toml": """
        [build-system]
        requires = ["hatchling"]
        build-backend = "hatchling.build"
        [project]
        name = "widgets"
        version = "1"
    """,
    "benchmarks/test_speed.py": """
        import widgets

        def test_count(benchmark):
            benchmark(widgets.count)

        def test_greet(benchmark):
            benchmark(widgets.greet)
    """,
}
# They do what the real ones do with the inputs that the workflow gives.
STAND_INS = {
    "checkout": """
        git init -q . && git remote add origin "$GITHUB_SERVER_URL/$GITHUB_REPOSITORY.git"
        git fetch -q --depth=1 "file://$HUB_FOLDER" "$TEST_MERGE" && git checkout -q "$TEST_MERGE"
    """,
    "upload-artifact": 'cp -r "${{ inputs.path }}" "$UPLOADS/${{ inputs.name }}"',
}


def code(steps):
    text = f"def count():\n    return sum(range({steps}))\n\n\ndef greet():\n    return sorted(range(9999))\n"
    return {"widgets/__init__.py": text}


@pytest.mark.thorough
def test_a_branch_a_second_push_a_label_and_a_fork(tmp_path):
    if not shutil.which("act") or subprocess.run(["unshare", "--net", "true"]).returncode:
        lacking("needs `act` on PATH, and the right to make a network namespace")
    for name in git(ROOT, "ls-files", "--cached", "--others", "--exclude-standard").split("\n"):
        (tmp_path / "action" / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(ROOT / name, tmp_path / "action" / name)
    wanted = [tmp_path / "action", "hatchling", "editables", "pytest-benchmark"]
    subprocess.run(
        [sys.executable, "-m", "pip", "download", "-q", "-d", tmp_path / "wheels", *wanted], check=True
    )
    inside = ["unshare", "--net", "sh", "-c", 'ip link set lo up && exec "$@"', "-"]
    subprocess.run([*inside, sys.executable, "-m", "tests.e2e.test_act", tmp_path], cwd=ROOT, check=True)


class Act:
    def __init__(self, folder, hub):
        self.folder, self.hub = folder, hub
        self.python = Path(sys.base_prefix, "bin/python3")
        self.options = ["--local-repository", f"{workflows.PLACEHOLDER}={folder / 'action'}"]
        for name, script in STAND_INS.items():
            steps = [{"shell": "bash", "run": script}]
            inputs = {
                key: {"description": key} for key in ("name", "path", "overwrite", "persist-credentials")
            }
            (folder / name).mkdir()
            described = {"name": name, "inputs": inputs, "runs": {"using": "composite", "steps": steps}}
            (folder / name / "action.yml").write_text(json.dumps(described))
            self.options += ["--local-repository", f"actions/{name}@v6={folder / name}"]

    def run(self, event_name, event, label=None, merge=""):
        """Gives what it has printed."""
        hub, work, uploads = self.hub, self.folder / "work", self.folder / "uploads"
        for each in (work, uploads):
            shutil.rmtree(each, ignore_errors=True)
            each.mkdir()
        for name, text in workflows.texts(workflows.PLACEHOLDER, label, False).items():
            (work / name).parent.mkdir(parents=True, exist_ok=True)
            (work / name).write_text(text)
        (work / "event.json").write_text(json.dumps(event))
        variables = {"GITHUB_SERVER_URL": hub.url, "GITHUB_API_URL": hub.url, "GITHUB_REPOSITORY": hub.name}
        variables |= {"HUB_FOLDER": hub.repository.path, "TEST_MERGE": merge, "UPLOADS": uploads}
        variables |= {"PIP_NO_INDEX": 1, "PIP_FIND_LINKS": self.folder / "wheels", "GITHUB_RUN_ID": 7}
        command = [shutil.which("act"), event_name, "-P", "ubuntu-latest=-self-hosted", "-e", "event.json"]
        command += ["--no-skip-checkout", "--action-offline-mode", "--no-cache-server", *self.options]
        command += ["--cache-server-addr", "127.0.0.1", "--artifact-server-addr", "127.0.0.1"]
        command += [
            "-s",
            f"GITHUB_TOKEN={TOKEN}",
            *(f"--env={name}={value}" for name, value in variables.items()),
        ]
        env = {
            "PATH": f"{self.python.parent}:{os.defpath}",
            "HOME": str(self.folder),
            "ACT_DISABLE_VERSION_CHECK": "1",
        }
        done = subprocess.run(
            command, cwd=work, env=env, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
        )
        print(done.stdout, flush=True)
        assert done.returncode == 0
        hub.artifacts = [
            (7, each.name, zipped({file.name: file.read_bytes() for file in each.iterdir()}))
            for each in uploads.iterdir()
        ]
        return done.stdout

    def packages(self):
        return subprocess.check_output([self.python, "-m", "pip", "freeze"])


def story(folder, hub):
    hub.repository.commit("main", PROJECT | code(20_000))
    act = Act(folder, hub)
    packages = act.packages()
    pull = hub.open_pull(code(60_000))
    printed = act.run("pull_request", pull_event(pull), merge=pull.test_merge())
    assert "::warning file=widgets/__init__.py,line=1,title=Slowdown in count::" in printed
    assert "Summary - Commit ID" in printed
    (comment,) = comments(pull)
    assert all(part in comment for part in ("found 1 slower", "test_count", "1 unreached"))
    assert [file.name for file in folder.glob("uploads/*/*.html")] == ["report.html"]

    pull.push({"README.md": "Text"} | code(20_000))
    act.run("pull_request", pull_event(pull, "synchronize"), merge=pull.test_merge())
    (comment,) = comments(pull)
    assert (pull.sha in comment, "Regression test succeeded" in comment) == (True, True)

    fork = hub.open_pull(code(60_000), author="outsider", fork=True)
    act.run("pull_request", pull_event(fork), "benchmark", fork.test_merge())
    assert hub.artifacts == []
    fork.labels = ("benchmark",)
    act.run("pull_request", pull_event(fork, "labeled"), "benchmark", fork.test_merge())
    assert (len(hub.artifacts), comments(fork)) == (1, [])
    act.run("workflow_run", run_event(fork))
    (comment,) = comments(fork)
    assert (fork.sha in comment, "found 1 slower" in comment) == (True, True)
    assert act.packages() == packages


if __name__ == "__main__":
    with closing(as_a_workflow(GitHub(Path(sys.argv[1])))) as github:
        story(Path(sys.argv[1]), github)
