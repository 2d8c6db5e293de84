"""However a job ends, no process of it is left."""

import signal

import psutil
import pytest

from tests.runners.fake_service import until
from tests.runners.rig import Sleepers, is_alive

# Each prints its id and holds the log's pipe: a child, an orphan in a session of its own with an empty
# environment, and a stopped process.
FAMILY = """
sleep 600 & echo $!
(setsid env -i sh -c 'sleep 600 & echo $!')
sleep 600 & kill -STOP $!; echo $!
"""
STUBBORN = """(setsid sh -c 'trap "" TERM; sleep 600 & echo $!')"""


def family(attempt, size=3):
    until(lambda: len(attempt.output) >= size and attempt.text.endswith("\n"))
    return [int(line) for line in attempt.output[:size]]


def test_the_normal_end(served):
    attempt = served.stage(FAMILY)
    assert attempt.wait().outcome == "succeeded"
    assert not any(map(is_alive, family(attempt)))


def test_cancelling_kills_even_those_that_ignore_the_polite_signal(served, tmp_path):
    polite = f"trap 'touch {tmp_path}/warned; exit 0' TERM; echo $$; sleep 600 & wait"
    attempt = served.stage(FAMILY, STUBBORN, polite, f"touch {tmp_path}/went-on")
    pids = family(attempt, 5)
    assert all(map(is_alive, pids))
    attempt.over.set()
    assert served.stage("true").wait().outcome == "succeeded"
    assert not any(map(is_alive, pids))
    assert [path.name for path in tmp_path.iterdir()] == ["warned"]
    assert attempt.result is None


def test_a_timeout_is_no_pass_and_keeps_the_results_so_far(served):
    report = """echo '<testsuite><testcase name="a"/></testsuite>' > unit.xml"""
    wait = "trap 'echo last words; exit 0' TERM; sleep 600 & wait"
    attempt = served.stage("true", setup=[report, FAMILY, wait], junit=["unit.xml"], timeout=3)
    assert attempt.wait().outcome == "timeout"
    assert attempt.result.message == f'The job timed out after 3s. "{wait}" was running.'
    assert (len(attempt.result.tests), attempt.output[-1]) == (1, "last words")
    assert not any(map(is_alive, family(attempt)))


def test_the_timeout_covers_the_checkout(served):
    attempt = served.stage("echo ran", timeout=0.001)
    assert (attempt.wait().outcome, attempt.output) == ("timeout", [])


def test_a_job_outlasts_an_outage_longer_than_its_lease(served, tmp_path):
    script = f"until test -e {tmp_path}/go; do sleep 0.05; done; sleep 2; touch {tmp_path}/done"
    attempt = served.stage(script, lease=1)
    until(lambda: "$ until" in attempt.text)
    served.down = True
    (tmp_path / "go").touch()
    until((tmp_path / "done").exists)
    served.down = False
    assert attempt.wait().outcome == "succeeded"


def test_a_job_with_secrets_stops_when_its_lease_lapses(served):
    attempt = served.stage(FAMILY, "sleep 600", lease=2, secrets={"TOKEN": "made-up"})
    pids = family(attempt)
    served.down = True
    until(lambda: not any(map(is_alive, pids)))
    served.down = False
    assert attempt.wait().outcome == "abandoned"
    assert attempt.result.message == "The runner could not reach the service for 2s."


def test_heartbeats_keep_a_job_alive_past_its_lease(served, tmp_path):
    attempt = served.stage(f"until test -e {tmp_path}/go; do sleep 0.05; done", lease=1.5)
    until(lambda: attempt.heartbeats > 6)
    (tmp_path / "go").touch()
    assert attempt.wait().outcome == "succeeded"


def test_a_job_that_kills_its_supervisor_is_no_pass(served):
    attempt = served.stage(FAMILY, "kill -9 $PPID")
    assert attempt.wait().outcome == "error"
    assert "supervises the job was killed" in attempt.result.message
    assert not any(map(is_alive, family(attempt)))


def test_jobs_leave_no_children_or_descriptors_in_the_runner(served):
    runner = psutil.Process(served.runner.process.pid)
    for _ in range(3):
        served.stage("true").wait()
    until(lambda: not runner.children() and runner.num_fds() <= 5)
    assert runner.is_running()


def test_the_runners_own_death(service, start_runner):
    attempt = service.stage(FAMILY, "sleep 600")
    runner = start_runner()
    pids = family(attempt)
    runner.kill()
    until(lambda: not any(map(is_alive, pids)))
    (leftover,) = runner.work_dir.glob("dgl-job-*")
    (runner.work_dir / "notes.txt").touch()
    start_runner()
    until(lambda: len(service.hellos) == 2)
    assert service.hellos[0].name == service.hellos[1].name
    assert not leftover.exists()
    assert (runner.work_dir / "notes.txt").exists()


def test_what_outlives_both_the_runner_and_the_supervisor_ends_at_the_next_start(
    service, start_runner, tmp_path
):
    sleepers, bystanders = Sleepers(), Sleepers()
    service.stage(sleepers.script, "sleep 600")
    runner = start_runner()
    sleepers.wait_for()
    (keeper,) = psutil.Process(runner.process.pid).children()
    runner.process.send_signal(signal.SIGSTOP)
    keeper.kill()
    runner.kill()
    service.stage(bystanders.script, "sleep 600")
    start_runner(work_dir=tmp_path / "neighbour")
    bystanders.wait_for()
    assert len(sleepers.alive()) == 2
    start_runner()
    until(lambda: len(service.hellos) == 3)
    assert (len(sleepers.alive()), len(bystanders.alive())) == (0, 2)


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_an_idle_runner_stops_at_once(service, start_runner, number):
    runner = start_runner()
    until(lambda: "claim" in service.requests)
    runner.process.send_signal(number)
    assert runner.process.wait(timeout=10) == 0


def test_sigterm_lets_the_job_finish(service, start_runner, tmp_path):
    attempt = service.stage(f"echo waiting; until test -e {tmp_path}/go; do sleep 0.05; done")
    unwanted = service.stage("true")
    runner = start_runner()
    until(lambda: attempt.output)
    runner.process.terminate()
    until(lambda: service.statuses == ["It is finishing its jobs, and will then stop."])
    (tmp_path / "go").touch()
    assert runner.wait() == 0
    assert (attempt.result.outcome, unwanted.claim_id) == ("succeeded", None)


@pytest.mark.parametrize("drain_first", [False, True])
def test_sigint_or_a_second_signal_abandons_the_job(service, start_runner, drain_first):
    attempt = service.stage(FAMILY, "sleep 600")
    runner = start_runner()
    pids = family(attempt)
    if drain_first:
        runner.process.terminate()
        until(lambda: "A second signal abandons" in runner.said)
    runner.process.send_signal(signal.SIGTERM if drain_first else signal.SIGINT)
    assert runner.wait() == 0
    assert attempt.result.outcome == "abandoned"
    assert not any(map(is_alive, pids))
    assert not list(runner.work_dir.glob("dgl-job-*"))


def test_an_interrupted_runner_does_not_wait_for_ever_for_the_service(service, start_runner):
    attempt = service.stage(FAMILY, "sleep 600")
    runner = start_runner(prelude="from dgl_runner.agent import loop; loop._FAREWELL = 0.3")
    pids = family(attempt)
    service.down = True
    runner.process.send_signal(signal.SIGINT)
    assert runner.wait() == 0
    assert "Stopping before the service has heard" in runner.said
    until(lambda: not any(map(is_alive, pids)))
