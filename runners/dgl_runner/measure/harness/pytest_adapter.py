"""Runs a pytest-benchmark or pytest-codspeed suite for the driver, as a pytest plugin."""

from __future__ import annotations

import hashlib
import os
import re
import unittest
from collections.abc import Generator
from functools import partial, wraps
from pathlib import Path
from typing import Any

import pytest

from . import pytest_fixture
from .names import distinct, fit
from .outcomes import status_of
from .worker import Worker

_MAX_MESSAGE_CHARS = 3000
_NAMES = ("benchmark", "codspeed_benchmark")
"""Of the fixtures, and of the markers."""
_LEFT_OUT = re.compile(r"\bnot\s+(?:codspeed_)?benchmark\b")
_DESELECTED = (
    "pytest's options or a `conftest.py` deselect it. To measure it, select it in the suite's `args`."
)

# Options that suit a project's ordinary test runs, but would keep its benchmarks from being measured here.
_FORCED_OPTIONS: dict[str, object] = {
    "benchmark_enable": True,
    "benchmark_skip": False,
    "benchmark_cprofile": None,
    "codspeed": False,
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


def _asks_for_fixture(function: Any) -> bool:
    code = getattr(function, "__code__", None)
    return (
        code is not None and "getfixturevalue" in code.co_names and any(n in code.co_consts for n in _NAMES)
    )


def _fixtures(item: Any) -> list[Any]:
    chains = getattr(getattr(item, "_fixtureinfo", None), "name2fixturedefs", {}).values()
    return [definition for chain in chains for definition in chain]


def _uses_fixture(item: Any) -> bool:
    if any(name in getattr(item, "fixturenames", ()) for name in _NAMES):
        return True
    functions = [getattr(item, "function", None), *(each.func for each in _fixtures(item))]
    return any(map(_asks_for_fixture, functions))


def _is_benchmark(item: pytest.Item) -> bool:
    return any(map(item.get_closest_marker, _NAMES)) or _uses_fixture(item)


def _explain(report: Any, status: str) -> dict[str, str]:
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
    return {"status": status, "message": f"{cause}\n{text[-_MAX_MESSAGE_CHARS:]}".strip()}


class _Plugin:
    def __init__(self, worker: Worker) -> None:
        self._worker = worker
        path = Path(worker.job["path"]).absolute()
        self._folder = path if path.is_dir() else path.parent
        self._problems: dict[str, dict[str, str]] = {}
        self._reports: list[Any] = []
        self._statuses: list[str] = []
        self._collected: list[pytest.Item] = []
        """Also those that are then deselected."""
        self._fixture = pytest_fixture.Takeover(worker)

    def _module(self, path: Path) -> str:
        inside = self._folder in path.parents or path == self._folder
        parts = Path(os.path.relpath(path, self._folder if inside else Path.cwd())).parts
        return ".".join(parts).removesuffix(".py")

    def _name(self, item: pytest.Item) -> str:
        classes = [node.name for node in item.listchain() if isinstance(node, pytest.Class)]
        return self._worker.name(".".join([self._module(item.path), *classes, item.name]))

    @pytest.hookimpl(hookwrapper=True)
    def pytest_cmdline_main(self, config: pytest.Config) -> Generator[None, None, None]:
        has_benchmark, has_codspeed = (
            hasattr(config.option, name) for name in ("benchmark_enable", "codspeed")
        )
        if not (has_benchmark or has_codspeed):
            raise pytest.UsageError("pytest-benchmark is not installed, or is switched off.")
        if not any(argument.startswith("-m") for argument in self._worker.job["args"]):
            # Like `--benchmark-skip`, that is meant for ordinary test runs.
            config.option.markexpr = _LEFT_OUT.sub("not _dgl_nothing", config.option.markexpr)
        for name, value in _FORCED_OPTIONS.items():
            if hasattr(config.option, name):
                setattr(config.option, name, value)
        os.environ.pop("CODSPEED_ENV", None)
        if has_benchmark:
            self._fixture.of_pytest_benchmark()
        if has_codspeed:
            self._fixture.of_codspeed()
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
            self._problems[fit("" if whole else self._module(collector.path))] = _explain(report, "unready")

    @pytest.hookimpl(tryfirst=True)
    def pytest_ignore_collect(self, collection_path: Path) -> bool | None:
        is_below = self._folder in collection_path.parents and collection_path.name != "__init__.py"
        return True if is_below and not self._worker.needs(self._module(collection_path)) else None

    def pytest_itemcollected(self, item: pytest.Item) -> None:
        self._collected.append(item)

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_setup(self, item: pytest.Item) -> None:
        for marker in item.iter_markers("benchmark"):
            # pytest-codspeed's, which pytest-benchmark refuses.
            marker.kwargs.pop("max_rounds", None)  # type: ignore[attr-defined]

    @pytest.hookimpl(tryfirst=True)
    def pytest_pyfunc_call(self, pyfuncitem: pytest.Function) -> bool | None:
        """With a marker and no fixture, the whole test is timed."""
        if _uses_fixture(pyfuncitem):
            return None
        arguments = {name: pyfuncitem.funcargs[name] for name in pyfuncitem._fixtureinfo.argnames}
        self._fixture.time(partial(pyfuncitem.obj, **arguments))
        return True

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_call(self, item: Any) -> None:
        """unittest calls its tests by itself."""
        if issubclass(getattr(item, "cls", None) or object, unittest.TestCase) and not _uses_fixture(item):
            method = item.obj
            item.obj = wraps(method)(lambda: self._fixture.time(method))

    def _digest(self) -> str | None:
        given = getattr(self._fixture.last, "extra_info", {}).get("digest")
        return None if given is None else hashlib.sha256(ascii(given).encode()).hexdigest()

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_makereport(self, call: pytest.CallInfo[None]) -> None:
        if call.excinfo:
            self._statuses.append(status_of(call.excinfo.value, in_set_up=call.when == "setup"))

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        self._reports.append(report)

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtestloop(self, session: pytest.Session) -> bool:
        items: dict[str, pytest.Item] = {}
        for item in filter(_is_benchmark, dict.fromkeys([*session.items, *self._collected])):
            items[distinct(self._name(item), items)] = item
        self._worker.collected(
            {name: self._module(item.path) for name, item in items.items()}, self._problems
        )

        wanted, selected = self._worker.wanted(items), set(session.items)
        following = iter([item for item in wanted if item in selected][1:])
        for found in wanted:
            if not self._worker.wait_for_turn():
                break
            if found is None:
                self._worker.done("unready", "It was collected in one process, but not in the next.")
            elif found not in selected:
                self._worker.done("skipped", _DESELECTED)
            else:
                self._run(found, next(following, None))
        return True

    def _run(self, item: pytest.Item, following: pytest.Item | None) -> None:
        self._reports, self._statuses, self._fixture.last = [], [], None
        with self._worker.traced(each.func for each in _fixtures(item) if each.scope != "function"):
            item.ihook.pytest_runtest_protocol(item=item, nextitem=following)
        unusual = [report for report in self._reports if report.failed]
        unusual += [report for report in self._reports if not report.passed]
        if unusual:
            self._worker.done(**_explain(unusual[0], next(iter(self._statuses), "failed")))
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
