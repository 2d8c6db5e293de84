import json
import sys

import pytest

PASSING = '<testsuite><testcase classname="c" name="good"/></testsuite>'
FAILING = '<testsuite><testcase classname="c" name="bad"><failure message="no"/></testcase></testsuite>'


def test_commands_run_in_order_and_are_echoed(served):
    attempt = served.stage("printf unfinished", "echo two\necho three >&2", setup=["cat README"])
    assert attempt.wait().outcome == "succeeded"
    assert attempt.log_at_result.decode().splitlines() == [
        f"[dgl-runner] Checking out lab/tool at {served.repository.head}",
        "$ cat README",
        "first",
        "$ printf unfinished",
        "unfinished",
        "$ echo two",
        "$ echo three >&2",
        "two",
        "three",
    ]


@pytest.mark.parametrize(
    ("command", "shell", "outcome", "message"),
    [
        ("exit 3", None, "failed", '"exit 3" exited with 3'),
        ("false\necho unreachable", None, "failed", '"false …" exited with 1'),
        ("kill -9 $$", None, "failed", '"kill -9 $$" was killed by SIGKILL'),
        ("false | cat", "bash -eo pipefail", "failed", '"false | cat" exited with 1'),
        ("raise SystemExit(4)", "python", "failed", '"raise SystemExit(4)" exited with 4'),
        ("true", "no-such-shell", "error", "No such file or directory: 'no-such-shell'"),
        ("true", "bash '", "error", "cannot be read: No closing quotation."),
    ],
)
def test_a_failure_stops_the_stage(served, command, shell, outcome, message):
    attempt = served.stage(command, "echo unreachable", shell=shell)
    assert attempt.wait().outcome == outcome
    assert attempt.result.message.endswith(message)
    assert attempt.output == []
    assert attempt.text.endswith(f"[dgl-runner] {attempt.result.message}\n")


def test_a_job_sees_a_clean_environment(served):
    script = "import json, os, sys; print(json.dumps([dict(os.environ), os.getcwd(), sys.prefix, input_]))"
    attempt = served.stage(
        f"import sys; input_ = sys.stdin.read()\n{script}",
        shell="python",
        variables={"CI": "true", "LITERAL": "${HOME}"},
        env=[("SOURCE", "${WORKSPACE}/src@${GIT_COMMIT}${PRIVATE}")],
    )
    assert attempt.wait().outcome == "succeeded"
    variables, cwd, prefix, stdin = json.loads(attempt.output[0])
    assert variables["SOURCE"] == f"{cwd}/src@{served.repository.head}"
    assert (variables["CI"], variables["LITERAL"], variables["PASSED"]) == ("true", "${HOME}", "yes")
    assert variables["PYTHONUNBUFFERED"] == "1"
    assert "PRIVATE" not in variables
    assert "-token-" not in json.dumps(variables)
    assert (prefix, stdin) == (sys.prefix, "")


@pytest.mark.slow
def test_a_venv_is_the_jobs_own(served):
    attempt = served.stage('python -c "import sys; print(sys.prefix)"', "command -v pip", venv=True)
    assert attempt.wait().outcome == "succeeded"
    prefix, pip = attempt.output
    assert prefix.startswith(str(served.runner.work_dir))
    assert pip == f"{prefix}/bin/pip"


def test_a_server_started_in_setup_serves_the_later_commands(served):
    attempt = served.stage("kill -0 $(cat pid)", setup=["sleep 600 & echo $! > pid"])
    assert attempt.wait().outcome == "succeeded"


@pytest.mark.parametrize(
    ("command", "outcome", "message", "tests"),
    [
        (f"echo '{PASSING}' > unit.xml", "succeeded", "", ["passed"]),
        (f"echo '{FAILING}' > unit.xml", "failed", "1 of 1 tests failed.", ["failed"]),
        (f"echo '{FAILING}' > unit.xml; exit 2", "failed", "exited with 2", ["failed"]),
        ("true", "failed", 'no file matches "unit.xml".', []),
        ("exit 2", "failed", "exited with 2", []),
        ("echo '<testsuite>' > unit.xml", "failed", '"unit.xml" cannot be read', []),
        ("ln -s ../log unit.xml", "failed", "leads out of the workspace", []),
    ],
)
def test_junit_has_a_say_in_the_outcome(served, command, outcome, message, tests):
    result = served.stage(command, junit=["unit.xml"]).wait()
    assert (result.outcome, [case.outcome for case in result.tests]) == (outcome, tests)
    assert message in result.message


def received(*attempts, in_a_row=True):
    ids = [each.assignment.attempt_id for each in attempts]
    return [{"id": own, "stage": f"S{at}", "after": ids[:at] * in_a_row} for at, own in enumerate(ids)]


def test_a_later_stage_receives_artifacts_even_of_a_failed_one(served):
    first = served.stage(
        "mkdir out; echo 'echo built' > out/tool; chmod +x out/tool; exit 1", artifacts=["out"]
    )
    second = served.stage("echo changed > README", artifacts=["README", "*.core"])
    third = served.stage("out/tool; cat README", receives=received(first, second))
    assert [attempt.wait().outcome for attempt in (first, second, third)] == [
        "failed",
        "succeeded",
        "succeeded",
    ]
    assert '[dgl-runner] The artifact pattern "*.core" matches nothing.' in second.text
    assert third.output == ["built", "changed"]


def test_an_artifact_outside_the_workspace_fails_the_stage(served):
    attempt = served.stage("true", artifacts=["../log"])
    assert attempt.wait().outcome == "failed"
    assert '"../log" must be relative to the workspace' in attempt.result.message
    assert attempt.artifacts is None


def test_a_lost_artifact_is_not_the_codes_fault(served):
    result = served.stage("true", receives=[{"id": 999}]).wait()
    assert result.outcome == "error"
    assert result.message.endswith("There is no such artifact.")
