"""One side of a pair. It finds a suite's benchmarks, then runs those that it is told to, sample by sample.

    driver                          worker
    the job                         collected {names, problems, origins, ...}
    for each name in the job:
      run                           ready {rounds, note, batches}, or done
      sample {count, core}, often   sample {calls, wall, net, others, core}, or done
      finish                        done {status, message, digest}
                                    ended {libraries}

A benchmark that reports its own values is `ready {values: true}`, and its samples are
`{value, unit, cost, wall}`. Before any answer, `limit {seconds}` replaces the time limit until `done`.
A side that is `ready {batches: true}` can make several calls after one set-up, and does so for
`sample {batched: true}`. In a job with `profile`, each sample also has a `profile`.

An adapter is a module with `main(worker)`, which calls the methods of `Worker` in that order.
"""

from __future__ import annotations

import atexit
import contextlib
import importlib
import importlib.util
import mmap
import os
import random
import sys
import traceback
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, TypeVar

from .channel import Channel
from .clock import Stopwatch, system
from .libraries import Libraries
from .names import by_function, stable
from .outcomes import Value
from .profiling import Profiler

_T = TypeVar("_T")


def _scramble_memory() -> tuple[list[object], int]:
    """Shift later allocations by chance, or a longer path would give one side the same luck each time."""
    chance = random.Random()
    small = [bytes(chance.randrange(1, 480)) for _ in range(chance.randrange(2000))]
    large = [bytearray(chance.randrange(512, 60_000)) for _ in range(chance.randrange(1, 40))]
    mapped = mmap.mmap(-1, mmap.PAGESIZE * chance.randrange(1, 512))
    return [small[::2], large, mapped], sum(map(len, large)) + sum(map(len, small[::2]))


def _origins(package: str) -> list[str]:
    """The files or folders that a package was, or would be, imported from."""
    try:
        spec = importlib.util.find_spec(package)
    except Exception:  # A dotted name imports its parents, which are the project's code.
        return []
    if spec is None:
        return []
    if spec.origin:
        return [spec.origin]
    return list(spec.submodule_search_locations or [])


class Worker:
    def __init__(self, events: int) -> None:
        self._ballast, self.ballast_bytes = _scramble_memory()
        self._channel = Channel(events)
        self._import_path = list(sys.path)
        self._libraries = Libraries()
        self._may_serve = False
        self.batched = False
        self.job = self._channel.receive()
        self._checkout = Path.cwd()
        # As `python -m` does.
        sys.path.insert(0, str(self._checkout))
        # The same in every process, since parameters drawn at random become part of a benchmark's name.
        self._libraries.seed(0)

    def name(self, given: str) -> str:
        """As it is on either side."""
        return stable(given, self.job["folders"])

    def wanted(self, found: Mapping[str, _T]) -> list[_T | None]:
        """Those that the job names. One whose name varies, with the time say, is known by its place."""
        groups = by_function(found)

        def find(name: str, place: int, siblings: int) -> _T | None:
            group = groups.get(name.partition("[")[0], [])
            return found.get(name if name in found or len(group) != siblings else group[place])

        return [find(name, *place) for name, place in zip(self.job["names"], self.job["places"])]  # noqa: B905

    def collected(self, names: list[str], problems: dict[str, dict[str, str]]) -> None:
        """`problems` has a status and a message for each module that gave no benchmarks."""
        self._channel.send(
            "collected",
            names=names,
            problems=problems,
            origins={package: _origins(package) for package in self.job["packages"]},
            import_path=self._import_path,
            libraries=self._libraries.report(),
        )

    def wait_for_turn(self) -> None:
        # Any other order was meant for a child that died while it waited.
        while self._channel.receive()["do"] != "run":
            pass
        self.seed(self.job["seed"])
        self._may_serve = True

    def seed(self, seed: int) -> None:
        self._libraries.seed(seed)

    def set_variables(self, variables: dict[str, str]) -> None:
        self._libraries.set_variables(variables)

    def limit(self, seconds: float | None) -> None:
        """Start the time limit anew. None is the suite's own."""
        self._channel.send("limit", seconds=seconds)

    def profiler(self) -> Profiler | None:
        """A new one, if the job asks for profiles."""
        if not self.job.get("profile"):
            return None
        homes = [(self._checkout, self._checkout)]
        for package in self.job["imports"]:
            for origin in map(Path, _origins(package)):
                home = origin.parent if origin.stem == "__init__" else origin
                homes.append((home, home.parents[package.count(".")]))
        return Profiler(homes)

    def serve(
        self,
        sample: Callable[[int], Stopwatch],
        rounds: int | None = None,
        note: str = "",
        batches: bool = False,
    ) -> None:
        """Take samples until the driver has enough. `rounds` limits the sum of their counts."""
        if not self._may_serve:  # A plugin is running the test again.
            return
        self._may_serve = False
        self._channel.send("ready", rounds=rounds, note=note, batches=batches)
        while (order := self._channel.receive())["do"] == "sample":
            if order["core"] is not None:
                system.move_to(order["core"])
            self.batched, profiler = order["batched"], self.profiler()
            Stopwatch.wrap = profiler.around if profiler else None
            watch = sample(order["count"])
            Stopwatch.wrap = None
            core = system.current_core()
            watch.settle()
            net = watch.net if watch.net_known else None
            self._channel.send(
                "sample",
                calls=watch.calls,
                wall=watch.wall,
                net=net,
                others=watch.others,
                core=core,
                profile=profiler and profiler.report(watch.calls),
            )

    def serve_values(self, sample: Callable[[], Value], rounds: int | None = None) -> None:
        """Like `serve`, for a benchmark that reports its own values, one in each sample."""
        self._channel.send("ready", rounds=rounds, values=True)
        while self._channel.receive()["do"] == "sample":
            self._channel.send("sample", **sample()._asdict())

    def done(self, status: str, message: str = "", digest: str | None = None) -> None:
        self._channel.send("done", status=status, message=message, digest=digest)

    def end(self) -> None:
        self._channel.send("ended", libraries=self._libraries.report())


def main(events: str) -> None:
    try:
        worker = Worker(int(events))
        adapter: Any = importlib.import_module(f".{worker.job['adapter']}", __package__)
        adapter.main(worker)
        atexit._run_exitfuncs()
        worker.end()
    except ModuleNotFoundError as error:
        print(f"The interpreter `{sys.executable}` lacks `{error.name}`.", file=sys.stderr)
    except BaseException:
        traceback.print_exc()
    finally:
        for stream in (sys.stdout, sys.stderr):
            with contextlib.suppress(Exception):
                stream.flush()
        # Taking the interpreter apart would be slow with torch loaded, and would wait for stray threads.
        os._exit(1)
