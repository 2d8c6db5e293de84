import os
import subprocess
import sys

import pytest

from dgl_runner.cli.token import TokenError, take_token
from tests.runners.fake_service import DROP, LOSE_ANSWER, TOKEN, refusal, until


def test_it_waits_for_its_token_file_and_then_for_the_service(silent_service, start_runner, tmp_path):
    options = ["--once", "--token-file", tmp_path / "token", "--labels", "CPU, big,", "--name", "lab 1"]
    runner = start_runner(*options, token=None, url=silent_service.url + "/")
    until(lambda: "Waiting for a token" in runner.said)
    (tmp_path / "token").write_text(TOKEN)
    until(lambda: "Trying again" in runner.said)
    first, second = silent_service.stage("true"), silent_service.stage("true")
    silent_service.listen()
    assert runner.wait() == 0
    assert (first.result.outcome, second.claim_id) == ("succeeded", None)
    assert [(hello.name, hello.labels) for hello in silent_service.hellos] == [("lab 1", ["cpu", "big"])]


def test_a_forgotten_runner_says_hello_again_and_a_lost_claim_is_repeated(service, start_runner):
    service.faults["claim"] = [refusal(404, "Who?"), DROP, LOSE_ANSWER]
    attempt = service.stage("true")
    assert start_runner("--once").wait() == 0
    assert (len(service.hellos), attempt.result.outcome) == (2, "succeeded")


@pytest.mark.parametrize(
    ("route", "answer", "words"),
    [
        ("hello", refusal(401, "This token was revoked."), "This token was revoked."),
        ("hello", refusal(409, "Upgrade the runner."), "Upgrade the runner."),
        ("claim", refusal(403, "Not for this label."), "Not for this label."),
        ("hello", (200, b"<html>Welcome</html>"), "Check --url"),
    ],
)
def test_a_refusal_ends_the_runner(service, start_runner, route, answer, words):
    service.faults[route] = [answer]
    runner = start_runner()
    assert runner.wait() == 1
    assert words in runner.said


def test_the_idle_timeout_holds_while_the_service_is_away(silent_service, start_runner):
    runner = start_runner("--idle-timeout", "0.3")
    assert runner.wait() == 1
    assert "No job came within the --idle-timeout of 0.3 s." in runner.said


def test_doctor_names_what_is_missing_and_what_follows(tmp_path):
    command = [sys.executable, "-m", "dgl_runner", "doctor", "--min-free", "900TB"]
    variables = {"PATH": str(tmp_path), "PYTHONPATH": os.environ.get("PYTHONPATH", "")}
    said = subprocess.check_output(command, env=variables, text=True)
    assert "Git      none. The source comes as an archive" in said
    assert "GPUs     none. There is no `nvidia-smi` on PATH." in said
    assert "Sandbox  none. bubblewrap is not installed" in said
    assert "which includes reading its token" in said
    assert "Network  Without a sandbox, any job that has no `image` reaches all" in said
    assert "Docker   none. There is no `docker` on PATH." in said
    assert "It would take no jobs." in said


def test_one_runner_per_work_folder(service, start_runner, tmp_path):
    start_runner()
    until(lambda: service.hellos)
    twin, neighbour = start_runner(), start_runner(work_dir=tmp_path / "other")
    assert twin.wait() == 1
    assert "Another runner is using" in twin.said
    until(lambda: "Connected" in neighbour.said)
    assert len({hello.name for hello in service.hellos}) == 2


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (["--url", "ci.example.org"], "It must look like"),
        (["--labels", "a b"], "'a b' is not a label"),
        (["--pass-env", "DGL_RUNNER_TOKEN"], "never gets the runner's token"),
        (["--labels", "cpu,gpu"], "The label gpu needs a GPU."),
        (["--labels", "win64"], "The label win64 needs Windows."),
        (["--network", "none"], "--network cannot be enforced."),
        (["--network", "public"], "--network cannot be enforced."),
        (["--mount", "/usr:wr"], "is not a folder or file below the root, followed at most by :ro"),
        (["--mount", "/usr:ro:RW"], "has both :ro and :rw"),
        (["--mount", "/usr:unsearched"], "has :unsearched without :public"),
        (["--min-free", "lots"], "expected a size"),
        (["--python", "/no/python"], "/no/python does not exist"),
    ],
)
def test_bad_options_are_named(service, start_runner, options, words):
    runner = start_runner(*options, variables={"CUDA_VISIBLE_DEVICES": ""})
    assert runner.wait() != 0
    assert words in runner.said
    assert service.requests == []


@pytest.mark.parametrize("content", [b"abc", b"\xef\xbb\xbfabc\r\n", b"\r\n\n abc \n\n"])
def test_token_files_as_people_save_them(tmp_path, content):
    (tmp_path / "token").write_bytes(content)
    assert take_token(tmp_path / "token") == "abc"


@pytest.mark.parametrize(
    ("content", "words"), [("a\nb", "one token"), ("é", "one token"), ("a" * 5000, "limit")]
)
def test_bad_token_files(tmp_path, content, words):
    (tmp_path / "token").write_text(content, encoding="utf-8")
    with pytest.raises(TokenError, match=words):
        take_token(tmp_path / "token")


def test_a_token_file_that_is_not_utf8_says_how_to_save_it(tmp_path):
    (tmp_path / "token").write_text("abc", encoding="utf-16")
    with pytest.raises(TokenError, match="other than text; save it as UTF-8"):
        take_token(tmp_path / "token")


def test_no_token(monkeypatch):
    monkeypatch.delenv("DGL_RUNNER_TOKEN", raising=False)
    with pytest.raises(TokenError, match="No token"):
        take_token(None)


def test_the_runner_imports_nothing_heavy():
    script = "import sys, dgl_runner.cli; print(*sys.modules)"
    modules = set(subprocess.check_output([sys.executable, "-c", script], text=True).split())
    assert "dgl_runner.jobs.comparison" in modules
    assert not modules & {"numpy", "scipy", "torch", "dgl_bot"}
