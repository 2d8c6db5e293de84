"""What becomes of a benchmark that one side, or both, cannot run."""

import pytest

from dgl_runner.measure.driver import compare
from tests.runners.measure.project import by_name, verdicts

REPORTS = 'echo "cost $(cat cost) ms" > "$DGL_RESULTS_FILE"'


@pytest.fixture
def tripled(project):
    project.write("cost", "10", "base")
    project.write("cost", "30", "head")
    return project


def test_a_new_import_in_the_benchmark_file_hides_no_slowdown(project):
    project.write("shop.py", "def size(): return 10", "base")
    project.write("shop.py", "def size(): return 30\ndef mean(): return 1", "head")
    project.write(
        "perf/b.py", "from shop import size\nfrom . import made\ndef track_size(): return size()", "base"
    )
    both = "from shop import mean, size\ndef track_size(): return size()\ndef track_mean(): return mean()"
    project.write("perf/b.py", both, "head")
    project.write("perf/c.py", "def track_axes(a): return 1\ntrack_axes.params = [1]", "base")
    project.write(
        "perf/c.py", "from shop import mean\ndef track_axes(a): return 1\ntrack_axes.params = [2]", "head"
    )
    result = project.compare(kind="asv", setup=["touch perf/made.py"])
    assert verdicts(result) == {
        "track_size": "slower",
        "track_mean": "new",
        "track_axes[1]": "not_compared",
        "track_axes[2]": "new",
    }
    assert "The benchmark's code differs" in by_name(result)["track_size"].message


def test_each_way_of_not_running_has_its_verdict(project, two_pairs):
    project.write("shop.py", "IS_HEAD = False", "base")
    project.write("shop.py", "IS_HEAD = True", "head")
    project.write(
        "perf/b.py",
        """
        import os
        from shop import IS_HEAD
        from asv_runner.benchmarks.mark import skip_benchmark_if
        @skip_benchmark_if(IS_HEAD)
        def track_marked_on_head(): return 1
        def track_fine(): return 1
        def track_fails_on_both(): import rival
        def track_fails_on_base(): return 1 / IS_HEAD
        def track_crashes_on_base(): return 1 if IS_HEAD else os.abort()
        def track_nan_on_head(): return float("nan") if IS_HEAD else 1
        def track_skipped_on_both(): raise NotImplementedError
        def time_unimplemented_on_head():
            if IS_HEAD: raise NotImplementedError
        """,
    )
    result = project.compare(kind="asv")
    assert result.outcome == "succeeded"
    assert verdicts(result) == {
        "track_fine": "unchanged",
        "track_marked_on_head": "not_compared",
        "track_fails_on_both": "broken",
        "track_fails_on_base": "new",
        "track_crashes_on_base": "not_compared",
        "track_nan_on_head": "not_compared",
        "track_skipped_on_both": "skipped",
        "time_unimplemented_on_head": "not_compared",
    }
    assert "No module named 'rival'" in by_name(result)["track_fails_on_both"].message

    plan = project.plan(["fails_on_both"], kind="asv")
    plan.work.broken_fails = True
    result = compare(plan, project.said.append)
    assert (result.outcome, verdicts(result)) == ("failed", {"track_fails_on_both": "failed"})


def test_a_base_that_does_not_build_is_not_compared(tripled):
    (row,) = tripled.compare(
        kind="command", path="", setup=["test $DGL_SIDE = head"], run=[REPORTS]
    ).benchmarks
    assert (row.verdict, row.head) == ("not_compared", 0.03)
    assert "`test $DGL_SIDE = head` ended with exit code 1" in row.message


def test_a_failed_set_up_is_explained_by_its_error_and_not_by_its_last_line(tripled):
    setup = "printf '  %sError: a\\nnote: b\\n' Import; false"
    (row,) = tripled.compare(kind="command", path="", setup=[setup], run=[REPORTS]).benchmarks
    assert row.message.endswith("exit code 1. ImportError: a")


def test_a_spent_budget_is_named(tripled):
    (row,) = tripled.compare(kind="command", path="", budget=0.01, run=[f"sleep 0.05; {REPORTS}"]).benchmarks
    assert row.verdict == "not_compared" and "`budget` left no time" in row.message


def test_a_crash_in_front_of_a_pipe_fails(tripled):
    run = '(echo "a 1 ms"; test $DGL_SIDE = base || exit 139; echo "b 1 ms") | tee "$DGL_RESULTS_FILE"'
    result = tripled.compare(kind="command", path="", run=[run])
    assert result.outcome == "failed" and "exit code 139" in result.message


def test_a_command_that_names_the_results_file_must_write_it(tripled):
    (row,) = tripled.compare(kind="command", path="", run=['echo "$DGL_RESULTS_FILE"']).benchmarks
    assert row.verdict == "not_compared" and "wrote no benchmark" in row.message


def test_the_wall_time_of_a_command_is_called_so(tripled, two_pairs):
    (row,) = tripled.compare(kind="command", path="", run=["cat cost"]).benchmarks
    assert "this is their wall time" in row.message


def test_whatever_pytest_leaves_out_has_a_row(project, two_pairs):
    project.write("pytest.ini", '[pytest]\naddopts = -m "not benchmark and not huge"\nmarkers = huge')
    project.write(
        "perf/test_b.py",
        """
        import pytest, unittest
        def test_dropped(benchmark): benchmark(len, "")
        class Old(unittest.TestCase):
            @pytest.mark.benchmark
            def test_method(self): sum(range(100))
        @pytest.mark.benchmark
        def test_marker_alone(): sum(range(100))
        @pytest.mark.huge
        def test_deselected(benchmark): benchmark(len, "")
        def test_asks_later(request): request.getfixturevalue("benchmark")(len, "")
        def test_ordinary(): assert False
        """,
    )
    project.write(
        "conftest.py",
        "def pytest_collection_modifyitems(items): items[:] = [i for i in items if i.name != 'test_dropped']",
    )
    rows = by_name(project.compare())
    assert {name: len(row.samples) for name, row in rows.items()} == {
        "test_dropped": 0,
        "test_method": 2,
        "test_marker_alone": 2,
        "test_deselected": 0,
        "test_asks_later": 2,
    }
    assert rows["test_deselected"].verdict == "skipped" and "deselect" in rows["test_deselected"].message


def test_a_module_that_cannot_be_imported_hides_no_other_name(project):
    project.write("perf/good.py", "def time_a(): pass")
    project.write("perf/bad.py", "import rival")
    names, (problem,) = project.list_with_problems(kind="asv")
    assert names == ["perf.good.time_a"] and "No module named 'rival'" in problem
    assert "nothing matches `time_b`" in project.compare(["time_b"], kind="asv").message
