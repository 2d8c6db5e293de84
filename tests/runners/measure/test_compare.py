"""Whole comparisons of small real suites."""

import venv
from pathlib import Path

import pytest

from dgl_runner.measure import driver, stats
from dgl_runner.measure.plan import MeasureError
from tests.runners.measure.project import PLAIN, alive, by_name, verdicts

MEASURED = {"slower", "faster", "unchanged", "inconclusive"}


def test_added_work_is_found_wherever_it_is_done(project):
    project.write("lib.py", "UNITS = 1", "base")
    project.write("lib.py", "UNITS = 30", "head")
    project.write(
        "perf/test_a.py",
        """
        import lib, time

        def work(units):
            return sum(range(units * 50_000))

        def test_computing(benchmark):
            assert benchmark(work, lib.UNITS) == work(lib.UNITS)

        def test_less_computing(benchmark):
            benchmark(work, units=30 // lib.UNITS)

        def test_sleeping(benchmark):
            benchmark(time.sleep, 0.001 * lib.UNITS)
        """,
    )
    result = project.compare(imports=["lib"])
    assert (result.outcome, result.message) == ("succeeded", "")
    assert verdicts(result) == {
        "test_computing": "slower",
        "test_less_computing": "faster",
        "test_sleeping": "slower",
    }
    row = by_name(result)["test_sleeping"]
    assert 1 < row.low < row.ratio < row.high
    assert row.head / row.base == pytest.approx(row.ratio)
    assert len(row.samples) in stats.CHECKS
    assert all(len(pair.base) == len(pair.head) >= 2 for pair in row.samples)


def test_each_failure_gets_its_own_verdict_and_spoils_no_other(project, two_pairs, capfd):
    project.write("lib.py", "HEAD = False", "base")
    project.write("lib.py", "HEAD = True\ndef novel(): ...", "head")
    project.write("perf/test_old.py", "def test_old_file(benchmark): ...", "base")
    project.write("perf/test_broken.py", "def test_was_here(benchmark): ...", "base")
    project.write("perf/test_broken.py", "import no_such_module", "head")
    project.write("perf/test_absent.py", "import pytest\npytest.importorskip('no_such_module')", "head")
    project.write(
        "perf/test_novel.py", "from lib import novel\ndef test_import(benchmark): benchmark(novel)", "head"
    )
    project.write("perf/test_a.py", "def test_old_function(benchmark): ...", "base")
    project.write(
        "perf/test_a.py",
        """
        import lib, os, signal, pytest

        def test_first(benchmark):
            benchmark.pedantic(print, args=("noise",))

        def test_raises(benchmark):
            benchmark(lambda: 1 / (not lib.HEAD))

        def test_asserts_afterwards(benchmark):
            assert benchmark.pedantic(lambda: lib.HEAD) is False

        def test_crashes(benchmark):
            benchmark.pedantic(lambda: lib.HEAD and os.kill(os.getpid(), signal.SIGKILL))

        def test_exits_on_the_base(benchmark):
            benchmark.pedantic(lambda: lib.HEAD or os._exit(3))

        def test_novel_function(benchmark):
            benchmark(lib.novel)

        def test_skips(benchmark):
            pytest.skip("no GPU")

        def test_times_nothing(benchmark): ...

        def test_last(benchmark):
            benchmark.pedantic(int)
        """,
        "head",
    )
    result = project.compare()
    rows, found = by_name(result), verdicts(result)
    assert {found.pop("test_first"), found.pop("test_last")} <= MEASURED
    assert len(rows["test_first"].samples) == len(rows["test_last"].samples) == 2
    assert found == {
        "test_raises": "failed",
        "test_asserts_afterwards": "failed",
        "test_crashes": "failed",
        "test_broken": "failed",
        "test_exits_on_the_base": "new",
        "test_novel_function": "new",
        "test_import": "new",
        "test_skips": "skipped",
        "test_absent": "skipped",
        "test_times_nothing": "skipped",
        "test_old_file": "removed",
        "test_old_function": "removed",
    }
    assert rows["test_raises"].message.startswith("ZeroDivisionError: division by zero\n")
    assert rows["test_crashes"].message.startswith("Its process was killed by SIGKILL.")
    assert rows["test_exits_on_the_base"].message == ""  # the base's own files lack it
    assert rows["test_skips"].message == "no GPU"
    assert rows["test_import"].head > 0
    assert result.outcome == "failed"
    assert result.message.startswith(
        "`perf.test_broken` (and 3 more) failed on the head: ModuleNotFoundError"
    )
    assert capfd.readouterr() == ("", "")


def test_a_hang_is_ended_with_its_children(project, two_pairs):
    project.write(
        "perf/test_a.py",
        """
        import os, subprocess, time

        def test_hangs(benchmark):
            if os.environ["DGL_SIDE"] == "head":
                child = subprocess.Popen(["sleep", "600"], start_new_session=True)
                print(os.getpid(), child.pid, file=open(os.environ["NOTES"], "a"), flush=True)
                benchmark(time.sleep, 600)
        """
        + PLAIN.replace("\n    ", "\n        "),
    )
    rows = by_name(project.compare(timeout=3))
    assert rows["test_hangs"].verdict == "failed"
    assert rows["test_hangs"].message == "It hung: no answer came within the `timeout` of 3 s."
    assert len(rows["test_plain"].samples) == 2
    [pids] = project.notes()
    assert not any(map(alive, pids))


def test_a_spent_budget_leaves_the_rest_not_compared(project):
    project.write("perf/test_a.py", PLAIN + PLAIN.replace("plain", "other"))
    result = project.compare(budget=0.001)
    assert result.outcome == "succeeded"
    assert verdicts(result) == {"test_plain": "not_compared", "test_other": "not_compared"}
    why, rest = result.benchmarks[1].message.splitlines()
    assert why == "The suite's `budget` left no time for a verdict."
    assert rest.startswith("The rest of the suite would take about ")


def test_stored_samples_are_bounded(project, two_pairs, monkeypatch):
    monkeypatch.setattr(driver, "MAX_SAMPLES", 12)
    project.write("perf/test_a.py", "def test_a(benchmark): benchmark.pedantic(int, rounds=50)")
    [row] = project.compare().benchmarks
    assert [(len(pair.base), len(pair.head)) for pair in row.samples] == [(3, 3), (3, 3)]


def test_each_side_is_set_up_once_for_suites_that_agree(project):
    project.write("perf/test_a.py", PLAIN)
    names = project.list(
        suites={"one": "perf", "two": "perf"},
        env=[("WHERE", "${WORKSPACE}")],
        setup=['echo "$DGL_SIDE $GIT_COMMIT $WHERE" >> "$NOTES"; echo built'],
    )
    assert names == ["one.test_a.test_plain", "two.test_a.test_plain"]
    assert project.notes() == [
        ["base", "b" * 40, str((project.folder / "base").resolve())],
        ["head", "c" * 40, str((project.folder / "head").resolve())],
    ]
    assert project.said.count("built") == 2


def test_a_failed_set_up_on_the_head_fails(project):
    project.write("perf/test_a.py", PLAIN)
    result = project.compare(["plain"], setup=["test $DGL_SIDE = base || { printf 'no compiler'; exit 4; }"])
    assert result.outcome == "failed"
    assert result.message.endswith("ended with exit code 4. no compiler")


def test_a_suite_that_only_starts_on_the_head_is_new_if_the_base_lacks_it(project):
    project.write("perf/test_a.py", PLAIN, "head")
    result = project.compare(setup=['test "$DGL_SIDE" = head'])
    assert (result.outcome, verdicts(result)) == ("succeeded", {"test_plain": "new"})
    project.write("perf/test_a.py", PLAIN, "base")
    (row,) = project.compare(setup=['test "$DGL_SIDE" = head']).benchmarks
    assert row.verdict == "not_compared" and row.message.startswith("It does not run on the base.")


def test_a_suite_that_the_head_deleted_is_removed(project):
    project.write("perf/test_a.py", PLAIN, "base")
    assert verdicts(project.compare()) == {"test_plain": "removed"}


@pytest.mark.parametrize(
    ("conftest", "args", "cause"),
    [("raise OSError('no data')", [], "no data"), ("", ["--no-such-option"], "--no-such-option")],
)
def test_a_suite_that_pytest_cannot_start_is_not_compared_with_the_cause(project, conftest, args, cause):
    project.write("perf/test_a.py", PLAIN)
    project.write("perf/conftest.py", conftest)
    result = project.compare(args=args)
    assert verdicts(result) == {"perf": "not_compared"}
    assert cause in result.benchmarks[0].message


def test_an_interpreter_without_pytest_is_named(project):
    project.write("perf/test_a.py", PLAIN)
    plan = project.plan()
    venv.create(project.folder / "bare")
    plan.python = str(project.folder / "bare/bin/python")
    (row,) = driver.compare(plan, project.said.append).benchmarks
    assert row.verdict == "not_compared"
    assert row.message.endswith(f"The interpreter `{plan.python}` lacks `pytest`.")


def test_a_package_from_the_other_side_is_refused(project):
    project.write("src/lib.py", "")
    project.write("perf/test_a.py", PLAIN)
    result = project.compare(imports=["lib"], env=[("PYTHONPATH", str(project.folder / "head/src"))])
    assert result.outcome == "error"
    assert f"the base imports `lib` from `{project.folder}/head/src/lib.py`" in result.message


@pytest.mark.slow
def test_a_side_may_import_from_its_own_venv(project):
    project.write("perf/test_a.py", "import lib\n" + PLAIN.strip())
    install = """python -c "import site; open(site.getsitepackages()[0] + '/lib.py', 'w')" """
    test_tools = str(Path(pytest.__file__).parents[1])
    names = project.list(imports=["lib"], venv=True, setup=[install], env=[("PYTHONPATH", test_tools)])
    assert names == ["perf.test_a.test_plain"]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"path": "pref"}, "The `path` of suite `perf`, `pref`, does not exist."),
        ({"imports": ["nowhere"]}, "lists `nowhere` in `imports`, but cannot import it"),
        ({"threshold": -1}, "must not be negative"),
        ({"timeout": 0}, "must be above zero"),
        ({"shell": "no-such-shell", "setup": ["true"]}, "The shell `no-such-shell` cannot be started"),
    ],
)
def test_bad_settings_name_their_cause(project, settings, message):
    project.write("perf/test_a.py", PLAIN)
    with pytest.raises(MeasureError, match=message):
        project.list(**settings)
