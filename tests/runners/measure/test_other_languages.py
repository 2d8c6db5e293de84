"""Real runs of other harnesses, each with a planted slowdown. `init` writes the suites where it can."""

import importlib.util
import shutil
import sys

import pytest

from dgl_bot.config.pipeline import Pipeline
from dgl_bot.git import git
from dgl_bot.tools.init import pipeline
from dgl_bot.tools.init.checkout import Checkout
from tests.support.prerequisites import lacking

pytestmark = pytest.mark.thorough


def plant(project, path, text):
    for side, times in (("base", "1"), ("head", "3")):
        project.write(path, text.replace("TIMES", times), side)


def as_init_has_it(project, program):
    if not shutil.which(program):
        lacking(f"needs `{program}` on PATH")
    git(project.folder / "head", "init", "--quiet", "--template=")
    (suite,) = Pipeline.model_validate(
        pipeline.draft(Checkout(project.folder / "head"), False)
    ).suites.values()
    return {"kind": "command", "path": suite.path, "setup": suite.setup, "run": suite.run}


def slower(result):
    assert {row.verdict for row in result.benchmarks} <= {"slower", "unchanged", "inconclusive"}, result
    return {row.name.partition("-")[0]: row.ratio for row in result.benchmarks if row.verdict == "slower"}


def test_go(project):
    project.write("go.mod", "module example.org/sums\ngo 1.20\n")
    plant(
        project,
        "sum.go",
        "package sums\nfunc Sum() (s int) { for i := 0; i < 9000*TIMES; i++ { s ^= s*3 + i }; return }",
    )
    timed = "var S int\nfunc BenchmarkSum(b *testing.B) { for i := 0; i < b.N; i++ { S = Sum() } }"
    project.write("sum_test.go", f'package sums\nimport "testing"\n{timed}')
    found = slower(project.compare(**as_init_has_it(project, "go")))
    assert found.keys() == {"perf.sums.BenchmarkSum"}


def test_cargo(project):
    project.write("Cargo.toml", '[package]\nname = "sums"\nversion = "0.1.0"\nedition = "2021"\n')
    plant(
        project,
        "src/lib.rs",
        "pub fn sum() -> u64 { (0..9000 * TIMES).map(std::hint::black_box::<u64>).sum() }",
    )
    timed = "#[bench]\nfn sum(b: &mut test::Bencher) { b.iter(sums::sum) }"
    project.write("benches/it.rs", f"#![feature(test)]\nextern crate test;\n{timed}")
    result = project.compare(**as_init_has_it(project, "cargo"), env=[("RUSTC_BOOTSTRAP", "1")])
    assert slower(result).keys() == {"perf.sum"}


def test_pyperf(project):
    if not importlib.util.find_spec("pyperf"):
        lacking("needs pyperf")
    plant(project, "lib.py", "def work():\n    sum(range(20_000 * TIMES))\n")
    project.write("bench.py", "import lib, pyperf\npyperf.Runner().bench_func('work', lib.work)\n")
    run = f'"{sys.executable}" bench.py --processes 1 --values 5 --loops 20 -o "$DGL_RESULTS_FILE"'
    assert slower(project.compare(kind="command", path="", run=[run])).keys() == {"perf.work"}
