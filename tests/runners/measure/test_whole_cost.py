"""Work that a naive timer misses. In each benchmark here the head does far more of it."""

import pytest

from tests.runners.measure.project import by_name, verdicts


@pytest.fixture
def shop(project):
    for side, times in (("base", 1), ("head", 5)):
        project.write("shop.py", f"TIMES = {times}\ndef work(n=5000): return sum(range(n * TIMES))", side)
    return project


def test_under_pytest(shop):
    shop.write(
        "perf/test_b.py",
        """
        import freezegun, pytest
        from shop import work
        def test_coroutine(benchmark):
            async def call(): return work()
            assert benchmark(call) == work()
        def test_generator(benchmark):
            def call(): yield work()
            assert list(benchmark(call)) == [work()]
        def test_async_generator(benchmark):
            async def call(): yield work()
            benchmark(call)
        def test_frozen_clock(benchmark):
            with freezegun.freeze_time("2020-01-01"):
                benchmark(work)
        @pytest.mark.parametrize("file", [__file__, repr(object()), str({"a", "b", "c", "d"})])
        def test_unsteady_name(benchmark, file): benchmark(work)
        """,
    )
    assert {
        row.name.removeprefix("perf.test_b.test_"): row.verdict for row in shop.compare().benchmarks
    } == dict.fromkeys(
        [
            *("coroutine", "generator", "async_generator", "frozen_clock", "unsteady_name[perf/test_b.py]"),
            *("unsteady_name[<object object>]", "unsteady_name[{'a', 'b', 'c', 'd'}]"),
        ],
        "slower",
    )


def test_under_asv(shop):
    shop.write(
        "perf/b.py",
        """
        import functools, types
        from shop import TIMES, work
        cached = functools.cache(work)
        async def time_coroutine(): work()
        def time_cold(): cached(500_000)
        time_cold.number, time_cold.repeat, time_cold.warmup_time = 1, 1, 0
        def time_short_after_setup(): work(20)
        time_short_after_setup.number, time_short_after_setup.setup = 1000, lambda: None
        def mem_holder(): return types.SimpleNamespace(data=bytes(100_000 * TIMES))
        def time_set(items): work()
        time_set.params = [[{"a", "b", "c", "d"}]]
        """,
    )
    result = shop.compare(kind="asv")
    assert len(result.benchmarks) == 5 and set(verdicts(result).values()) == {"slower"}
    assert by_name(result)["mem_holder"].base > 100_000


def test_a_cost_in_one_call_of_200_counts(project):
    add = """
        calls = 0
        def add():
            global calls
            calls += 1
            sum(range(5000 if calls % 200 else {}))
    """
    project.write("shop.py", add.format(5000), "base")
    project.write("shop.py", add.format(3_000_000), "head")
    project.write("perf/b.py", "import shop\ndef time_add(): shop.add()")
    assert verdicts(project.compare(kind="asv")) == {"time_add": "slower"}


def test_a_spawned_child_can_import_the_suite_and_sees_the_variables_of_asv(shop, two_pairs):
    shop.write("bench/asv.conf.json", '{"project": "shop"}')
    shop.write("bench/suite/__init__.py", "")
    shop.write(
        "bench/suite/b.py",
        """
        import multiprocessing, os, shop
        def child(): return shop.TIMES * len(os.environ["ASV_PROJECT"])
        def track_size():
            with multiprocessing.get_context("spawn").Pool(1) as pool:
                return pool.apply(child)
        """,
    )
    (row,) = shop.compare(suites={"s": "bench/suite"}, kind="asv").benchmarks
    assert (row.verdict, row.base, row.head) == ("slower", 4, pytest.approx(20))
