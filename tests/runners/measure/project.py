"""Two small checkouts in a temporary folder, and a plan that compares them."""

import sys
import textwrap
import time

import psutil

from dgl_runner.measure.driver import compare, list_benchmarks
from dgl_runner.measure.plan import Checkout, Plan
from dgl_runner.protocol import BenchmarkSuite, BenchmarkWork

PLAIN = """
    def test_plain(benchmark):
        benchmark.pedantic(len, args=("abc",))
"""


class Project:
    def __init__(self, folder):
        self.folder = folder
        self.said = []
        self.write("pytest.ini", "[pytest]\n")

    def write(self, path, text, sides=("base", "head")):
        for side in [sides] if isinstance(sides, str) else sides:
            file = self.folder / side / path
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_text(textwrap.dedent(text))

    def plan(self, selection=("all",), suites=None, other_suites=(), profile=False, **settings):
        # Other plugins of this interpreter would only slow the many starts down.
        variables = {
            "NOTES": str(self.folder / "notes"),
            "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",
            "PYTEST_PLUGINS": "pytest_benchmark.plugin,pytest_timeout",
        }
        suites = [
            BenchmarkSuite(name=name, **{"kind": "pytest-benchmark", "path": path, **settings})
            for name, path in (suites or {"perf": "perf"}).items()
        ]
        return Plan(
            work=BenchmarkWork(
                suites=suites, selection=list(selection), other_suites=list(other_suites), profile=profile
            ),
            base=Checkout(path=self.folder / "base", commit="b" * 40),
            head=Checkout(path=self.folder / "head", commit="c" * 40),
            python=sys.executable,
            scratch=self.folder / "scratch",
            variables=variables,
        )

    def compare(self, *args, **settings):
        return compare(self.plan(*args, **settings), self.said.append)

    def list(self, *args, **settings):
        return self.list_with_problems(*args, **settings)[0]

    def list_with_problems(self, *args, **settings):
        return list_benchmarks(self.plan(*args, **settings), self.said.append)

    def notes(self):
        """The words of each line that the suite appended to the file `$NOTES`."""
        file = self.folder / "notes"
        return [line.split() for line in file.read_text().splitlines()] if file.exists() else []


def by_name(result):
    return {row.name.rpartition(".")[2]: row for row in result.benchmarks}


def verdicts(result):
    return {name: row.verdict for name, row in by_name(result).items()}


def alive(pid):
    try:
        return psutil.Process(int(pid)).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def wait_until(condition):
    deadline = time.monotonic() + 90
    while not condition():
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.02)
