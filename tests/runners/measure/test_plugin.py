"""A suite written for pytest-benchmark runs unchanged."""

from tests.runners.measure.project import by_name


def test_the_plugins_whole_surface_stays_valid(project, two_pairs):
    project.write(
        "pytest.ini",
        """
        [pytest]
        addopts = --strict-markers -x --benchmark-disable --benchmark-sort=mean --benchmark-min-rounds=3
        filterwarnings = error
        timeout = 0.05
        """,
    )
    project.write(
        "perf/conftest.py",
        """
        import os, pytest

        def pytest_benchmark_update_machine_info(config, machine_info): ...

        @pytest.fixture
        def benchmark(benchmark):
            benchmark.extra_info["wrapped"] = True
            return benchmark

        @pytest.fixture(scope="session", autouse=True)
        def server():
            yield
            print("teardown", file=(notes := open(os.environ["NOTES"], "a")))
            notes.close()
        """,
    )
    project.write(
        "perf/test_a.py",
        """
        import gc, importlib.util, os, sys, time, pytest

        @pytest.mark.benchmark(group="calls", disable_gc=True, min_rounds=2)
        def test_call(benchmark):
            seen = set()
            assert benchmark(lambda a, function: seen.add(gc.isenabled()) or a + function, 1, function=2) == 3
            assert False in seen and gc.isenabled()
            assert (benchmark.group, benchmark.extra_info) == ("calls", {"wrapped": True})
            assert benchmark.stats.stats.mean > 0 and benchmark.stats["rounds"] > 1

        def test_pedantic_with_setup(benchmark):
            inputs, ended = list(range(39)), []
            last = benchmark.pedantic(
                str, setup=lambda: ((inputs.pop(),), {}), teardown=ended.append, rounds=37, warmup_rounds=2
            )
            assert (last, inputs, len(ended)) == ("0", [], 39)

        def test_pedantic_with_iterations(benchmark):
            calls = []
            benchmark.pedantic(calls.append, args=(1,), rounds=3, iterations=5)
            assert len(calls) == 3 * 5 + 1

        @pytest.mark.timeout(0.05, method="thread")
        def test_outlasts_pytest_timeout(benchmark):
            benchmark.pedantic(time.sleep, args=(0.06,))

        def test_needs_nothing_of_the_runner(benchmark):
            benchmark.pedantic(int)
            assert not {"dgl_runner", "pydantic", "psutil", "numpy"} & set(sys.modules)
            assert importlib.util.find_spec("pytest_adapter") is None
        """,
    )
    result = project.compare()
    assert (result.outcome, result.message) == ("succeeded", "")
    rows = by_name(result)
    assert [len(row.samples) for row in rows.values()] == [2] * 5
    assert len(rows["test_pedantic_with_iterations"].samples[0].head) == 3
    assert project.notes() == [["teardown"]] * 6
