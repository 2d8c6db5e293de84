"""Rows for peak memory, in real comparisons."""

import pytest

from dgl_bot.config.suites import Suite
from dgl_runner.measure.driver import list_benchmarks
from dgl_runner.measure.plan import MeasureError
from tests.runners.measure.project import by_name, verdicts

MB = 10**6


@pytest.fixture
def library(project):
    for side, size in (("base", 10), ("head", 15)):
        project.write("lib.py", f"TABLE = bytearray(200 * {MB})\nN = {size}", side)


def test_a_call_s_peak_is_without_imports_and_set_up(project, library, two_pairs):
    suite = """
        import lib
        class Suite:
            def setup(self): self.input = bytearray(30_000_000)
            def time_grows(self): bytearray(lib.N * 1_000_000)
        def time_allowed(): bytearray(lib.N * 1_000_000)
        def time_tiny(): bytearray(lib.N * 100)
        def time_left_out(): pass
        def track_size(): return 1
    """
    project.write("perf/it.py", suite)
    settings = {"thresholds": [("allowed:peak_memory", 0.6)], "exclude": ["left_out:peak"]}
    result = project.compare(kind="asv", imports=["lib"], measure=["memory"], profile=True, **settings)
    assert verdicts(result) == {
        "time_grows:peak_memory": "slower",
        "time_allowed:peak_memory": "unchanged",
        "time_tiny:peak_memory": "unchanged",
        "track_size": "unchanged",
    }
    grown, tiny = (by_name(result)[f"time_{name}:peak_memory"] for name in ("grows", "tiny"))
    assert (grown.base, grown.ratio, grown.unit) == (
        pytest.approx(10 * MB, rel=0.01),
        pytest.approx(1.5, rel=0.01),
        "bytes",
    )
    assert grown.message == "No cause is given: memory is not profiled."
    assert (tiny.head - tiny.base, tiny.message) == (
        pytest.approx(500),
        "A difference of less than 4 kB counts as none.",
    )


def test_time_and_memory_are_measured_in_different_processes(project, two_pairs):
    suite = """
        import os, tracemalloc
        def note():
            with open(os.environ["NOTES"], "a") as notes:
                print(os.getpid(), tracemalloc.is_tracing(), file=notes)
        def test_a(benchmark):
            benchmark.pedantic(note)
    """
    project.write("perf/test_it.py", suite)
    rows = by_name(project.compare(measure=["time", "memory"]))
    assert {name: row.unit for name, row in rows.items()} == {
        "test_a": "seconds",
        "test_a:peak_memory": "bytes",
    }
    timed, metered = (
        {pid for pid, tracing in project.notes() if tracing == is_on} for is_on in ("False", "True")
    )
    assert timed and metered and not timed & metered


@pytest.mark.parametrize(
    ("selection", "only", "expected"),
    [
        ("time_a$", None, ["time_a", "time_a:peak_memory"]),
        ("all", ["perf.it.time_a:peak_memory"], ["time_a:peak_memory"]),
        ("all", ["perf.it.time_a"], ["time_a"]),
    ],
)
def test_a_selection_brings_the_memory_row_and_only_takes_whole_names(project, selection, only, expected):
    project.write("perf/it.py", "def time_a(): pass\ndef time_ab(): pass\n")
    plan = project.plan([selection], kind="asv", measure=["time", "memory"])
    plan.work.only = only
    assert list_benchmarks(plan, project.said.append)[0] == [f"perf.it.{name}" for name in expected]


def test_a_command_cannot_measure_memory(project):
    with pytest.raises(MeasureError, match="of kind `command`, which cannot measure `memory`"):
        project.list(kind="command", path="", run=["true"], measure=["memory"])
    with pytest.raises(ValueError, match="kind `command` cannot measure `memory`"):
        Suite.model_validate({"kind": "command", "run": "true", "measure": ["time", "memory"]})
