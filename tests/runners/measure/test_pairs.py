"""What makes two processes a pair, and pairs independent."""

import os
import sys
from collections import Counter
from itertools import groupby

import pytest

from dgl_runner.measure.harness import clock

NOTE = """
    import os
    def note(*words):
        with open(os.environ["NOTES"], "a") as notes:
            print(*words, file=notes)
"""
linux_only = pytest.mark.skipif(sys.platform != "linux", reason="cores are shared on Linux only")


def test_sides_take_turns_in_blocks(project, two_pairs):
    project.write("noting.py", NOTE)
    project.write(
        "perf/test_a.py",
        """
        from noting import *
        def test_a(benchmark):
            benchmark.pedantic(note, args=(os.environ["DGL_SIDE"],), rounds=16)
        """,
    )
    project.compare()
    order = "".join(side[0] for [side] in project.notes())
    assert len(order) == 3 * 32
    assert {order[at : at + 4] for at in range(0, len(order), 4)} == {"bhhb", "hbbh"}


def test_a_pair_shares_its_seeds_and_the_next_has_others(project, two_pairs):
    project.write("noting.py", NOTE)
    project.write(
        "perf/test_a.py",
        """
        import random
        from noting import *
        def test_a(benchmark):
            import numpy
            note(os.getpid(), hash("text"), random.random(), numpy.random.rand())
            benchmark.pedantic(int)
        """,
    )
    project.compare()
    pids, *seeded = zip(*project.notes(), strict=True)
    assert len(set(pids)) == 6
    for values in seeded:
        assert [len(list(run)) for _, run in groupby(values)] == [2, 2, 2]


def test_torch_is_seeded_alike_on_both_sides(project, two_pairs):
    project.write("noting.py", NOTE)
    project.write("torch.py", "def manual_seed(seed): global SEED; SEED = seed")
    project.write(
        "perf/test_a.py",
        """
        from noting import *
        def test_a(benchmark):
            import torch
            note(torch.SEED)
            benchmark.pedantic(int)
        """,
    )
    project.compare()
    assert [len(list(run)) for _, run in groupby(project.notes())] == [2, 2, 2]


def cost(project, base, head):
    for side, value in (("base", base), ("head", head)):
        project.write("lib.py", f"COST = {value}", side)


def test_three_interpreters_clear_a_benchmark_and_six_call_it_changed_importing_only_its_file(project):
    cost(project, 1, 2)
    project.write("noting.py", NOTE)
    for name, value in (("same", "1"), ("changed", "lib.COST")):
        project.write(
            f"perf/{name}.py",
            f"import lib, noting, os\nnoting.note({name!r}, os.getpid())\ndef track_time(): return {value}",
        )
    result = project.compare(kind="asv")
    assert [(row.verdict, len(row.samples)) for row in result.benchmarks] == [("slower", 6), ("unchanged", 3)]
    # A value's warm-up does not count, so each has one pair more.
    assert Counter(name for name, _ in set(map(tuple, project.notes()))) == {"same": 2 * 4, "changed": 2 * 7}


@pytest.mark.parametrize(("kind", "file"), [("asv", "{}.py"), ("pytest-benchmark", "test_{}.py")])
def test_a_selection_that_names_its_file_imports_no_other(project, two_pairs, kind, file):
    project.write("noting.py", NOTE)
    body = "def time_it(): pass\ndef test_it(benchmark): benchmark.pedantic(int)\n"
    for name in ("wanted", "costly"):
        project.write(f"perf/{file.format(name)}", f"import noting\nnoting.note({name!r})\n{body}")
    item = file.format("wanted").removesuffix(".py")
    project.write(f"perf/{file.format('other')}", body.replace("_it(", f"_{item}("))
    assert len(project.compare([item], kind=kind).benchmarks) == 2  # It is a part of the other's name too.
    assert {name for [name] in project.notes()} == {"wanted"}


def test_a_benchmark_that_needs_another_file_of_its_suite_gets_it(project, two_pairs):
    project.write("lib.py", "READY = False")
    project.write(
        "perf/test_a.py", "import lib\nlib.READY = True\ndef test_a(benchmark): benchmark.pedantic(int)"
    )
    project.write(
        "perf/test_b.py", "import lib\ndef test_b(benchmark): assert benchmark.pedantic(lambda: lib.READY)"
    )
    [row] = project.compare(["test_b"]).benchmarks
    assert len(row.samples) == 2
    assert (
        "`perf.test_b.test_b` needs other files of its suite, so every process imports all of them."
        in project.said
    )


SPINNING = """
    import os, time
    from noting import note
    def work():
        note(len(os.sched_getaffinity(0)))
        until = time.thread_time() + {seconds}
        while time.thread_time() < until: pass
        {then}
    def test_a(benchmark):
        benchmark(work)
        assert len(os.sched_getaffinity(0)) == {cores}
"""


@linux_only
@pytest.mark.parametrize(
    ("seconds", "then", "shares"),
    [
        ("0.02", "", True),
        ("0.001", "", False),
        ("0.02", "time.sleep(0.01)", False),
        ("0.02", "os.system('true')", False),
        ("0.02 * (3 if len(os.sched_getaffinity(0)) == 1 else 1)", "", None),
    ],
)
def test_only_long_calls_that_just_compute_share_a_core(project, two_pairs, seconds, then, shares):
    if (cores := len(os.sched_getaffinity(0))) == 1 or clock.system.scheduling() is None:
        pytest.skip("this needs two cores and the scheduler's statistics")
    project.write("noting.py", NOTE)
    project.write("perf/test_a.py", SPINNING.format(seconds=seconds, then=then, cores=cores))
    [row] = project.compare().benchmarks
    pinned = [allowed == "1" for [allowed] in project.notes()]
    assert len(row.samples) == 2
    if shares is None:  # Sharing distorts it, so it is tried and dropped.
        assert any(pinned) and not any(pinned[-4:]) and row.base < 0.03
    else:
        assert any(pinned) == shares and (sum(pinned) > len(pinned) / 2) == shares


def test_a_long_call_is_not_made_again_for_its_result(project, two_pairs):
    project.write("noting.py", NOTE)
    project.write(
        "perf/test_a.py",
        """
        import itertools, time
        from noting import *
        def test_a(benchmark):
            calls = itertools.count(1)
            note(benchmark(lambda: time.sleep(0.2) or next(calls)), benchmark.stats.stats.rounds)
        """,
    )
    project.compare()
    made, timed = zip(*project.notes(), strict=True)
    assert made == timed and len(made) == 4
