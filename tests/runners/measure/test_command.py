"""`python -m dgl_runner.measure`, and that no process outlives it."""

import signal
import subprocess
import sys

import psutil
import pytest

from dgl_runner.protocol import Result
from tests.runners.measure.project import PLAIN, alive, verdicts, wait_until


def command(project, **settings):
    (project.folder / "plan.json").write_text(project.plan(**settings).model_dump_json())
    files = [str(project.folder / name) for name in ("plan.json", "result.json")]
    return [sys.executable, "-m", "dgl_runner.measure", *files]


def test_it_prints_progress_and_writes_a_result(project):
    project.write("perf/test_a.py", PLAIN, "head")
    argv = command(project, setup=['test "$DGL_SIDE" = head'])
    done = subprocess.run(argv, capture_output=True, text=True, check=True)
    assert done.stdout.splitlines()[-1].endswith(": 1 new.")
    result = Result.model_validate_json((project.folder / "result.json").read_text())
    assert verdicts(result) == {"test_plain": "new"}


def test_a_broken_plan_is_named(project):
    argv = command(project)
    (project.folder / "plan.json").write_text("{}")
    done = subprocess.run(argv, capture_output=True, text=True)
    assert done.returncode == 1
    assert "plan.json cannot be read" in done.stderr


@pytest.mark.parametrize("library", ["json", "scipy"], ids=["fresh", "forked"])
@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGKILL], ids=["interrupted", "killed"])
def test_no_process_outlives_the_driver(project, how, library):
    project.write(
        "perf/test_a.py",
        f"""
        import {library}, os, subprocess

        def test_holds_the_interpreter_lock(benchmark):
            child = subprocess.Popen(["sleep", "600"])
            print(os.getpid(), child.pid, file=open(os.environ["NOTES"], "a"), flush=True)
            benchmark(sum, range(10**11))
        """,
    )
    with subprocess.Popen(
        command(project, setup=['sleep 600 & echo $! >> "$NOTES"']),
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        # A shell starts background jobs with Ctrl-C ignored, and their children inherit that.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as driver:
        try:
            wait_until(lambda: len(project.notes()) == 4)
            pids = [child.pid for child in psutil.Process(driver.pid).children(recursive=True)]
        finally:
            driver.send_signal(how)
    pids += [pid for line in project.notes() for pid in line]
    wait_until(lambda: not any(map(alive, pids)))
    assert not (project.folder / "result.json").exists()
