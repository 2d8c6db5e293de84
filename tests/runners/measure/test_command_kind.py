"""Suites of kind `command`."""

from collections import Counter

import pytest

from dgl_runner.measure.plan import MeasureError
from tests.runners.measure.project import alive, by_name, verdicts


@pytest.fixture
def compare(project, two_pairs):
    return lambda *run, **settings: project.compare(kind="command", run=run, **{"path": "", **settings})


def test_one_run_serves_all_benchmarks_and_the_sides_take_turns(project, compare):
    project.write("lib.sh", "N=1; UNIT=MB; ONLY=old", "base")
    project.write("lib.sh", "N=2; UNIT=GB; ONLY=novel", "head")
    project.write("perf/run.sh", "echo dropped 1", "base")
    project.write(
        "perf/run.sh",
        """
        . ./lib.sh
        echo "$DGL_SIDE" >> "$NOTES"
        echo "parse $N ms"; echo "rate $N req/s"; echo "$ONLY 1"; echo "size 1 $UNIT"
        """,
        "head",
    )
    result = compare(
        "echo noise",
        'sh perf/run.sh > "$DGL_RESULTS_FILE"',
        'echo "errors 0" > "$DGL_RESULTS_FILE"',
        path="perf",
    )
    assert verdicts(result) == {
        "parse": "slower",
        "rate": "faster",
        "novel": "new",
        "size": "slower",
        "errors": "unchanged",
        "dropped": "removed",
        "old": "removed",
    }
    rows = by_name(result)
    assert (rows["parse"].base, rows["parse"].ratio, rows["parse"].unit) == (0.001, 2, "seconds")
    assert rows["size"].ratio == pytest.approx(1000)
    # Collection, the two warm-ups, and then the samples of any one benchmark.
    samples = sum(len(pair.head) for pair in rows["parse"].samples)
    order = [side for [side] in project.notes()]
    assert Counter(order) == {"base": 2 + samples, "head": 3 + samples}
    assert all(one != other for one, other in zip(order[5::2], order[6::2], strict=True))


def test_the_last_item_of_thresholds_that_matches_decides_and_an_idle_one_is_noted(compare):
    value = "$(test $DGL_SIDE = base && echo 100 || echo 108)"
    run = f'for name in calm noisy_a noisy_b; do echo $name {value} ms; done > "$DGL_RESULTS_FILE"'
    result = compare(run, thresholds=[("noisy", 0.1), ("_b$", 0.05), ("nosiy", 0.5)])
    assert verdicts(result) == {"calm": "slower", "noisy_a": "unchanged", "noisy_b": "slower"}
    assert by_name(result)["noisy_a"].message == "`nosiy` in the suite's `thresholds` matches no benchmark."


def test_commands_that_write_nothing_are_timed(compare):
    [row] = compare("sleep 0.05", "sleep 0.05").benchmarks
    assert (row.name, row.unit) == ("perf.run", "seconds")
    assert min(value for pair in row.samples for value in pair.base + pair.head) >= 0.1


@pytest.mark.parametrize(
    ("run", "message"),
    [
        (
            "echo no compiler; exit 4",
            "The command `echo no compiler; exit 4` ended with exit code 4.\nno compiler",
        ),
        (': > "$DGL_RESULTS_FILE"', "It wrote no benchmark to `DGL_RESULTS_FILE`."),
        (
            'mkfifo "$DGL_RESULTS_FILE"',
            "What it wrote to `DGL_RESULTS_FILE` cannot be read: it is not a file.",
        ),
    ],
)
def test_a_failed_run_names_its_cause(compare, run, message):
    result = compare(run)
    assert [(row.name, row.verdict, row.message) for row in result.benchmarks] == [
        ("perf", "not_compared", f"It runs on neither side. {message}")
    ]


def test_a_hang_is_ended(project, compare):
    result = compare('echo $$ >> "$NOTES"; exec sleep 600', timeout=0.5)
    assert result.benchmarks[0].message.endswith("It hung: no answer came within the `timeout` of 0.5 s.")
    assert not any(alive(pid) for [pid] in project.notes())


def test_a_command_that_fails_on_the_base_is_not_compared(compare):
    [row] = compare('test "$DGL_SIDE" = head; echo "$WORKSPACE/tool 3" > "$DGL_RESULTS_FILE"').benchmarks
    assert (row.name, row.verdict, row.head) == ("perf.tool", "not_compared", 3)
    assert row.message.startswith("It does not run on the base. The command")


def test_a_suite_without_run_is_refused(project):
    with pytest.raises(MeasureError, match="needs `run`"):
        project.list(kind="command", path="")


def test_a_kind_that_this_runner_does_not_know_ends_the_comparison(project):
    with pytest.raises(MeasureError, match="does not know suites of kind `jmh`; upgrade it"):
        project.list(kind="jmh")


@pytest.mark.parametrize(("on_the_head", "verdict"), [(1, "unchanged"), (2, "failed")])
def test_an_exit_code_that_hyperfine_ignores_must_be_the_same_on_both_sides(compare, on_the_head, verdict):
    code = f"$(test $DGL_SIDE = base && echo 1 || echo {on_the_head})"
    report = f"""'{{"results": [{{"command": "grep", "median": 1, "exit_codes": ['{code}']}}]}}'"""
    assert verdicts(compare(f'echo {report} > "$DGL_RESULTS_FILE"')) == {"grep": verdict}
