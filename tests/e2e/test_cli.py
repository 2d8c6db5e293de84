"""The `dgl-bot` command."""

import json
import socket
import subprocess
import sys

import pytest

from dgl_bot.git import git
from tests.e2e import project
from tests.support.repository import Repository


@pytest.fixture
def dgl_bot(tmp_path):
    def run(*arguments, stdin="", cwd=tmp_path, succeeds=True):
        command = [sys.executable, "-m", "dgl_bot", *arguments]
        done = subprocess.run(command, cwd=cwd, input=stdin, capture_output=True, encoding="utf-8")
        assert (done.returncode == 0, "Traceback" in done.stderr) == (succeeds, False), done.stderr
        return done.stdout if succeeds else done.stderr

    return run


def test_parse(dgl_bot):
    comment = "\ufeff@dgl-bot run cpu kernel,api dmlc/master\r\n@dgl-bot\r\n@dgl-bot cancel x"
    assert json.loads(dgl_bot("parse", stdin=comment)) == [
        {"command": "run", "instance": "cpu", "tests": ["kernel", "api"], "branch": "dmlc/master"},
        {"command": "ci"},
        {"error": "`x` is not a build number. Usage: `@dgl-bot cancel [build]`"},
    ]
    assert dgl_bot("parse", stdin="thanks") == "[]\n"


def test_check_tells_the_two_files_apart(dgl_bot, tmp_path):
    assert "There is neither" in dgl_bot("check", succeeds=False)
    (tmp_path / ".dgl-bot.yml").write_text("stages: [{name: A, run: x}]")
    (tmp_path / "other.yml").write_text("instances: {big: {labels: gpu}}")
    assert dgl_bot("check") == ".dgl-bot.yml: a valid pipeline\n  stages: A\n"
    assert dgl_bot("check", "other.yml") == "other.yml: valid settings\n  instances: big\n"
    (tmp_path / "other.yml").write_text("name: a\ninstanes: {}")
    assert "other.yml:2: instanes: unknown key; did you mean `instances`?" in dgl_bot(
        "check", "other.yml", succeeds=False
    )
    assert "absent.yml: No such file" in dgl_bot("check", "absent.yml", succeeds=False)


def test_a_token_is_printed_alone_and_not_stored(dgl_bot, tmp_path):
    (token,) = dgl_bot("token", "create", "--role", "runner", "--labels", "CPU, gpu").splitlines()
    assert not any(token.encode() in path.read_bytes() for path in (tmp_path / "data").iterdir())
    assert "a label is" in dgl_bot("token", "create", "--role", "runner", "--labels", "a b", succeeds=False)
    assert "--role runner only" in dgl_bot("token", "create", "--role", "read", "--untrusted", succeeds=False)


def test_serve_says_what_stops_it(dgl_bot, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert "choose another --port" in dgl_bot(
            "serve", "--port", str(taken.getsockname()[1]), succeeds=False
        )
    (tmp_path / "data").mkdir()
    (tmp_path / "data/dgl-bot.db").write_text("not a database" * 100)
    assert "cannot open the database" in dgl_bot("serve", "--port", "0", succeeds=False)


def test_a_second_service_on_the_same_data_is_refused(dgl_bot, deployment):
    deployment.serve()
    assert "another dgl-bot is serving from" in dgl_bot("serve", "--port", "0", succeeds=False)


@pytest.fixture
def clone(tmp_path):
    Repository(tmp_path / "origin").commit("main", project.files(tmp_path))
    git(tmp_path, "clone", "--quiet", "origin", "clone")
    return tmp_path / "clone"


def test_compare_measures_uncommitted_changes_and_leaves_the_tree_alone(dgl_bot, clone):
    (clone / "widgets.py").write_text(project.widgets(steps=8000))
    (row,) = json.loads(dgl_bot("compare", "main", "--tests", "count", "--json", cwd=clone / "perf"))[
        "benchmarks"
    ]
    assert (row["name"], row["verdict"]) == ("kernel.test_speed.test_count", "slower")
    assert 1 < row["low"] <= row["ratio"] <= row["high"]
    assert git(clone, "status", "--porcelain", "--ignored") == " M widgets.py"


def test_compare_needs_no_pipeline_file_and_explains_mistakes(dgl_bot, clone, tmp_path):
    assert "did you mean `main`?" in dgl_bot("compare", "mian", cwd=clone, succeeds=False)
    assert "did you mean `kernel`?" in dgl_bot(
        "compare", "main", "--tests", "kernal", cwd=clone, succeeds=False
    )
    (clone / ".dgl-bot.yml").unlink()
    assert "`--kind` with `--path`" in dgl_bot("compare", "main", "--path", "perf", cwd=clone, succeeds=False)
    listed = dgl_bot("compare", "main", "--kind", "pytest-benchmark", "--path", "perf", "--list", cwd=clone)
    assert listed.split() == ["bench.test_speed.test_count", "bench.test_speed.test_greet"]
    as_command = ("--kind", "command", "--run", 'echo "size 2000000 bytes" > "$DGL_RESULTS_FILE"')
    assert "bench.size  2 MB  2 MB" in dgl_bot("compare", "main", *as_command, cwd=clone)
    assert "inside a git repository" in dgl_bot("compare", "main", succeeds=False)
