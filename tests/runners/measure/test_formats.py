"""The results file of a suite of kind `command`, in each format."""

import json

import pytest

from dgl_runner.measure import direction
from dgl_runner.measure.harness import results_file
from dgl_runner.measure.harness.outcomes import NotMeasured
from tests.support.prerequisites import public_data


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
        ("[]", "JSON of no known format"),
        ('{"machine_info": {}, "benchmarks": [{"name": "a"}]}', "use `kind: pytest-benchmark`"),
        ([{"name": "a", "unit": "s", "value": None}], "None is not a number"),
        ('<!DOCTYPE a [<!ENTITY b "c">]><Catch/>', "XML with a `DOCTYPE`"),
        ("<Catch>" + "<a>" * 100, "more than 100 levels"),
        ([{"name": "", "unit": "s", "value": 1}], "a benchmark is named ''"),
        ("<Catch><TestCase", "not valid XML"),
        ('<?xml version="1.0"?><testsuites/>', "starts with `<testsuites>`"),
        ({"results": [{"command": "a"}]}, "lacks 'median', which hyperfine has"),
        ({"benchmarks": 3}, "not as Google Benchmark has it"),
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


def test_go_s_namesakes_stay_apart_and_a_new_package_renames_nothing(read):
    def package(path):
        return f"pkg: {path}\nBenchmarkGet-2 5 1e9 ns/op\n"

    assert list(read(package("x.org/a/cache"))) == ["cache.BenchmarkGet-2"]
    assert list(read("".join(map(package, ["x.org/a/cache", "x.org/a/util", "x.org/b/util"])))) == [
        "cache.BenchmarkGet-2",
        "x.org/a/util.BenchmarkGet-2",
        "x.org/b/util.BenchmarkGet-2",
    ]


def jmh(name, score, unit="ops/s", mode="thrpt", **more):
    return {"benchmark": name, "mode": mode, "primaryMetric": {"score": score, "scoreUnit": unit}, **more}


def test_the_json_of_jmh(read):
    results = [
        jmh("a.get", 5, params={"n": "1"}),
        jmh("a.get", 2000, "ms/op", "avgt", params={"n": "1"}),
        jmh("a.put", "NaN"),
    ]
    assert read(results) == {
        "a.get[n=1, mode=thrpt]": (5, "ops/s"),
        "a.get[n=1, mode=avgt]": (2, "seconds"),
        "a.put": ("skipped", "Its value is NaN."),
    }


CATCH = """<?xml version="1.0" encoding="UTF-8"?>
<Catch2TestRun name="bench">
  <TestCase name="sort"><Section name="small &amp; sorted">
    <BenchmarkResults name="run"><mean value="2e9"/><standardDeviation value="7"/></BenchmarkResults>
    <BenchmarkResults name="run"><mean value="3e9"/></BenchmarkResults>
  </Section></TestCase>
  <TestCase name="find">
    <BenchmarkResults name="run"><failed message="no input"/></BenchmarkResults>
  </TestCase>
</Catch2TestRun>
"""


def test_the_xml_of_catch2(read):
    assert read(CATCH, "utf-8-sig") == {
        "sort/small & sorted/run": (2, "seconds"),
        "sort/small & sorted/run~2": (3, "seconds"),
        "find/run": ("failed", "no input"),
    }


def test_criterion_s_changes_and_throughputs_are_no_benchmarks(read):
    text = (
        "parse/long name\n    time:   [1.0 s 2.0 s 3.0 s]\n    thrpt:  [1.0 MiB/s 2.0 MiB/s 3.0 MiB/s]\n"
        "  change:\n    time:   [-1.0% +2.0% +3.0%] (p = 0.00 < 0.05)\n"
        "\x1b[32mfib 20\x1b[0m  time:   [3 s 4 s 5 s]\n"
    )
    assert read(text) == {"parse/long name": (2, "seconds"), "fib 20": (4, "seconds")}


def test_namesakes_in_a_list_stay_apart(read):
    items = [{"name": name, "unit": "ms/op", "value": 1000} for name in ("a", "a~2", "a", "a")]
    assert read(items) == dict.fromkeys(("a", "a~2", "a~3", "a~4"), (1, "seconds"))


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ([jmh("cacheMiss", 1), jmh("score", 1, "s/op", "ss")], [True, False]),
        ("Unit hops better=higher\nBenchmarkErrors 1 2 MB/s 3 hops 4 B/op 5 odd", [True, True, False, None]),
        (
            {"errors": {"throughput": {"value": 1}, "Latency": {"value": 1}, "odd": {"value": 1}}},
            [True, False, None],
        ),
    ],
)
def test_a_format_that_knows_which_way_is_better_says_so(tmp_path, content, expected):
    (file := tmp_path / "results").write_text(content if isinstance(content, str) else json.dumps(content))
    assert [figure.higher_is_better for _, figure in results_file.read_entries(file)] == expected


def test_a_file_that_fits_no_format_is_told_them_all(read):
    with pytest.raises(NotMeasured) as raised:
        read("<html>")
    tools = (
        "go test",
        "cargo bench",
        "criterion",
        "Catch2",
        "JMH",
        "pyperf",
        "Bencher",
        "github-action-benchmark",
    )
    assert [tool for tool in tools if tool not in raised.value.message] == []


SECONDS = "seconds", False
SAMPLES = {
    "bencher-metric-format.json": (3, "tests::benchmark_c", 3361e-9, *SECONDS),
    "benchmarktools.json": (2, "fib/20", 31028e-9, *SECONDS),
    "cargo-bench.txt": (4, "bleu::benchmark::bench_batch_bleu", 13_967_756.3e-9, *SECONDS),
    "criterion-bencher-format.txt": (4, "For loop (Execution)", 12314e-9, *SECONDS),
    "criterion-text.txt": (4, "Adapter::Magic (Rust)", 14.726e-6, *SECONDS),
    "custom-bigger-is-better.json": (
        2,
        "My Custom Bigger Is Better Benchmark - Throughput",
        70,
        "req/s",
        True,
    ),
    "go-repeated.txt": (2, "testdata.BenchmarkEncode/format=json-48", 1718e-9, *SECONDS),
    "go-two-packages.txt": (16, "csrf.BenchmarkUnmarshalitem-4:MB/s", 229.35, "MB/s", True),
    "jmh-params.json": (
        1,
        "org.openjdk.jmh.samples.JMHSample_01_HelloWorld.wellHelloThere[paramA=17, paramB=33]",
        3376238873.12,
        "ops/s",
        True,
    ),
    "jmh-six.json": (
        6,
        "com.github.guava.caffeine.cache.ComputeBenchmark.compute_spread[computeType=Guava]",
        32709984.76,
        "ops/s",
        True,
    ),
    "nanobench.json": (2, "std::knuth_b", 3.19013867e-08, *SECONDS),
    "pyperf-bytes.json": (1, "timeit", 7364608, "bytes", False),
    "pyperf-time.json": (1, "telco", 0.02250360, *SECONDS),
}
"""How many benchmarks each has, and one of them: its value, its unit, and whether more is better."""
REFUSED = {
    "catch2-console.txt": "Catch2's console output; pass `--reporter xml`",
    "machine.json": "JSON of no known format",
}


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_every_public_sample_is_read_or_refused_with_its_cause(tmp_path, newline):
    folder, copy = public_data("results"), tmp_path / "results"
    files = [file for part in ("harnesses", "asv") for file in (folder / part).rglob("*.*")]
    assert SAMPLES.keys() <= {file.name for file in files}
    for file in files:
        copy.write_text(file.read_text("utf-8"), "utf-8-sig", newline=newline)
        if file.name not in SAMPLES:
            with pytest.raises(NotMeasured, match=REFUSED.get(file.name, "one of asv's own files")):
                results_file.read_entries(copy)
            continue
        count, name, value, unit, higher = SAMPLES[file.name]
        figures = results_file.by_name(results_file.read_entries(copy))
        found = figures[name]
        assert (len(figures), found.value, found.unit) == (count, pytest.approx(value, rel=1e-6, abs=0), unit)
        assert higher is (found.higher_is_better or direction.higher_is_better(name, unit))
