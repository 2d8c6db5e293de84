"""The log and the result arrive whole, whatever the network does."""

import random

import pytest

from tests.runners.fake_service import DROP, LOSE_ANSWER, refusal, until

NUMBERS = [str(number) for number in range(1, 1_000_001)]


def test_the_log_arrives_while_the_job_runs_and_rides_out_a_restart(served, tmp_path):
    attempt = served.stage(
        f"printf '1\\n2'; until test -e {tmp_path}/go; do sleep 0.05; done; echo",
        f"seq 3 {len(NUMBERS)}; touch {tmp_path}/done",
    )
    until(lambda: attempt.text.endswith("1\n2"))
    served.down = True
    (tmp_path / "go").touch()
    until((tmp_path / "done").exists)
    served.down = False
    assert attempt.wait().outcome == "succeeded"
    assert attempt.output == NUMBERS
    assert attempt.log_at_result == attempt.log


def test_no_gap_or_repeat_when_requests_and_answers_are_lost(served):
    for route in ("log", "artifacts", "result"):
        served.faults[route] = [DROP, LOSE_ANSWER, (502, b"Bad Gateway")]
    served.faults["log"] += [None, (404, b"no route"), LOSE_ANSWER, None, refusal(429, "Slow down.")]
    served.faults["result"].pop()
    attempt = served.stage(f"seq {len(NUMBERS)}", artifacts=["README"])
    assert attempt.wait().outcome == "succeeded"
    assert attempt.output == NUMBERS
    assert attempt.artifacts
    assert not any(served.faults.values())


def test_the_log_resumes_from_what_the_service_holds(served, tmp_path):
    attempt = served.stage(f"seq 1000; until test -e {tmp_path}/go; do sleep 0.05; done; seq 1001 2000")
    until(lambda: attempt.text.endswith("\n1000\n"))
    del attempt.log[500:]
    (tmp_path / "go").touch()
    attempt.wait()
    assert attempt.output == NUMBERS[:2000]


def test_any_bytes_pass_unchanged(served):
    script = "import random, sys; sys.stdout.buffer.write(random.Random(1).randbytes(5_000_000))"
    attempt = served.stage(script, shell="python")
    attempt.wait()
    assert attempt.log.endswith(random.Random(1).randbytes(5_000_000))


@pytest.mark.parametrize("status", [413, 422])
def test_a_refused_result_becomes_a_small_error(served, status):
    served.faults["result"] = [refusal(status, "Not this one.")]
    result = served.stage("true").wait()
    assert result.outcome == "error"
    assert result.message == "The job's outcome was `succeeded`, but its result was refused: Not this one."


def test_a_refused_log_is_no_pass(served):
    served.faults["log"] = [refusal(413, "The store is full.")]
    result = served.stage("sleep 600").wait()
    assert (result.outcome, result.message) == ("error", "The log could not be delivered: The store is full.")


def test_refused_artifacts_are_no_pass(served):
    served.faults["artifacts"] = [refusal(413, "Too large.")]
    result = served.stage("true", artifacts=["README"]).wait()
    assert (result.outcome, result.message) == ("failed", "The artifacts were not kept: Too large.")


@pytest.mark.parametrize("route", ["log", "result"])
def test_nothing_is_sent_after_a_410(served, route):
    served.faults[route] = [refusal(410, "Overrun.")]
    attempt = served.stage("true")
    assert served.stage("true").wait().outcome == "succeeded"
    assert attempt.result is None


def test_the_limit_of_the_log_fails_the_job(service, start_runner):
    start_runner(prelude="from dgl_runner import protocol; protocol.MAX_LOG_BYTES = 2**20")
    for attempt in (service.stage("yes"), service.stage("yes | head -c 1000000")):
        assert attempt.wait().outcome == "failed"
        assert attempt.text.endswith(
            "\n[dgl-runner] The log reached its limit of 1 MiB, so the job was stopped.\n"
        )
        assert len(attempt.log) <= 2**20
