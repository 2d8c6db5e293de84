"""Profiles of slowdowns, and digests of results."""

import pytest

from dgl_runner.measure import stats
from dgl_runner.measure.driver import list_benchmarks
from tests.runners.measure.project import by_name

LIBRARY = """
    import heapq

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


@pytest.mark.parametrize(
    ("kind", "suite"),
    [
        ("pytest-benchmark", "import lib\ndef test_work(benchmark):\n    benchmark(lib.work)\n"),
        (
            "asv",
            "import lib, timeit\ndef track_work():\n"
            "    return min(timeit.repeat(lib.work, number=1, repeat=20))\n",
        ),
    ],
    ids=["pytest-benchmark", "asv"],
)
def test_the_function_that_grew_is_named_with_the_library_that_it_calls(project, sure_at_once, kind, suite):
    project.write("lib/__init__.py", LIBRARY.format(repeats=1), "base")
    project.write("lib/__init__.py", "\n" + LIBRARY.format(repeats=30), "head")
    project.write("perf/test_it.py", suite)
    (row,) = project.compare(profile=True, kind=kind, imports=["lib"]).benchmarks
    assert row.verdict == "slower"
    assert [(found.function, found.file, found.line, found.own) for found in row.profile[:2]] == [
        ("order", "lib/__init__.py", 8, True),
        ("sorted", "", 0, False),
    ]
    assert not any(found.own for found in row.profile[1:])
    assert row.profile[0].head > 5 * row.profile[0].base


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
