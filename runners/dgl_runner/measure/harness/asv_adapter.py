"""Runs an asv suite for the driver. asv's runner knows the suite's conventions; the timing is ours."""

from __future__ import annotations

import contextlib
import hashlib
import json
import os
import pickle
import re
import shutil
import statistics
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

from . import lazy
from .asv_discovery import Case, Discovery, offer
from .clock import Stopwatch, now, system
from .isolation import isolated
from .outcomes import MAX_UNIT_CHARS, NotMeasured, Value, explain, usable
from .worker import Worker

_SLOW_SETUP = 0.001
"""Seconds. With a slower one, a pair has time for too few calls to time a very short one."""
_TOO_SHORT = 1e-4
"""Seconds. Just after a set-up, so short a call is lost among cold caches and the reading of the clock."""
_SETTING = re.compile(r'^(?:[^/\n]*[{,])?\s*"(project|repo_subdir)"\s*:\s*"([^"]*)"', re.MULTILINE)
_MOST_IN_A_BATCH = 10_000
_DROWNED = "It is too short to be timed well after each `setup`. With a `number`, that many calls follow one."


def _seconds(timeout: Any) -> float | None:
    if timeout is None:
        return None
    if not isinstance(timeout, (int, float)) or not timeout > 0:
        raise NotMeasured(
            "failed", f"Its `timeout` must be a number of seconds above zero, not {timeout!r:.100}."
        )
    return float(timeout)


def _number(result: Any) -> float:
    if isinstance(result, dict) and result.get("samples"):
        return statistics.median(map(_number, result["samples"]))
    if hasattr(result, "__float__"):
        with contextlib.suppress(TypeError, ValueError, RuntimeError):  # An array or a tensor of several.
            return usable(float(result))
    raise NotMeasured("failed", f"It returned {result!r:.100}, which is not a number.")


class _Run:
    """One benchmark, with one combination of its parameters."""

    def __init__(self, worker: Worker, case: Case) -> None:
        self._worker, self._benchmark = worker, case.benchmark
        self._kind = type(case.benchmark).__name__
        self._cache: Path | None = None
        if case.combination is not None:
            case.benchmark.set_param_idx(case.combination)

    def serve(self) -> None:
        worker, benchmark = self._worker, self._benchmark
        if self._skipped():
            raise NotMeasured("skipped", "Its `skip_params` has these parameters.")
        if benchmark.setup_cache_key is not None:
            self._cache = self._make_cache()
        worker.limit(_seconds(benchmark.timeout))
        if self._kind == "TimeBenchmark":
            self._in_a_process(self._time)
        else:
            worker.serve_values(self._value, None if worker.job["forks"] else 1)

    def _skipped(self) -> bool:
        return tuple(self._benchmark._current_params) in self._benchmark._skip_tuples

    def _make_cache(self) -> Path:
        """Once per side for the whole comparison. So is a failure, which may have cost a time-out."""
        worker, benchmark = self._worker, self._benchmark
        key = hashlib.sha256(
            f"{benchmark.setup_cache_key} {worker.job['forks']} {worker.job['own_files']}".encode()
        ).hexdigest()[:16]
        cache = Path(worker.job["lasting"], worker.job["side"], key)
        problem = cache / "problem.json"

        def make() -> None:
            (cache / "value.pickle").write_bytes(pickle.dumps(benchmark.do_setup_cache()))

        # It may have failed only for the tracer's slowness.
        if problem.exists() and (cache / "traced").exists() and not worker.job.get("trace"):
            shutil.rmtree(cache)
        if not cache.exists():
            worker.limit(_seconds(benchmark.setup_cache_timeout or benchmark.timeout))
            (cache / "work").mkdir(parents=True)
            if worker.job.get("trace"):
                (cache / "traced").touch()
            problem.write_text(json.dumps(NotMeasured("aborted", "It crashed or hung.").fields()))
            try:
                isolated(worker, make, cache / "work", seed=0)
                problem.unlink()
            except NotMeasured as error:
                problem.write_text(json.dumps(error.fields()))
        if problem.exists():
            found = json.loads(problem.read_text())
            status = "unready" if found["status"] == "failed" else found["status"]
            raise NotMeasured(status, f"In `setup_cache`: {found['message']}")
        return cache

    def _in_a_process(self, work: Callable[[], object]) -> Any:
        """Between `setup` and `teardown`. Files that `setup_cache` wrote are in the working folder."""
        benchmark, cache = self._benchmark, self._cache

        def prepared() -> object:
            if cache is not None:
                benchmark.set_cache(pickle.loads((cache / "value.pickle").read_bytes()))
            self._set_up()
            try:
                return work()
            finally:
                benchmark.do_teardown()

        folder = cache and cache / "work"
        if folder and self._is_cold():  # It may use those files up.
            shutil.rmtree(copy := Path(self._worker.job["scratch"], "cache"), ignore_errors=True)
            folder = shutil.copytree(folder, copy, symlinks=True)
        return isolated(self._worker, prepared, folder, self._worker.job["seed"], [benchmark._setup_cache])

    def _is_cold(self) -> bool:
        """Whether it asks for a fixed number of calls without a warm-up."""
        benchmark = self._benchmark
        return self._kind == "TimeBenchmark" and benchmark.number >= 1 and benchmark.warmup_time == 0

    def _set_up(self) -> None:
        # asv's `do_setup` would swallow the reason for a skip.
        try:
            for setup in self._benchmark._setups:
                lazy.finish(setup(*self._benchmark._build_params()))
        except NotImplementedError:
            raise
        except Exception as error:
            raise explain(error, in_set_up=True) from None

    def _time(self) -> None:
        worker, benchmark = self._worker, self._benchmark
        arguments = benchmark._build_params()
        benchmark._load_vars()  # `setup` may have set them.
        has_hooks, used = bool(benchmark._setups or benchmark._teardowns), False

        def in_a_row(count: int) -> Stopwatch:
            watch = Stopwatch(disable_gc=True)
            watch.time(benchmark.func, arguments, {}, count)
            return watch

        def prepare() -> None:
            nonlocal used
            if used:
                benchmark.do_teardown()
                self._set_up()
            used = False

        def each_after_a_set_up(count: int) -> Stopwatch:
            nonlocal used
            watch = Stopwatch(disable_gc=True)
            for _ in range(count):
                prepare()
                used = True
                calls = min(benchmark.number, _MOST_IN_A_BATCH) if worker.batched else 1
                watch.time(benchmark.func, arguments, {}, calls)
            return watch

        worker.batched = False
        if self._is_cold():
            # One sample of all its calls, so that the first is not trimmed away.
            repeat = benchmark.repeat if isinstance(benchmark.repeat, int) else benchmark.repeat[0]
            calls, sample = benchmark.number * max(1, repeat), each_after_a_set_up if has_hooks else in_a_row
            worker.serve(lambda _: sample(calls), 1)
        elif not has_hooks:
            in_a_row(1)
            worker.serve(in_a_row)
        else:
            each_after_a_set_up(1)
            batches, note = False, ""
            if worker.warming_up:
                began = now()
                is_short = each_after_a_set_up(1).wall < _TOO_SHORT
                note = _DROWNED if is_short and benchmark.number == 0 and now() - began > _SLOW_SETUP else ""
                batches = is_short and benchmark.number > 1 and self._can_repeat(in_a_row)
            worker.serve(each_after_a_set_up, None, note, batches, prepare)

    def _can_repeat(self, in_a_row: Callable[[int], object]) -> bool:
        """False if it has used its input up."""
        with contextlib.suppress(Exception):
            in_a_row(min(self._benchmark.number, _MOST_IN_A_BATCH))
            return True
        return False

    def _value(self) -> Value:
        """Each comes from a new process, so that a benchmark is called once in it, as under asv."""
        began = now()
        value = self._in_a_process(self._profiled_call)
        unit = str(self._benchmark.unit)[:MAX_UNIT_CHARS]
        cost = self._kind in ("TimerawBenchmark", "MemBenchmark", "PeakMemBenchmark")
        return Value(value, unit, cost, now() - began)

    def _profiled_call(self) -> Any:
        if not self._worker.job.get("profile") or self._kind != "TrackBenchmark":
            return self._call()
        with self._worker.profiled():
            return Stopwatch(disable_gc=False).time(self._call, (), {}, 1, keep=True)

    def _call(self) -> float:
        benchmark = self._benchmark
        if self._kind == "TimerawBenchmark":
            benchmark._load_vars()
            number = max(1, benchmark.number)
            return _number(benchmark._get_timer(*benchmark._build_params()).timeit(number) / number)
        function, arguments = benchmark.func, benchmark._build_params()
        if self._kind == "MemBenchmark":
            from pympler.asizeof import asizeof

            # asv counts only what a shallow copy would add, which leaves out all that an object holds.
            return _number(asizeof(lazy.finish(function(*arguments))))  # type: ignore[no-untyped-call]
        benchmark.func = lambda *given: lazy.finish(function(*given), keep=False)
        value = _number(benchmark.do_run())
        if self._kind == "PeakMemBenchmark":
            return (system.peak_memory() or value) - self._worker.ballast_bytes
        return value


def _variables_of_asv(checkout: Path, path: Path) -> dict[str, str]:
    """Suites use these to find their data. The suite's `env` may have set them otherwise."""
    folders = [each for each in (path, *path.parents) if each.is_relative_to(checkout)]
    file = next((file for folder in folders for file in folder.glob("asv.conf.json*")), None)
    settings = dict(_SETTING.findall(file.read_text("utf-8-sig", "replace"))) if file else {}
    kind = "existing" if sys.prefix == sys.base_prefix else "virtualenv"
    variables = {
        "ASV": "true",
        "ASV_COMMIT": os.environ.get("GIT_COMMIT", ""),
        "ASV_PROJECT": settings.get("project", ""),
        "ASV_BUILD_DIR": str(checkout / settings.get("repo_subdir", "")),
        "ASV_CONF_DIR": str(file.parent if file else checkout),
        "ASV_ENV_NAME": "{}-py{}.{}".format(kind, *sys.version_info),
        "ASV_ENV_TYPE": kind,
        "ASV_ENV_DIR": sys.prefix,
    }
    return {name: os.environ.get(name, value) for name, value in variables.items()}


def _leave_the_checkout(worker: Worker) -> None:
    """Move to an empty folder, from which this process and its children still import the side's code."""
    paths = [
        str(Path(each).absolute()) for each in os.environ.get("PYTHONPATH", "").split(os.pathsep) if each
    ]
    if worker.job["venv"]:
        # The sources would hide the package that was built from them.
        sys.path.remove(str(Path.cwd()))
    else:
        paths.insert(0, str(Path.cwd()))
    package, offered = Path.cwd() / worker.job["package"], Path(worker.job["scratch"], "packages")
    offer({**worker.job["lent"], package.name: str(package.parent)}, offered)
    os.environ["PYTHONPATH"] = os.pathsep.join([str(offered), *paths])
    os.chdir(tempfile.mkdtemp(prefix="work-", dir=worker.job["scratch"]))


def main(worker: Worker) -> None:
    job, checkout = worker.job, Path.cwd()
    path = (checkout / job["path"]).resolve()
    os.environ.update(_variables_of_asv(checkout, path))
    _leave_the_checkout(worker)
    try:
        found = Discovery(checkout / job["package"], path, worker)
        cases, problems = found.cases, found.problems
    except NotMeasured as problem:
        cases, problems = {}, {"": problem.fields()}
    untimed = [name for name, case in cases.items() if type(case.benchmark).__name__ != "TimeBenchmark"]
    worker.collected({name: case.module for name, case in cases.items()}, problems, untimed)
    for case in worker.wanted(cases):
        if not worker.wait_for_turn():
            break
        try:
            if case is None:
                raise NotMeasured("unready", "It was collected in one process, but not in the next.")
            _Run(worker, case).serve()
            worker.done("passed")
        except NotMeasured as problem:
            worker.done(**problem.fields())
