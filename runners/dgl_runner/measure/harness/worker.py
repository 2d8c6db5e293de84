"""One side of a pair. It finds a suite's benchmarks, then runs those that it is told to, sample by sample.

    driver                          worker
    the job                         collected {modules, problems, origins, untimed}
    the names to run
    for each of them, until `end`:
      run {warm_up}                 ready {rounds, note, batches, prepares, core}, or done
      sample {count, core}, often   sample {calls, wall, net, others, core, ...}, or done
      finish                        done {status, message, digest}
    end                             ended

A benchmark that reports its own values is `ready {values: true}`, and its samples are
`{value, unit, cost, wall}`. Before any answer, `limit {seconds}` replaces the time limit until `done`.
A side that is `ready {batches: true}` can make several calls after one set-up, and does so for
`sample {batched: true}`. One that `prepares` answers `prepare` with `prepared`, once the set-up of its next
call is made. With `sample {shared: true}` it stays on `core`, where the other side runs at the same time.
In a job with `memory`, a timed benchmark reports values too: the peaks of its calls. In one with `trace`,
`trace` events precede `collected` and each `done`. In one with `profile`, they hold the profiles.

An adapter is a module with `main(worker)`, which calls the methods of `Worker` in that order.
"""

from __future__ import annotations

import atexit
import contextlib
import gc
import importlib
import importlib.util
import mmap
import os
import random
import sys
import traceback
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, TypeVar

from .channel import Channel
from .clock import Stopwatch, busy_clock, now, system
from .names import by_function, stable
from .outcomes import Value
from .seeds import Seeds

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


@contextlib.contextmanager
def _observed_by(observer: Callable[[Callable[[], Any]], Any]) -> Iterator[None]:
    Stopwatch.observer = observer
    try:
        yield
    finally:
        Stopwatch.observer = None


class Worker:
    def __init__(self, events: int) -> None:
        self._ballast, self.ballast_bytes = _scramble_memory()
        self._channel = Channel(events)
        self._seeds = Seeds()
        self._may_serve = False
        self.batched = self.warming_up = False
        self.job = self._channel.receive()
        self._checkout = Path.cwd()
        # As `python -m` does.
        sys.path.insert(0, str(self._checkout))
        # The same in every process, since parameters drawn at random become part of a benchmark's name.
        self._seeds.seed(0)
        if self.job.get("profile") or self.job.get("memory"):
            from . import threads

            threads.await_observers()
        self._tracer = None
        if self.job.get("trace"):
            from .tracing import Tracer

            self._tracer, Stopwatch.pauses_tracers = Tracer(), False
            self._tracer.start(importing=True)

    def name(self, given: str) -> str:
        """As it is on either side."""
        return stable(given, self.job["folders"])

    def needs(self, module: str) -> bool:
        """Whether a module, or a folder of them, may hold a benchmark that is to run."""
        wanted = self.job["modules"]
        return wanted is None or not module or any(f"{each}.".startswith(f"{module}.") for each in wanted)

    def collected(
        self, modules: Mapping[str, str], problems: dict[str, dict[str, str]], untimed: Iterable[str] = ()
    ) -> None:
        """`modules` has each benchmark's. `problems` explains each module that gave no benchmarks.

        The `untimed` report their own values.
        """
        origins = {package: _origins(package) for package in self.job["packages"]}
        if self._tracer:
            self._channel.send("trace", **self._tracer.stop())
        self._channel.send(
            "collected", modules=modules, problems=problems, origins=origins, untimed=[*untimed]
        )
        # What is loaded by now stays. A collection would only walk through it, and in a fork copy its pages.
        gc.freeze()

    def wanted(self, found: Mapping[str, _T]) -> list[_T | None]:
        """Those that the driver names. One whose name varies, with the time say, is known by its place."""
        groups = by_function(found)

        def find(name: str, place: int, siblings: int) -> _T | None:
            group = groups.get(name.partition("[")[0], [])
            return found.get(name if name in found or len(group) != siblings else group[place])

        return [find(*each) for each in self._channel.receive().get("names", ())]

    def wait_for_turn(self) -> bool:
        """False if there is to be none."""
        # Any other order was meant for a child that died while it waited.
        while (order := self._channel.receive())["do"] not in ("run", "end"):
            pass
        self.seed(self.job["seed"])
        self._may_serve, self.warming_up = True, order.get("warm_up", False)
        return bool(order["do"] == "run")

    def seed(self, seed: int) -> None:
        self._seeds.seed(seed)

    @contextlib.contextmanager
    def traced(self, relied_on: Iterable[Any] = ()) -> Iterator[None]:
        """Around a benchmark with its set-up, in the process that runs them."""
        if self._tracer:
            self._tracer.start()
        try:
            yield
        finally:
            if self._tracer:
                self._channel.send("trace", **self._tracer.stop(relied_on))

    def limit(self, seconds: float | None) -> None:
        """Start the time limit anew. None is the suite's own."""
        self._channel.send("limit", seconds=seconds)

    @contextlib.contextmanager
    def profiled(self) -> Iterator[list[int]]:
        """Around stopwatches, whose numbers of calls go into the list. With `py_spy`, that samples them."""
        calls: list[int] = []
        if not self.job.get("profile"):
            yield calls
        elif self.job.get("py_spy"):
            from .native import sampled

            with sampled(self.job["py_spy"], Path(self.job["scratch"])) as report:
                yield calls
            self._channel.send("trace", **report)
        else:
            from .profiling import Profiler

            with _observed_by((profiler := Profiler()).observe):
                yield calls
            self._channel.send("trace", **profiler.report(max(1, sum(calls))))

    def serve(
        self,
        sample: Callable[[int], Stopwatch],
        rounds: int | None = None,
        note: str = "",
        batches: bool = False,
        prepare: Callable[[], None] | None = None,
    ) -> None:
        """Take samples until the driver has enough. `rounds` limits the sum of their counts."""
        if not self._may_serve:  # A plugin is running the test again.
            return
        self._may_serve = False
        if self.job.get("memory"):
            self._serve_peaks(sample, rounds)
            return
        facts = {"note": note, "batches": batches, "prepares": bool(prepare), "core": system.current_core()}
        with self.profiled() as calls:
            self._channel.send("ready", rounds=rounds, **facts)
            while (order := self._channel.receive())["do"] != "finish":
                if order["do"] == "prepare":
                    began = busy_clock()
                    if prepare:
                        prepare()
                    self._channel.send("prepared", spent=busy_clock() - began)
                else:
                    reading = self._sample(sample, order)
                    calls.append(reading["calls"])
                    self._channel.send("sample", **reading)

    def _sample(self, sample: Callable[[int], Stopwatch], order: dict[str, Any]) -> dict[str, Any]:
        self.batched, began = order["batched"], busy_clock()
        with system.on_core(order["core"], stay=order["shared"]):
            watch = sample(order["count"])
            core = system.current_core()
        watch.settle()
        return {
            "calls": watch.calls,
            "timings": watch.timings,
            "wall": watch.wall,
            "net": watch.net if watch.net_known else None,
            "slept": watch.slept,
            "others": watch.others,
            "spent": busy_clock() - began,
            "core": core,
        }

    def _serve_peaks(self, sample: Callable[[int], Stopwatch], rounds: int | None) -> None:
        from .memory import Meter

        def peak() -> Value:
            meter, began = Meter(), now()
            with _observed_by(meter.observe):
                sample(1)
            return Value(meter.peak, "bytes", cost=True, wall=now() - began)

        if rounds and rounds > 1:  # Nothing may have warmed it up.
            sample(1)
        self.serve_values(peak, rounds)

    def serve_values(self, sample: Callable[[], Value], rounds: int | None = None) -> None:
        """Like `serve`, for a benchmark that reports its own values, one in each sample."""
        self._channel.send("ready", rounds=rounds, values=True)
        while self._channel.receive()["do"] == "sample":
            self._channel.send("sample", **sample()._asdict())

    def done(self, status: str, message: str = "", digest: str | None = None) -> None:
        self._channel.send("done", status=status, message=message, digest=digest)

    def end(self) -> None:
        self._channel.send("ended")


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
