"""What makes two processes a pair, and pairs independent."""

import os
import sys
from itertools import groupby

import pytest

from tests.runners.measure.project import by_name

NOTE = """
    import os
    def note(*words):
        with open(os.environ["NOTES"], "a") as notes:
            print(*words, file=notes)
"""
linux_only = pytest.mark.skipif(sys.platform != "linux", reason="workers are forked on Linux only")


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


@linux_only
def test_torch_is_imported_once_for_both_sides_and_seeded(project, two_pairs):
    pytest.importorskip("torch")
    project.write("noting.py", NOTE)
    project.write("src/lib.py", "SIDE = 'base'", "base")
    project.write("src/lib.py", "SIDE = 'head'", "head")
    project.write(
        "perf/test_a.py",
        """
        from noting import *
        os.environ["OMP_NUM_THREADS"] = "1"
        import lib, signal, torch

        def test_a(benchmark):
            assert lib.SIDE == os.environ["DGL_SIDE"] == os.path.basename(os.getcwd())
            assert torch.get_num_threads() == 1
            note(os.getppid(), os.getpid(), torch.rand(1).item())
            benchmark.pedantic(int)

        def test_crashes_on_the_base(benchmark):
            benchmark.pedantic(lambda: lib.SIDE == "head" or os.kill(os.getpid(), signal.SIGKILL))
        """,
    )
    result = project.compare(imports=["lib"], env=[("PYTHONPATH", "${WORKSPACE}/src")])
    assert (result.outcome, result.message) == ("succeeded", "")
    assert "killed by SIGKILL" in by_name(result)["test_crashes_on_the_base"].message
    parents, pids, draws = zip(*project.notes(), strict=True)
    assert len(set(parents)) == 1
    assert int(parents[0]) != os.getpid()
    assert len(set(pids)) == 6
    assert [len(list(run)) for _, run in groupby(draws)] == [2, 2, 2]


@linux_only
@pytest.mark.parametrize("obstacle", ["variable", "own copy", "fails when forked"])
def test_workers_start_afresh_where_a_fork_would_differ(project, two_pairs, obstacle):
    project.write("noting.py", NOTE)
    project.write(
        "perf/test_a.py",
        f"""
        import sys
        from noting import *
        EARLY = "scipy" in sys.modules
        import scipy

        def test_a(benchmark):
            assert not (EARLY and {obstacle == "fails when forked"})
            note(os.getppid())
            benchmark.pedantic(int)
        """,
    )
    if obstacle == "own copy":
        project.write("scipy.py", "", "head")
    result = project.compare(env=[("CACHE", "${WORKSPACE}/cache")] if obstacle == "variable" else [])
    assert len(result.benchmarks[0].samples) == 2
    assert project.notes() == [[str(os.getpid())]] * 6
