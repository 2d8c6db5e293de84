"""One pair of fresh interpreters, one for each side."""

import contextlib
import random
import time
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from dgl_runner.measure.preparation.sides import Site
from dgl_runner.measure.problems import Problem
from dgl_runner.measure.workers import Event, Worker, WorkerLost
from dgl_runner.protocol import BenchmarkSuite, Side
from dgl_runner.system import Guard

DEFAULT_TIMEOUT = 600.0
_LEAST_START_TIMEOUT = 120.0
_END_TIMEOUT = 10.0


class Pair:
    """A live worker for each of the given sides."""

    def __init__(self, suite: BenchmarkSuite, scratch: Path, guard: Guard) -> None:
        self._suite, self._scratch, self._guard = suite, scratch, guard
        self._timeout = suite.timeout or DEFAULT_TIMEOUT
        self._chance = random.Random()
        self._workers: dict[Side, Worker] = {}
        self.job: Event = {}
        self.start_seconds = 0.0
        self.collected: dict[Side, Event] = {}
        self.lost: dict[Side, Problem] = {}
        """Why a side's worker is gone. The pair is then of no further use."""

    @property
    def sides(self) -> list[Side]:
        return list(self._workers)

    def start(self, sites: Mapping[Side, Site], job: Event) -> None:
        suite, began, hash_seed = self._suite, time.monotonic(), self._chance.randrange(1, 2**32)
        self.job = {
            "path": suite.path,
            "timeout": self._timeout,
            "imports": suite.imports,
            "seed": self._chance.randrange(2**32),
            **job,
        }
        for side in self.shuffled(sites):
            own = self.job | {"folders": sites[side].folders}
            self._workers[side] = Worker(sites[side], hash_seed, own, self._scratch, self._guard)
        for side, worker in self._workers.items():
            try:
                event = worker.receive(max(self._timeout, _LEAST_START_TIMEOUT))
            except WorkerLost as error:
                self.lost[side] = error.problem
                continue
            if event["event"] == "collected":
                self.collected[side] = event
            else:
                self.lost[side] = Problem("unready", worker.output())
        self.start_seconds = time.monotonic() - began

    def expect(self, names: Sequence[tuple[str, int, int]]) -> None:
        """The benchmarks that may be run, in order. Each has its place among its function's, and how many."""
        for worker in self._workers.values():
            worker.send(do="expect", names=names)

    def ask(
        self, problems: dict[Side, Problem], sides: Iterable[Side], expected: str, **order: object
    ) -> dict[Side, Event]:
        """Gives the expected answers. Any other becomes that side's problem, and it is asked no more."""
        asked = self.shuffled(side for side in sides if side not in problems)
        for side in asked:
            self._workers[side].send(**order)
        answers = {}
        for side in asked:
            worker = self._workers[side]
            try:
                event = worker.receive(self._timeout, slowed=2 if order.get("shared") else 1)
                if event["event"] == "ended":
                    raise WorkerLost(f"It stopped the whole suite.\n{worker.output()}")
            except WorkerLost as error:
                worker.close()
                self.lost[side] = problems[side] = error.problem
                continue
            if event["event"] == "done" and event["status"] != "passed":
                problems[side] = Problem(event["status"], event["message"])
            elif event["event"] == expected:
                answers[side] = event
            else:
                problems[side] = Problem("skipped", "It passed without timing anything.")
        return answers

    def traces(self) -> dict[Side, list[Event]]:
        return {side: worker.traces() for side, worker in self._workers.items()}

    def shuffled(self, sides: Iterable[Side]) -> list[Side]:
        listed = list(sides)
        self._chance.shuffle(listed)
        return listed

    def finish(self) -> None:
        """Let the workers tidy up."""
        alive = [worker for side, worker in self._workers.items() if side not in self.lost]
        for worker in alive:
            worker.send(do="end")
        for worker in alive:
            with contextlib.suppress(WorkerLost):
                worker.receive(self._timeout + _END_TIMEOUT)

    def close(self) -> None:
        for worker in self._workers.values():
            worker.close()
