"""Runs a pytest-benchmark suite for the driver, as a pytest plugin."""

from __future__ import annotations

import hashlib
import os
from collections.abc import Generator
from pathlib import Path
from typing import Any

import pytest

from . import pytest_fixture
from .names import fit
from .worker import Worker

_MAX_MESSAGE_CHARS = 3000

# Options that suit a project's ordinary test runs, but would keep its benchmarks from being measured here.
_FORCED_OPTIONS: dict[str, object] = {
    "benchmark_enable": True,
    "benchmark_skip": False,
    "benchmark_cprofile": None,
    "numprocesses": 0,
    "dist": "no",
    "tx": [],
    "usepdb": False,
    "trace": False,
    "maxfail": 0,
    "color": "no",
    "tbstyle": "short",
    "randomly_seed": 0,
}


def _explain(report: Any) -> dict[str, str]:
    if hasattr(report, "wasxfail"):
        return {"status": "skipped", "message": f"Expected to fail. {report.wasxfail}".strip()}
    if report.skipped:
        reason = report.longrepr[2] if isinstance(report.longrepr, tuple) else report.longreprtext
        return {"status": "skipped", "message": reason.removeprefix("Skipped: ")[:_MAX_MESSAGE_CHARS]}
    text = report.longreprtext
    errors = [line[1:].strip() for line in text.splitlines() if line.startswith("E ")]
    crash = getattr(report.longrepr, "reprcrash", None)
    cause = crash.message if crash else "".join(errors[-1:])
    cause = cause.strip().partition("\n")[0][:300]
    return {"status": "failed", "message": f"{cause}\n{text[-_MAX_MESSAGE_CHARS:]}".strip()}


class _Plugin:
    def __init__(self, worker: Worker) -> None:
        self._worker = worker
        path = Path(worker.job["path"]).absolute()
        self._folder = path if path.is_dir() else path.parent
        self._problems: dict[str, dict[str, str]] = {}
        self._reports: list[Any] = []
        self._benchmark: Any = None

    def _module(self, path: Path) -> str:
        inside = self._folder in path.parents or path == self._folder
        parts = Path(os.path.relpath(path, self._folder if inside else Path.cwd())).parts
        return ".".join(parts).removesuffix(".py")

    def _name(self, item: pytest.Item) -> str:
        classes = [node.name for node in item.listchain() if isinstance(node, pytest.Class)]
        return fit(".".join([self._module(item.path), *classes, item.name]))

    @pytest.hookimpl(hookwrapper=True)
    def pytest_cmdline_main(self, config: pytest.Config) -> Generator[None, None, None]:
        if not hasattr(config.option, "benchmark_enable"):
            raise pytest.UsageError("pytest-benchmark is not installed, or is switched off.")
        for name, value in _FORCED_OPTIONS.items():
            if hasattr(config.option, name):
                setattr(config.option, name, value)
        pytest_fixture.install(self._worker)
        yield

    @pytest.hookimpl(optionalhook=True, tryfirst=True)
    def pytest_timeout_set_timer(self) -> bool:
        """Set no timer: a worker spends half of its life waiting. The suite's `timeout` ends a hang."""
        return True

    @pytest.hookimpl(hookwrapper=True)
    def pytest_make_collect_report(self, collector: pytest.Collector) -> Generator[None, Any, None]:
        report = (yield).get_result()
        if not report.passed:
            whole = isinstance(collector, pytest.Session)
            self._problems[fit("" if whole else self._module(collector.path))] = _explain(report)

    def pytest_runtest_call(self, item: Any) -> None:
        self._benchmark = item.funcargs.get("benchmark")

    def _digest(self) -> str | None:
        given = getattr(self._benchmark, "extra_info", {}).get("digest")
        return None if given is None else hashlib.sha256(ascii(given).encode()).hexdigest()

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        self._reports.append(report)

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtestloop(self, session: pytest.Session) -> bool:
        items: dict[str, pytest.Item] = {}
        for item in session.items:
            if "benchmark" in getattr(item, "fixturenames", ()):
                name = self._name(item)
                while name in items:
                    name += "~"
                items[name] = item
        self._worker.collected(list(items), self._problems)

        wanted = [items.get(name) for name in self._worker.job["names"]]
        following = iter([item for item in wanted if item is not None][1:])
        for found in wanted:
            self._worker.wait_for_turn()
            if found is None:
                self._worker.done("failed", "It was collected in one process, but not in the next.")
            else:
                self._run(found, next(following, None))
        return True

    def _run(self, item: pytest.Item, following: pytest.Item | None) -> None:
        self._reports.clear()
        self._benchmark = None
        item.ihook.pytest_runtest_protocol(item=item, nextitem=following)
        unusual = [report for report in self._reports if report.failed]
        unusual += [report for report in self._reports if not report.passed]
        if unusual:
            self._worker.done(**_explain(unusual[0]))
        else:
            self._worker.done("passed", digest=self._digest())


def main(worker: Worker) -> None:
    scratch = Path(worker.job["scratch"])
    arguments = [
        str(Path(worker.job["path"]).absolute()),
        *worker.job["args"],
        "-q",
        f"--basetemp={scratch / 'tmp'}",
        *("-o", "faulthandler_timeout=0"),
    ]
    pytest.main(arguments, plugins=[_Plugin(worker)])
