"""Suites of kind `asv`."""

import sys
import types
import venv
from collections import Counter

import pytest

from dgl_runner.measure import driver, launcher
from dgl_runner.measure.plan import MeasureError
from dgl_runner.workspace.variables import job_variables
from tests.runners.measure.project import alive, by_name, verdicts

NOTE = """
    import os
    SIDE = os.environ["DGL_SIDE"]
    def note(*words):
        with open(os.environ["NOTES"], "a") as notes:
            print(*words, file=notes)
"""


@pytest.fixture(autouse=True)
def suite_folder(project):
    project.write("perf/__init__.py", "")
    project.write("perf/noting.py", NOTE)


@pytest.fixture(scope="module")
def bare_python(tmp_path_factory):
    folder = tmp_path_factory.mktemp("bare")
    venv.create(folder, symlinks=True)
    return str(folder / "bin/python")


@pytest.fixture
def compare(project, bare_python, two_pairs):
    """On an interpreter with nothing installed."""

    def run(*args, **settings):
        plan = project.plan(*args, kind="asv", **settings)
        plan.python = bare_python
        return driver.compare(plan, project.said.append)

    return run


def test_names_are_those_of_asv(project):
    project.write("perf/api/__init__.py", "")
    project.write(
        "perf/api/bench.py",
        """
        import abc, functools
        from asv_runner.benchmarks.mark import skip_benchmark
        from .. import noting

        def time_plain(): ...
        def helper(): ...
        def _time_private(): ...
        @skip_benchmark
        def time_left_out(): ...
        def track_switched_off(): ...
        track_switched_off.benchmark_name = "skip_track"
        def renamed(): ...
        renamed.benchmark_name = "old.track_name"
        def mem_odd(value): ...
        mem_odd.params = [object(), object(), functools.partial(helper), __file__]

        class Base(abc.ABC):
            params = ([1, 2], ["a"])
            @abc.abstractmethod
            def setup(self): ...
            def peakmem_inherited(self, n, s): ...
        class Real(Base):
            def setup(self): ...
        """,
    )
    assert project.list(kind="asv") == [
        "perf.api.bench.time_plain",
        "perf.old.track_name",
        "perf.api.bench.mem_odd[<object object> (0)]",
        "perf.api.bench.mem_odd[<object object> (1)]",
        "perf.api.bench.mem_odd[functools.partial(<function helper>)]",
        "perf.api.bench.mem_odd['perf/api/bench.py']",
        "perf.api.bench.Real.peakmem_inherited[1, 'a']",
        "perf.api.bench.Real.peakmem_inherited[2, 'a']",
    ]
    for path in ("perf/api", "perf/api/bench.py"):
        assert project.list(["plain"], kind="asv", path=path) == ["perf.bench.time_plain"]


def test_worse_is_slower_whichever_way_the_unit_points(project, compare):
    project.write("lib.py", "N = 1", "base")
    project.write("lib.py", "N = 2", "head")
    project.write(
        "perf/bench.py",
        """
        import lib
        def tracked(unit, value):
            def track(): return value
            track.unit = unit
            track.__name__ = "track_" + unit
            return track
        track_a, track_b, track_c = (tracked(unit, lib.N) for unit in ("s", "GFLOPS", "points"))
        track_d = tracked("%", 90 - 10 * lib.N)
        def track_same(): return 1234567
        def track_zero(): return 0
        def track_from_zero(): return lib.N - 1
        def track_negative(): return -lib.N
        def track_overruled(): return lib.N
        track_overruled.unit = "%"
        def mem_points(): return [0] * 1000 * lib.N
        """,
    )
    result = compare(imports=["lib"], higher_is_better=["points", "!overruled", "typo"])
    found = {name: (r.verdict, r.base, r.head, r.ratio, r.unit) for name, r in by_name(result).items()}
    assert found == {
        "mem_points": ("slower", *(pytest.approx(n, rel=0.02) for n in (8000, 16000, 2)), "bytes"),
        "track_s": ("slower", 1, 2, 2, "seconds"),
        "track_GFLOPS": ("faster", 1, 2, 2, "GFLOPS"),
        "track_points": ("faster", 1, 2, 2, "points"),
        "track_%": ("slower", 80, pytest.approx(70), pytest.approx(0.875), "%"),
        "track_same": ("unchanged", 1234567, 1234567, 1, "unit"),
        "track_zero": ("unchanged", 0, 0, None, "unit"),
        "track_from_zero": ("slower", 0, 1, None, "unit"),
        "track_negative": ("slower", -1, -2, 2, "unit"),
        "track_overruled": ("slower", 1, 2, 2, "%"),
    }
    assert by_name(result)["track_same"].samples[0].head == [1234567, 1234567]
    assert "`typo` in the suite's `higher_is_better` matches no benchmark." in project.said


def test_time_and_memory_are_each_side_s_own(project, compare):
    project.write("lib.py", "N = 0", "base")
    project.write("lib.py", "N = 1", "head")
    project.write(
        "perf/bench.py",
        """
        import lib, sys, time
        def time_sleep(): time.sleep(0.02 * lib.N)
        def timeraw_sleep(): return "time.sleep(0.02 * lib.N)", "import lib, time"
        def peakmem_large(): b"x" * (40_000_000 * lib.N)
        def peakmem_next(): ...
        """,
    )
    rows = by_name(compare(imports=["lib"]))
    for name in ("time_sleep", "timeraw_sleep"):
        assert rows[name].unit == "seconds"
        assert min(value for pair in rows[name].samples for value in pair.head) > 0.015
    assert rows["peakmem_large"].head - rows["peakmem_large"].base == pytest.approx(40e6, rel=0.15)
    assert rows["peakmem_next"].ratio == pytest.approx(1, abs=0.2)


@pytest.mark.parametrize("platform", [sys.platform, "win32"], ids=["forked", "fresh"])
def test_hooks_and_processes_are_as_under_asv(project, compare, monkeypatch, platform):
    monkeypatch.setattr(launcher, "sys", types.SimpleNamespace(platform=platform))
    project.write(
        "perf/bench.py",
        """
        import os, random
        from .noting import *
        calls = []
        def setup(*args): calls.append("module")

        class Fresh:
            def setup(self): calls.append("class")
            def teardown(self): note("teardown", SIDE)
            def track_once(self):
                assert calls == ["module", "class"] and os.listdir() == []
                open("litter", "w").close()
                note("call", SIDE, os.getpid(), os.getcwd())
                return random.random()

        class Cached:
            params = [3]
            def setup_cache(self):
                note("cache", SIDE)
                open("file", "w").write(SIDE)
                return [1]
            def setup(self, cache, n): self.left = cache * n
            def time_uses_up_its_input(self, cache, n):
                assert self.left == [1, 1, 1] and open("file").read() == SIDE
                self.left.clear()
        """,
    )
    result = compare()
    assert (result.outcome, result.message) == ("succeeded", "")
    assert [len(row.samples) for row in result.benchmarks] == [2, 2]
    first, second = by_name(result)["track_once"].samples
    assert first.base == first.head != second.head == second.base
    notes = project.notes()
    counts = Counter((what, side) for what, side, *_ in notes)
    assert counts["cache", "base"] == counts["cache", "head"] == 1
    assert counts["call", "base"] == counts["call", "head"] == counts["teardown", "head"]
    _, _, pids, folders = zip(*(line for line in notes if line[0] == "call"), strict=True)
    assert len(set(pids)) == len(set(folders)) == len(pids)


def test_each_failure_gets_its_own_verdict_and_spoils_no_other(project, compare, capfd):
    project.write("perf/bench.py", "def time_old(): ...", "base")
    project.write("perf/broken.py", "import no_such_module", "head")
    project.write(
        "perf/bench.py",
        """
        import os, signal
        from asv_runner.benchmarks.mark import SkipNotImplemented, skip_for_params
        from .noting import SIDE

        def time_raises(): 1 / (SIDE == "base")
        def time_crashes():
            print("last words", flush=True)
            os.kill(os.getpid(), signal.SIGKILL)
        def track_exits_on_the_base(): return SIDE == "head" or os._exit(3)
        def track_text(): return "1"
        def time_bad_params(n): ...
        time_bad_params.params = 3
        def track_nan(): return float("nan")
        def track_skips(): raise SkipNotImplemented("no GPU")
        @skip_for_params([(1,)])
        def track_some(n): return n
        track_some.params = [1, 2]
        def time_endless(*args): ...
        time_endless.params = [list(range(100))] * 5

        class Unready:
            def setup(self): raise NotImplementedError("no data")
            def time_unready(self): ...
        class BadCache:
            def setup_cache(self): raise OSError("no disk")
            def time_cached(self): ...
        """,
        "head",
    )
    rows = by_name(compare())
    assert {name: (row.verdict, row.message.partition("\n")[0]) for name, row in rows.items()} == {
        "broken": ("failed", "ModuleNotFoundError: No module named 'no_such_module'"),
        "time_old": ("removed", ""),
        "time_raises": ("failed", "ZeroDivisionError: division by zero"),
        "time_crashes": ("failed", "Its process was killed by SIGKILL."),
        "track_exits_on_the_base": ("new", ""),
        "track_text": ("failed", "It returned '1', which is not a number."),
        "time_bad_params": (
            "failed",
            "Its class or its attributes, such as `params`: TypeError: 'int' object is not iterable",
        ),
        "track_nan": ("skipped", "Its value is NaN."),
        "track_skips": ("skipped", "no GPU"),
        "track_some[1]": ("skipped", "Its `skip_params` has these parameters."),
        "track_some[2]": ("unchanged", ""),
        "time_endless": (
            "failed",
            "Its `params` make 10,000,000,000 combinations; a suite's limit is 100,000.",
        ),
        "time_unready": ("skipped", "no data"),
        "time_cached": ("failed", "In `setup_cache`: OSError: no disk"),
    }
    assert rows["time_crashes"].message.endswith("last words")
    assert "asv_adapter" not in rows["time_raises"].message
    assert "\n" not in rows["time_bad_params"].message
    assert capfd.readouterr() == ("", "")


def test_a_benchmark_s_own_timeout_ends_it_and_no_other(project, compare):
    project.write(
        "perf/bench.py",
        """
        import os, time
        from .noting import *
        def time_hangs():
            note(os.getpid())
            time.sleep(600)
        time_hangs.timeout = 0.3
        def track_next(): return 1
        """,
    )
    result = compare()
    assert verdicts(result) == {"time_hangs": "not_compared", "track_next": "unchanged"}
    assert result.benchmarks[0].message == (
        "It runs on neither side. It hung: no answer came within the `timeout` of 0.3 s."
    )
    assert not any(alive(pid) for [pid] in project.notes())


def test_a_suite_that_cannot_be_forked_runs_in_fresh_processes(project, compare):
    project.write(
        "perf/bench.py", "import os\nPID = os.getpid()\ndef track_a(): return 1 / (PID == os.getpid())"
    )
    assert verdicts(compare()) == {"track_a": "unchanged"}


@pytest.mark.skipif(sys.platform != "linux", reason="workers are forked on Linux only")
def test_asv_s_variables_are_each_side_s_own(project, two_pairs):
    project.write("perf/asv.conf.json", "{}")
    project.write(
        "perf/bench.py",
        """
        import os
        from .noting import *
        def track_one():
            note(SIDE, os.environ["ASV_CONF_DIR"], os.environ["ASV_COMMIT"][0])
            return 1
        """,
    )
    [row] = project.compare(kind="asv").benchmarks
    assert (row.base, row.head) == (1, 1)
    assert set(map(tuple, project.notes())) == {
        (side, str((project.folder / side / "perf").resolve()), commit)
        for side, commit in (("base", "b"), ("head", "c"))
    }


def test_a_side_s_venv_is_not_hidden_by_its_sources(project, monkeypatch, two_pairs):
    monkeypatch.setattr("dgl_runner.measure.preparation.sides.job_variables", _venv_without_pip)
    project.write("lib/__init__.py", "from .built import N")
    project.write("perf/bench.py", "import lib\ndef track_a(): return lib.N")
    install = 'cd "$VIRTUAL_ENV"/lib/*/site-packages; cp -r "$WORKSPACE/lib" .; echo "N = 7" > lib/built.py'
    [row] = project.compare(kind="asv", imports=["lib"], venv=True, setup=[install]).benchmarks
    assert (row.verdict, row.head) == ("unchanged", 7)


def _venv_without_pip(*args, **options):
    def execute(argv, folder, variables):
        venv.create(argv[-1], symlinks=True)
        return 0, ""

    return job_variables(*args, execute=execute, **options)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"path": "."}, "holds the code under test"),
        ({"imports": ["noting"]}, "holds the code under test"),
        ({}, "No benchmark was found in suite `perf`: no function there is named `time_…`"),
    ],
)
def test_bad_settings_name_their_cause(project, settings, message):
    with pytest.raises(MeasureError, match=message):
        project.list(kind="asv", **settings)
