import pytest

from dgl_runner.measure.plan import MeasureError
from dgl_runner.selection import SelectionError, matching, nothing_matches
from tests.runners.measure.project import PLAIN

GATHER, PICK = "kernel.test_k.test_gather[a,1]", "kernel.test_k.TestPicks.test_pick"
EPOCH = "api.test_a.test_kernel_epoch"
NAMES = {"kernel": [GATHER, PICK], "api": [EPOCH]}


@pytest.mark.parametrize(
    ("item", "expected"),
    [
        ("kernel", {GATHER, PICK}),
        ("kern", {GATHER, PICK, EPOCH}),
        ("gather[a,1]", {GATHER}),
        ("[a,1]", {GATHER}),
        ("(pick|epoch)$", {PICK, EPOCH}),
        ("(", set()),
        ("", set()),
        ("(.*)*(.*)*(.*)*!", set()),
    ],
)
def test_an_item_is_a_suite_then_a_substring_then_a_pattern(item, expected, capfd):
    assert matching(item, NAMES) == expected
    assert capfd.readouterr() == ("", "")


def test_an_overlong_item_is_refused():
    with pytest.raises(SelectionError, match="1,001 characters; the limit is 1,000"):
        matching("a" * 1001, NAMES)


@pytest.mark.parametrize(
    ("item", "message"),
    [
        ("kernal", "nothing matches `kernal`; did you mean `kernel`?"),
        ("API", "nothing matches `API`; did you mean `api`?"),
        ("gahter", "nothing matches `gahter`; did you mean `gather`?"),
        ("uint", "nothing matches `uint`; did you mean `unit`?"),
        ("zzz", "nothing matches `zzz`; the suites are `kernel`, `api`, `unit`"),
        ("unit", "`unit` is a suite, but not one of the benchmark suites of this run"),
    ],
)
def test_a_miss_names_the_nearest(item, message):
    assert nothing_matches(item, NAMES, ["unit"]) == message


def test_listing_selects_and_excludes_by_full_name(project):
    project.write(
        "perf/deep/test_a.py",
        """
        import pytest

        def test_no_benchmark(): ...

        class TestThings:
            @pytest.mark.parametrize("size", [1, 2, 30, pytest.param(0, id="x" * 2000)])
            def test_size(self, benchmark, size): ...
        """,
    )
    project.write("perf/test_b.py", PLAIN)
    *short, long = project.list(["Things"], exclude=[r"\[3\d\]"])
    assert short == ["perf.deep.test_a.TestThings.test_size[1]", "perf.deep.test_a.TestThings.test_size[2]"]
    assert long.startswith("perf.deep.test_a.TestThings.test_size[xxx")
    assert len(long) <= 1000


def test_a_suite_that_is_not_named_is_not_set_up(project):
    project.write("perf/test_a.py", PLAIN)
    suites = {"one": "perf/test_a.py", "two": "missing"}
    assert project.list(["one"], suites) == ["one.test_a.test_plain"]


def test_one_miss_among_matches_is_an_error(project):
    project.write("perf/test_a.py", PLAIN)
    result = project.compare(["plain", "kernal"], {"kernel": "perf"})
    assert (result.outcome, result.message) == ("error", "nothing matches `kernal`; did you mean `kernel`?")


def test_a_suite_without_benchmarks_is_an_error(project):
    project.write("perf/test_a.py", "def test_ordinary(): ...")
    with pytest.raises(MeasureError, match="No benchmark was found in suite `perf`"):
        project.list()
