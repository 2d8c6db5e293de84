"""`affected`: which benchmarks a change can reach. Each case lists them without timing any."""

import textwrap

import pytest

from dgl_runner.measure.driver import compare, list_benchmarks
from tests.runners.measure.project import by_name, verdicts

UNTOUCHED = "def other(): return 0\n"


def reached(project, kind="asv", **settings):
    plan = project.plan(kind=kind, **settings)
    plan.work.affected = True
    names, problems = list_benchmarks(plan, project.said.append)
    assert not problems
    return " ".join(sorted(name.rpartition(".")[2].partition("_")[2] for name in names))


def change(project, path, text):
    """In the text, `<<old|new>>` differs between the sides."""
    for index, side in enumerate(("base", "head")):
        pieces = textwrap.dedent(text).replace(">>", "<<").split("<<")
        project.write(path, "".join(p.split("|")[index] if n % 2 else p for n, p in enumerate(pieces)), side)


@pytest.fixture
def shop(project):
    """`a` calls `shop.core.run`, and `b` calls code that nothing changes."""
    project.write("shop/__init__.py", "")
    project.write("shop/rest.py", UNTOUCHED)
    project.write("shop/core.py", "def run(): pass")
    project.write(
        "perf/b.py", "from shop import core, rest\ndef time_a(): core.run()\ndef time_b(): rest.other()"
    )
    return project


CASES = {
    "a body": ("def run(): return <<1|2>>", "a"),
    "an unused function": ("def run(): pass\ndef idle(): return <<1|2>>", ""),
    "comments, docstrings and layout": (
        '<<|# Why.\n\n>>def run():\n    """<<Old|New>>."""\n    return <<1|(1)>>',
        "",
    ),
    "a new function and its import": (
        "def run(): pass\n<<|import json\ndef dump(x): return json.dumps(x)>>",
        "",
    ),
    "a default": ("def run(n=<<1|2>>): pass", "a"),
    "an inner function": (
        "def wrap():\n    def inner(): return <<1|2>>\n    return inner\nrun = wrap()",
        "a",
    ),
    "a constant": ("N = <<1|2>>\ndef run(): return N", "a"),
    "a constant through another": ("N = <<1|2>>\nM = [N]\ndef run(n=M): pass", "a"),
    "a constant under a condition": ("if <<0|1>>:\n    N = 1\nelse:\n    N = 2\ndef run(): return N", "a"),
    "a constant that is looked up": ("N = <<1|2>>\ndef idle(): N\ndef run(): return globals()[chr(78)]", "a"),
    "an unused constant": ("N = <<1|2>>\ndef idle(): return N\ndef run(): pass", ""),
    "a constant that nothing names": ("N = <<1|2>>\ndef run(): pass", "a b"),
    "a way that only later calls take": (
        "C = []\ndef hit(): return <<1|2>>\ndef run(): hit() if C else C.append(1)",
        "a",
    ),
    "a new subclass": ("class B: pass\n<<|class C(B): pass>>\ndef run(): B.__subclasses__()", "a"),
    "a docstring that is read": ("def rule(): '<<a|b>>'\nWORD = rule.__doc__\ndef run(): return WORD", "a"),
    "a lambda": ("run = lambda: <<1|2>>", "a"),
    "a class's attribute": ("class C:\n    n = <<1|2>>\ndef run(): return C().n", "a"),
    "slots": ("class C:\n    <<__slots__ = ()|pass>>\ndef run(): C()", "a"),
    "a new override": (
        "class B:\n    def go(s): pass\nclass C(B):\n    <<pass|def go(s): return 1>>\n"
        "c = C()\ndef run(): c.go()",
        "a",
    ),
    "a lost cache": ("import functools\n<<@functools.cache|>>\ndef f(): pass\ndef run(): f()", "a"),
    "another import": ("from <<math|cmath>> import sqrt\ndef run(): sqrt(4)", "a"),
    "a shadowed builtin": ("<<|from math import pow>>\ndef run(): pow(2, 2)", "a"),
    "work on import": ("def size(): return <<1|2>>\nTABLE = [0] * size()\ndef run(): pass", "a b"),
    "a setting on import": ("import gc\ngc.set_threshold(<<700|1>>)\ndef run(): pass", "a b"),
    "a constant that a setting uses": ("import gc\nN = <<700|1>>\ngc.set_threshold(N)\ndef run(): N", "a b"),
    "a thread": (
        "import threading\ndef work(): return <<1|2>>\ndef run(): threading.Thread(target=work).start()",
        "a",
    ),
    "a child": ("import os\ndef idle(): return <<1|2>>\ndef run(): os.system('true')", "a"),
    "a jitted function": (
        "def njit(f): return len\ndef inner(): return <<1|2>>\n@njit\ndef kernel(): inner()\n"
        "def run(): kernel('')\nimport numba",
        "a",
    ),
    "a function's source": (
        "import inspect\ndef kernel(): return <<1|2>>\ndef run(): inspect.getsource(kernel)",
        "a",
    ),
}


@pytest.mark.parametrize(("source", "expected"), CASES.values(), ids=CASES)
def test_a_change_in_python(shop, source, expected):
    shop.write("numba.py", "")
    change(shop, "shop/core.py", source)
    assert reached(shop) == expected


@pytest.mark.parametrize(
    "use",
    [
        "from shop.limits import N as M\ndef run(): return M",
        "from shop.limits import *\ndef run(): return N",
        "from shop import limits\ndef run(): return limits.N",
        "from shop import limits\ndef run(): return getattr(limits, chr(78))",
        "def run():\n    from shop.limits import N",
    ],
)
def test_a_constant_of_another_module(shop, use):
    change(shop, "shop/limits.py", "N = <<1|2>>\ndef idle(): return N")
    shop.write("shop/core.py", use)
    assert reached(shop) == "a"


@pytest.mark.parametrize(
    ("file", "settings", "expected"),
    [
        ("README.md", {}, ""),
        (".dgl-bot.yml", {}, ""),
        ("docs/input.md", {}, "a"),
        ("tests/test_core.py", {"setup": ["true"]}, ""),
        ("shop/unused.py", {"setup": ["true"]}, ""),
        ("generate.py", {}, ""),
        ("generate.py", {"setup": ["true"]}, "a b"),
        ("shop/table.csv", {}, "a b"),
        ("shop/notes.md", {}, "a b"),
        ("src/kernel.c", {}, "a b"),
        ("requirements.txt", {}, "a b"),
    ],
)
def test_a_change_in_another_file(shop, file, settings, expected):
    shop.write("docs/input.md", "")
    shop.write(
        "shop/core.py", "import os\ndef run(): open(os.environ['WORKSPACE'] + '/docs/input.md').close()"
    )
    change(shop, file, "x = <<1|2>>")
    assert reached(shop, **settings) == expected


def test_a_new_constant_that_other_code_asks_for(shop):
    change(shop, "shop/limits.py", "<<|N = 1000>>")
    shop.write("shop/core.py", "from shop import limits\ndef run(): return getattr(limits, 'N', 1)")
    assert reached(shop) == "a"


def test_a_value_that_reaches_a_benchmark_as_its_parameter(shop):
    change(shop, "shop/core.py", "SIZES = [lambda: <<1|2>>]")
    shop.write(
        "perf/b.py", "from shop import core\nclass S:\n    params = core.SIZES\n    def time_a(s, f): f()"
    )
    assert reached(shop).startswith("a[")


@pytest.mark.parametrize(
    ("fixture", "first"),
    [("core.run()", "pytest.skip()"), ("os.system('true')", "pass"), ("pass", "import shop.late")],
)
def test_what_the_first_test_made_for_all_reaches_the_others(shop, fixture, first):
    change(shop, "shop/core.py", "def run(): return <<1|2>>")
    shop.write("shop/late.py", "from shop import core\nTABLE = [0] * core.run()")
    shop.write(
        "perf/test_b.py",
        f"""
        import os, pytest
        from shop import core
        @pytest.fixture(scope="module")
        def made(): {fixture}
        def test_a(benchmark, made): {first}; benchmark(int)
        def test_b(benchmark, made): benchmark(int)
        """,
    )
    assert reached(shop, kind="pytest-benchmark") == "a b"


def test_a_file_that_the_set_up_writes_counts_like_any_other(shop):
    shop.write("shop/core.py", "from shop import built\ndef run(): return built.SIDE")
    assert reached(shop, setup=["""echo "SIDE = '$DGL_SIDE'" > shop/built.py"""]) == "a"


def test_another_release_of_a_dependency_reaches_everything(shop):
    for side, version in (("base", "1.0"), ("head", "2.0")):
        shop.write(f"../{side}-libs/dep-{version}.dist-info/METADATA", f"Name: dep\nVersion: {version}", side)
        shop.write(f"../{side}-libs/dep-{version}.dist-info/INSTALLER", "pip", side)
    assert reached(shop, env=[("PYTHONPATH", "${WORKSPACE}-libs")]) == "a b"


def test_asv_s_cache_of_a_set_up(shop):
    change(shop, "shop/core.py", "def run(): return <<1|2>>")
    shop.write(
        "perf/b.py",
        """
        from shop import core
        class Cached:
            def setup_cache(self): return core.run()
            def time_a(self, made): pass
            def time_b(self, made): pass
        def time_c(): pass
        """,
    )
    assert reached(shop) == "a b"


def test_under_pytest_a_shared_fixture_or_a_cache_passes_the_change_on(shop):
    change(
        shop,
        "shop/core.py",
        """
        import functools
        def make(): return <<1|2>>
        @functools.cache
        def cached(): return make()
        _kept = None
        def lazy():
            global _kept
            if _kept is None: _kept = make()
        """,
    )
    shop.write(
        "perf/test_b.py",
        """
        import pytest
        from shop import core, rest
        @pytest.fixture(scope="session")
        def made(): return core.make()
        def test_a(benchmark, made): benchmark(int)
        def test_b(benchmark, made): benchmark(int)
        def test_c(benchmark): benchmark(core.cached)
        def test_d(benchmark): benchmark(core.cached)
        def test_e(benchmark): benchmark(core.lazy)
        def test_f(benchmark): benchmark(core.lazy)
        def test_g(benchmark): benchmark.pedantic(core.make, rounds=2)
        def test_h(benchmark, tmp_path): benchmark(rest.other)
        """,
    )
    assert reached(shop, kind="pytest-benchmark") == "a b c d e f g"


def test_a_removed_benchmark_reaches_no_other(shop):
    shop.write("perf/test_a.py", "from shop import rest\ndef test_a(benchmark): benchmark(rest.other)")
    shop.write("perf/test_gone.py", "def test_gone(benchmark): benchmark(int)", "base")
    plan = shop.plan(kind="pytest-benchmark")
    plan.work.affected = True
    assert sorted(verdicts(compare(plan, shop.said.append)).values()) == ["removed", "unreached"]


def test_the_rows_say_why_and_a_failure_is_never_left_out(shop):
    change(shop, "shop/core.py", "def run(): return <<1|2>>\n<<def gone(): pass|>>")
    shop.write(
        "perf/b.py",
        """
        from shop import core, rest
        def track_time(): return core.run()
        def time_b(): rest.other()
        def time_gone(): core.gone()
        """,
    )
    plan = shop.plan(kind="asv")
    plan.work.affected = True
    result = compare(plan, shop.said.append)
    assert verdicts(result) == {"track_time": "slower", "time_b": "unreached", "time_gone": "failed"}
    assert by_name(result)["track_time"].chosen == "It runs `run` (shop/core.py:1), which changed."
    assert (by_name(result)["time_b"].samples, by_name(result)["time_b"].chosen) == ([], "")


def test_a_set_up_that_fails_only_under_the_tracer_is_made_again(shop, two_pairs):
    shop.write(
        "perf/b.py",
        "import sys\ndef setup_cache(): assert not sys.getprofile()\ndef track_a(): return 1",
    )
    plan = shop.plan(kind="asv")
    plan.work.affected = True
    assert verdicts(compare(plan, shop.said.append)) == {"track_a": "unchanged"}
    assert not any("forked" in line for line in shop.said)


def test_a_command_is_always_measured(project):
    assert reached(project, kind="command", path="", run=['echo "x_a 1 s" > "$DGL_RESULTS_FILE"']) == "a"
