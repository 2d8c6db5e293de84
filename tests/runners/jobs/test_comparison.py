"""The runner's part in a comparison. The measuring itself is tested in `measure/`."""

import psutil
import pytest

from dgl_runner.jobs.comparison import split_by_isolation
from dgl_runner.jobs.job import JobEnded
from dgl_runner.protocol import BenchmarkSuite, BenchmarkWork
from tests.runners.fake_service import until
from tests.runners.rig import is_alive
from tests.support.repository import QUICK_PYTEST

BENCHMARK = """
import os
import lib

def test_work(benchmark):
    assert "PRIVATE" not in os.environ and os.environ["CI"] == "true"
    benchmark(lib.work)
"""


def compare(service, base, **suite):
    suite = BenchmarkSuite(name="kernel", kind="pytest-benchmark", path="perf", **suite)
    return service.offer(BenchmarkWork(suites=[suite], selection=["all"]), base_commit=base)


@pytest.fixture(scope="module")
def base(served):
    files = {"lib.py": "def work():\n    return sum(range(1000))\n", "perf/test_lib.py": BENCHMARK}
    base = served.repository.commit(files | {"pytest.ini": QUICK_PYTEST})
    served.repository.commit({"lib.py": "def work():\n    return sum(range(20000))\n"})
    return base


@pytest.mark.slow
def test_head_is_compared_with_base(served, base):
    attempt = compare(served, base, imports=["lib"], env=[("PYTHONPATH", "${WORKSPACE}")])
    result = attempt.wait()
    assert [(b.suite, b.verdict) for b in result.benchmarks] == [("kernel", "slower")], attempt.text
    assert attempt.output


def test_a_comparison_that_dies_is_an_error_and_leaves_no_process(served, base, tmp_path):
    attempt = compare(
        served, base, setup=[f"echo $$ > {tmp_path}/new; mv {tmp_path}/new {tmp_path}/pid; sleep 600"]
    )
    until((tmp_path / "pid").exists)
    pid = int((tmp_path / "pid").read_text())
    (keeper,) = psutil.Process(served.runner.process.pid).children()
    (measure,) = keeper.children()
    measure.kill()
    assert attempt.wait().outcome == "error"
    assert attempt.result.message == "The comparison was killed by SIGKILL and left no result."
    assert not is_alive(pid)


def test_a_comparison_needs_a_base(served):
    result = compare(served, None).wait()
    assert (result.outcome, "without naming a base commit" in result.message) == ("error", True)


def parts(selection, only=None):
    images = {"a": None, "b": "lab/ci", "c": None}
    suites = [BenchmarkSuite(name=name, kind="asv", path="p", image=image) for name, image in images.items()]
    split = split_by_isolation(BenchmarkWork(suites=suites, selection=selection, only=only))
    return [("".join(suite.name for suite in part.suites), part.selection, part.only) for part in split]


def test_suites_of_different_images_are_measured_apart():
    assert parts(["all"]) == [("ac", ["a", "c"], None), ("b", ["b"], None)]
    assert parts(["b.time_x"]) == [("b", ["b.time_x"], None)]
    assert parts(["a", "b"], only=["b.time_x"]) == [("b", ["b"], ["b.time_x"])]
    with pytest.raises(JobEnded, match=r"`time_x` must start with the name of one, as in `a\.\*time_x`"):
        parts(["time_x"])


def test_a_suite_that_cannot_start_costs_no_other_its_verdicts(served, base):
    run = ['echo size 1 bytes > "$DGL_RESULTS_FILE"']
    images = {"plain": None, "lacking": "lab/ci"}
    suites = [
        BenchmarkSuite(name=n, kind="command", path="", run=run, image=image) for n, image in images.items()
    ]
    result = served.offer(
        BenchmarkWork(suites=suites, selection=["all"]), base_commit=base, timeout=600
    ).wait()
    assert (result.outcome, result.message) == (
        "error",
        "The job needs the image lab/ci, and this runner has no Docker.",
    )
    assert [row.name for row in result.benchmarks] == ["plain.size"]
    assert served.attempts[-1].interim[0].pending[0] == ("lacking", "lacking")


def test_verdicts_are_sent_as_they_come_and_outlast_a_hang(served, base):
    quick = BenchmarkSuite(name="quick", kind="command", path="", run=['echo a 1 s > "$DGL_RESULTS_FILE"'])
    hangs = quick.model_copy(update={"name": "hangs", "run": ["[ ! -e ran ] || sleep 600; touch ran"]})
    attempt = served.offer(
        BenchmarkWork(suites=[quick, hangs], selection=["all"]), base_commit=base, timeout=600
    )
    until(lambda: any(news.benchmarks for news in attempt.interim), timeout=60)
    attempt.over.set()
    assert attempt.interim[0].pending == [("quick", "quick.a"), ("hangs", "hangs.run")]
    assert [(row.name, row.verdict) for n in attempt.interim for row in n.benchmarks] == [
        ("quick.a", "unchanged")
    ]
    served.runner.wait_until_clean()


def test_a_comparison_ends_by_itself_before_its_build_s_timeout(served, base):
    slow = BenchmarkSuite(name="slow", kind="command", path="", run=["sleep 1"])
    result = served.offer(
        BenchmarkWork(suites=[slow], selection=["all"]), base_commit=base, build_seconds=3
    ).wait()
    assert (result.outcome, result.benchmarks[0].verdict) == ("succeeded", "not_compared")
    assert result.benchmarks[0].message.startswith("The build's `timeout` left no time")
