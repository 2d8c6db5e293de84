"""Suites of kind `command`, and the file that they write."""

import json
from collections import Counter

import pytest

from dgl_runner.measure.harness import results_file
from dgl_runner.measure.harness.outcomes import NotMeasured
from dgl_runner.measure.plan import MeasureError
from tests.runners.measure.project import alive, by_name, verdicts


@pytest.fixture
def compare(project, two_pairs):
    return lambda *run, **settings: project.compare(kind="command", run=run, **{"path": "", **settings})


@pytest.fixture
def read(tmp_path):
    def figures(content, encoding="utf-8"):
        text = content if isinstance(content, str) else json.dumps(content)
        (tmp_path / "results").write_bytes(text.encode(encoding))
        found = results_file.by_name(results_file.read_entries(tmp_path / "results"))
        return {
            name: (f.status, f.message) if isinstance(f, NotMeasured) else f[: 3 if f.exit_codes else 2]
            for name, f in found.items()
        }

    return figures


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


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_lines_as_people_write_them(read, encoding, newline):
    lines = ["a 2 ms", "", "# note", " b:\t500µs ", "c -1.5e3", "d 9 MB/s", "a 1 S", "a 4000 us", "e NaN ns"]
    assert read(newline.join([*lines, "f 1 MB", "f 3000 kB", "g inf", "h 1 MB", "h 1 ms"]), encoding) == {
        "a": (0.004, "seconds"),
        "b": (pytest.approx(0.0005), "seconds"),
        "c": (-1500, ""),
        "d": (9, "MB/s"),
        "e": ("skipped", "Its value is NaN."),
        "f": (2, "MB"),
        "h": ("failed", "It is reported both in `MB` and in `seconds`."),
        "g": ("failed", "Its value is inf; the limit is 1e+100, of either sign."),
    }


def test_results_that_are_not_utf8_say_how_to_write_them(read):
    with pytest.raises(NotMeasured, match="other than text; write it as UTF-8"):
        read("a 2 ms", "utf-16")


def test_a_kind_that_this_runner_does_not_know_ends_the_comparison(project):
    with pytest.raises(MeasureError, match="does not know suites of kind `jmh`; upgrade it"):
        project.list(kind="jmh")


def test_the_json_of_hyperfine(read):
    results = [
        {"command": "tool -j 2", "mean": 9, "median": 0.25, "exit_codes": [0, 0]},
        {"command": "grep", "median": 0.1, "exit_codes": [0, 2]},
        *({"command": "load", "median": n, "parameters": {"size": str(n)}} for n in (1, 2)),
        *({"command": "named", "median": n} for n in (3, 4)),
    ]
    assert read({"results": results}) == {
        "tool -j 2": (0.25, "seconds"),
        "grep": (0.1, "seconds", (2,)),
        "load[size=1]": (1, "seconds"),
        "load[size=2]": (2, "seconds"),
        "named": (3, "seconds"),
        "named~2": (4, "seconds"),
    }


@pytest.mark.parametrize(("on_the_head", "verdict"), [(1, "unchanged"), (2, "failed")])
def test_an_exit_code_that_hyperfine_ignores_must_be_the_same_on_both_sides(compare, on_the_head, verdict):
    code = f"$(test $DGL_SIDE = base && echo 1 || echo {on_the_head})"
    report = f"""'{{"results": [{{"command": "grep", "median": 1, "exit_codes": ['{code}']}}]}}'"""
    assert verdicts(compare(f'echo {report} > "$DGL_RESULTS_FILE"')) == {"grep": verdict}


def test_the_lines_of_go_and_of_cargo(read):
    assert read("goos: linux\nBenchmarkParse-2 \t 100\t 2000 ns/op\t 64 B/op\nPASS\n") == {
        "BenchmarkParse-2": (pytest.approx(2e-6), "seconds"),
        "BenchmarkParse-2:B/op": (64, "B/op"),
    }
    assert read("BenchmarkLoad \tloading\nloading\n 10\t 1e9 ns/op\t -1.5 drift\n") == {
        "BenchmarkLoad": (pytest.approx(1), "seconds"),
        "BenchmarkLoad:drift": (-1.5, "drift"),
    }
    assert read("running 1 test\ntest parse ... bench:   1,500 ns/iter (+/- 30)\n") == {
        "parse": (pytest.approx(1.5e-6), "seconds")
    }


def test_the_json_of_google_benchmark(read):
    def run(name, time, **more):
        return {"name": name, "run_name": name, "real_time": time, "cpu_time": 1, "time_unit": "ms", **more}

    runs = [
        *(run("BM_a/8", time) for time in (1000, 2000, 9000)),
        run("BM_a/8", 4000, aggregate_name="mean"),
        run("BM_a/8", 2000, aggregate_name="median"),
        {"name": "BM_a_BigO", "run_name": "BM_a", "aggregate_name": "BigO"},
        run("BM_b", 500, aggregate_name="median"),
        run("BM_c", 0, error_occurred=True, error_message="no device"),
        run("BM_d", 0, skipped=True, skip_message="too old"),
    ]
    assert read({"context": {}, "benchmarks": runs}) == {
        "BM_a/8": (2, "seconds"),
        "BM_b": (0.5, "seconds"),
        "BM_c": ("failed", "no device"),
        "BM_d": ("skipped", "too old"),
    }


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("a 1\nb", "line 2 is 'b', and not like `parse 12.5 ms`"),
        ("a 1,234 ms", "line 1"),
        ("a 1000 52 ns/op", "line 1"),
        ("two words 1 ms", "line 1"),
        ("a 1 " + "m" * 101, "line 1"),
        ("a 1\n" * 200_001, "more than 200,000 lines"),
        ('{"results": [', "not valid JSON"),
        ("[" * 100_000, "not valid JSON"),
        ("[]", "neither hyperfine's"),
        ({"results": [{"command": "a"}]}, "lacks 'median', which hyperfine writes"),
        ({"benchmarks": 3}, "not as Google Benchmark writes it"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_bad_file_names_its_cause(read, content, cause):
    with pytest.raises(NotMeasured, match=cause):
        read(content)


def test_a_file_past_the_limit_is_refused(read, monkeypatch):
    monkeypatch.setattr(results_file, "MAX_BYTES", 5)
    with pytest.raises(NotMeasured, match="it has 6 bytes; the limit is 5"):
        read("a 1 ms")
