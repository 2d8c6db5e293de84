"""The causes of slowdowns, in real comparisons, and digests of results."""

import shutil

import pytest

from dgl_runner.measure import stats
from dgl_runner.measure.benchmark import _EITHER_WAY as EITHER_WAY
from dgl_runner.measure.benchmark import Benchmark
from dgl_runner.measure.causes import profiles
from dgl_runner.measure.driver import list_benchmarks
from tests.runners.measure.project import by_name
from tests.support.prerequisites import lacking

LIBRARY = """
    import heapq
    N = {repeats}

    def steady():
        return sum(range(3000))

    def order(items):
        for _ in range({repeats}):
            heapq.nsmallest(len(items), items)

    def work():
        steady()
        order(list(range(3000, 0, -1)))
"""


@pytest.fixture
def sure_at_once(monkeypatch):
    """Two pairs, and any large change counts."""
    monkeypatch.setattr(stats, "CHECKS", (2,))
    monkeypatch.setattr(stats, "FALSE_ALARM_RATE", 0.9)


@pytest.fixture
def library(project):
    project.write("lib/__init__.py", LIBRARY.format(repeats=1), "base")
    project.write("lib/__init__.py", "\n" + LIBRARY.format(repeats=30), "head")


def test_the_changed_function_is_named_with_its_path_and_its_part_of_the_measured_slowdown(
    project, sure_at_once, library
):
    project.write("perf/test_it.py", "import lib\ndef test_work(benchmark):\n    benchmark(lib.work)\n")
    (row,) = project.compare(profile=True, imports=["lib"]).benchmarks
    assert (row.verdict, row.message) == ("slower", "")
    (cause,) = row.profile
    assert (cause.function, cause.file, cause.line, cause.last_line) == ("order", "lib/__init__.py", 9, 11)
    assert (cause.changed, cause.path, cause.below) == (True, ["work", "order"], ["nsmallest", "sorted"])
    assert (cause.base_calls, cause.head_calls) == (1, 1)
    assert cause.head - cause.base == pytest.approx(row.head - row.base, rel=0.05)
    assert [(frame.function, frame.depth) for frame in row.flame[:3]] == [("", 0), ("work", 1), ("order", 2)]


def test_of_reported_values_only_a_time_is_profiled_and_the_others_say_why(project, sure_at_once, library):
    suite = """
        import lib, os, timeit
        def track_time(): return min(timeit.repeat(lib.work, number=1, repeat=20))
        def track_count(): return lib.N
        def track_chance(): return lib.N + os.urandom(1)[0] / 2560
    """
    project.write("perf/it.py", suite)
    rows = by_name(project.compare(profile=True, kind="asv", imports=["lib"]))
    assert {name: ([cause.function for cause in row.profile], row.message) for name, row in rows.items()} == {
        "track_time": (["order"], ""),
        "track_count": ([], f"{EITHER_WAY}\nNo cause is given: its value is not the time of a call."),
        "track_chance": ([], f"{EITHER_WAY}\nNo cause is given: no function's time grew with its value."),
    }


def test_a_time_is_profiled_before_values_and_a_function_before_more_parameters(monkeypatch):
    monkeypatch.setattr(profiles, "MOST_PROFILED", 3)

    def slower(name, ratio, unit=None):
        finding = stats.Finding("slower", 1, ratio, stats.Estimate(ratio, ratio, ratio))
        return Benchmark("s", name, finding=finding, unit=unit)

    rows = [
        slower("track", 99, "unit"),
        slower("a[1]", 8),
        slower("a[2]", 9),
        slower("a[3]", 7),
        slower("b", 2),
    ]
    assert [row.name for row in profiles._worst(rows)] == ["a[2]", "b", "a[1]"]


EXTENSION = """
    __attribute__((noinline)) static void spin(long steps) {{ for (volatile long i = 0; i < steps; i++); }}
    __attribute__((noinline)) static int pack(void) {{
        spin({steps});
        return 1;
    }}
    int run(void) {{ spin(100000); return pack() + 1; }}
"""


@pytest.mark.thorough
@pytest.mark.parametrize("has_py_spy", [True, False])
def test_a_changed_function_in_c_is_named_where_it_can_be_sampled(
    project, sure_at_once, monkeypatch, has_py_spy
):
    if not (shutil.which("gcc") and profiles._py_spy()):
        lacking("needs gcc and py-spy")
    if not has_py_spy:
        monkeypatch.setattr(profiles, "_py_spy", lambda: shutil.which("false"))
    project.write("lib/core.c", EXTENSION.format(steps=10_000), "base")
    project.write("lib/core.c", EXTENSION.format(steps=2_000_000), "head")
    load = "import ctypes\ncore = ctypes.CDLL(__path__[0] + '/core.so')\ndef work():\n    core.run()\n"
    project.write("lib/__init__.py", load)
    project.write("perf/it.py", "import lib\ndef time_work():\n    lib.work()\n")
    setup = ["gcc -g -O1 -shared -fPIC -o lib/core.so lib/core.c"]
    (row,) = project.compare(profile=True, kind="asv", imports=["lib"], setup=setup).benchmarks
    cause = row.profile[0]
    if has_py_spy:
        assert (cause.function, cause.file, cause.line, cause.changed) == ("pack", "lib/core.c", 3, True)
        assert (cause.path, cause.below[:1]) == (["time_work", "work", "run", "pack"], ["spin"])
    else:
        assert (cause.function, cause.changed) == ("work", False)
        assert row.message == "Its compiled code could not be sampled: it wrote no samples"


def test_changed_results_are_told_only_where_each_side_is_steady(project, two_pairs):
    project.write("lib.py", "import random\nVALUE = 1\ndef draw():\n    return random.random()\n", "base")
    shifted = "import random\nVALUE = 2\ndef draw():\n    random.random()\n    return random.random()\n"
    project.write("lib.py", shifted, "head")
    outputs = {
        "constant": "lambda: lib.VALUE",
        "shifted_stream": "lib.draw",
        "same": "lambda: 1",
        "same_stream": "random.random",
        "never_the_same": "lambda: os.urandom(8)",
        "one_sided": "lambda: 1 if lib.VALUE == 2 else None",
    }
    tests = (
        f"def test_{name}(benchmark):\n    benchmark.extra_info['digest'] = benchmark({output})\n"
        for name, output in outputs.items()
    )
    project.write("perf/test_it.py", "import lib, os, random\n" + "".join(tests))
    rows = by_name(project.compare(imports=["lib"]))
    assert len(rows) == len(outputs)
    assert {name for name, row in rows.items() if row.results_changed} == {
        "test_constant",
        "test_shifted_stream",
    }


def test_only_takes_whole_names(project):
    project.write("perf/test_it.py", "def test_a(benchmark): pass\ndef test_ab(benchmark): pass\n")
    plan = project.plan()
    plan.work.only = ["perf.test_it.test_a"]
    assert list_benchmarks(plan, project.said.append) == (plan.work.only, [])
