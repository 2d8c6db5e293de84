"""One pair of fresh processes, which take turns at each benchmark."""

import contextlib
import math
import random
import time
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from dgl_runner.measure.direction import tidy_unit
from dgl_runner.measure.harness.units import factor
from dgl_runner.measure.periodic import one_sided_spikes
from dgl_runner.measure.preparation.sides import Site
from dgl_runner.measure.problems import Problem
from dgl_runner.measure.workers import Event, Launch, Worker, WorkerLost
from dgl_runner.protocol import BenchmarkSuite, Side
from dgl_runner.system import Guard

DEFAULT_TIMEOUT = 600.0
SAMPLE_SECONDS = 0.003
"""Short, so that the machine changes little between a sample and its partner."""
SECONDS_PER_PAIR = 0.08
"""How long one pair samples one benchmark, unless a single block takes longer."""
WALL_SAMPLE_SECONDS = 0.015
WALL_SECONDS_PER_PAIR = 0.4
"""Wall time needs more of both: each sample begins with waking threads, wherever they land."""
MAX_BLOCKS = 12
_SCOUTING_SECONDS = 0.12
"""For so long the warm-up watches each side for a periodic cost."""
_SIGHTINGS = 3
"""In so many such stretches in a row it must show, which noise seldom does."""
_LEAST_SPIKES_SECONDS = 0.001
"""Among very short rounds, interrupts alone make spikes."""
_LEAST_START_TIMEOUT = 120.0
_END_TIMEOUT = 10.0
_WORTH_WARMING = 0.1
_MAX_CALLS = 10**6
_OTHERS_SHARE = 0.05
_READING_SECONDS = 2e-5
"""What reading the clocks may add to the time of other threads."""


@dataclass(frozen=True)
class Pace:
    """The same on both sides, so that they make the same calls."""

    calls: int
    seconds: float
    """Of a sample, on the slower side."""
    seconds_per_pair: float
    batched: bool = False
    """Several calls follow each set-up."""
    summed: bool = False
    """Its rounds are fixed, and some cost much more than others, so a pair's samples are added up."""
    unit: str | None = None
    """The one in which reported values are kept."""


@dataclass
class Turn:
    """What a pair found out about one benchmark."""

    pace: Pace | None
    samples: dict[Side, list[float]] = field(default_factory=dict)
    """For each side that had no problem: seconds per call, or the values that the benchmark reported."""
    problems: dict[Side, Problem] = field(default_factory=dict)
    unit: str | None = None
    """Of reported values."""
    cost: bool = True
    """Less is better, whatever the suite's settings say."""
    notes: set[str] = field(default_factory=set)
    """For its row."""
    digests: dict[Side, str] = field(default_factory=dict)
    profiles: dict[Side, list[Any]] = field(default_factory=dict)
    """One for each sample, if the job asked for them."""


def _one_thread(readings: Sequence[Event]) -> bool:
    """Whether the timing thread is known to have done the work alone."""
    if any(reading.get("net") is None for reading in readings):
        return False
    return bool(sum(r["others"] - _OTHERS_SHARE * r["net"] - _READING_SECONDS for r in readings) <= 0)


def _seconds_per_call(readings: Mapping[Side, list[Event]]) -> dict[Side, list[float]]:
    """Both sides get the same clock. Waiting for a core is left out only if one thread did all of the work.

    With more, the wait may be for the benchmark's own threads or children, and is then part of its cost.
    """
    clock = "net" if all(map(_one_thread, readings.values())) else "wall"
    return {side: [max(r[clock] / r["calls"], 1e-12) for r in own] for side, own in readings.items()}


def _seconds_in_all(readings: Mapping[Side, list[Event]]) -> float:
    """By the clock that counts, so that a busy machine does not get fewer samples."""
    seconds = _seconds_per_call(readings)
    return sum(
        r["calls"] * each
        for side, own in readings.items()
        for r, each in zip(own, seconds[side], strict=True)
    )


def _unlike_endings(readings: Mapping[Side, list[Event]]) -> dict[Side, Problem]:
    """A program may exit with 1 by design, as grep does, but then on both sides."""
    codes = {side: {code for r in own for code in r["exit_codes"]} for side, own in readings.items()}
    if len(codes) < 2 or codes["base"] == codes["head"]:
        return {}
    side: Side = "head" if codes["head"] - codes["base"] else "base"
    code = min(codes[side] - codes["base" if side == "head" else "head"])
    return {side: Problem("failed", f"It ended with exit code {code}, and on the other side it did not.")}


class Pair:
    """A live worker for each of the given sides. They run `names` in that order."""

    def __init__(self, suite: BenchmarkSuite, scratch: Path, guard: Guard) -> None:
        self._suite, self._scratch, self._guard = suite, scratch, guard
        self._timeout = suite.timeout or DEFAULT_TIMEOUT
        self._chance = random.Random()
        self._workers: dict[Side, Worker] = {}
        self._core: int | None = None
        self._threaded = self._batched = False
        self.start_seconds = 0.0
        self.collected: dict[Side, Event] = {}
        self.lost: dict[Side, Problem] = {}
        """Why a side's worker is gone. The pair is then of no further use."""

    def start(self, launch: Launch, sites: Mapping[Side, Site], names: Sequence[str], adapter: Event) -> None:
        suite, began = self._suite, time.monotonic()
        job = {
            "path": suite.path,
            "timeout": self._timeout,
            "imports": suite.imports,
            "names": list(names),
            "seed": self._chance.randrange(2**32),
            **adapter,
        }
        for side in self._shuffled(sites):
            self._workers[side] = Worker(
                launch, sites[side], job | {"folders": sites[side].folders}, self._scratch, self._guard
            )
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

    def take_turn(self, pace: Pace | None) -> Turn:
        """Run the next benchmark. Without a pace, find one."""
        turn = Turn(pace)
        self._core, self._threaded = None, False
        ready = self._ask(turn, self._workers, "ready", do="run")
        limits = [event["rounds"] for event in ready.values() if event["rounds"] is not None]
        readings: dict[Side, list[Event]] = {side: [] for side in ready}
        turn.notes = {note for event in ready.values() if (note := event.get("note"))}
        can_batch = bool(ready) and all(event.get("batches") for event in ready.values())
        self._batched = can_batch and (pace is None or pace.batched)
        if any(event.get("values") for event in ready.values()):
            self._take_values(turn, readings, once=bool(limits))
            return turn
        if limits:
            # The benchmark fixed its own number of rounds: deal them out.
            rounds = min(limits)
            samples = min(rounds, 2 * MAX_BLOCKS)
            self._sample(turn, readings, [len(range(i, rounds, samples)) for i in range(samples)])
        elif pace is None:
            turn.pace = self._calibrate(turn, readings)
        else:
            if pace.seconds < _WORTH_WARMING:
                self._sample(turn, {side: [] for side in ready}, [pace.calls])
            for _ in range(MAX_BLOCKS):
                self._sample(turn, readings, [pace.calls] * 2)
                if _seconds_in_all(readings) >= pace.seconds_per_pair:
                    break
        self._finish_turn(turn, readings)
        for side, own in readings.items():
            if side not in turn.problems and not any(reading["wall"] > 0 for reading in own):
                turn.problems[side] = Problem("aborted", "The clock stands still while it runs.")
        readings = {side: own for side, own in readings.items() if side not in turn.problems}
        turn.samples = _seconds_per_call(readings)
        if limits and pace is None:
            totals = [_seconds_in_all({side: own}) for side, own in readings.items()]
            uneven = (
                len(totals) == 2
                and abs(totals[0] - totals[1]) > _LEAST_SPIKES_SECONDS
                and abs(one_sided_spikes(turn.samples["base"], turn.samples["head"])) > 1
            )
            turn.pace = Pace(1, 0, 0, batched=self._batched, summed=uneven)
        elif pace and pace.summed:
            turn.samples = {
                side: [_seconds_in_all({side: own}) / sum(r["calls"] for r in own)]
                for side, own in readings.items()
            }
        return turn

    def _take_values(self, turn: Turn, readings: dict[Side, list[Event]], once: bool) -> None:
        """The benchmark measures for itself, so all that is left to choose is when, and how often."""
        pace = turn.pace
        if pace is None or once or pace.seconds >= pace.seconds_per_pair:
            self._sample(turn, readings, [1])
        else:
            for _ in range(MAX_BLOCKS):
                self._sample(turn, readings, [1, 1])
                constant = all(len({r["value"] for r in own}) <= 1 for own in readings.values())
                seconds = sum(r["wall"] for own in readings.values() for r in own)
                if constant or seconds >= pace.seconds_per_pair:
                    break
        self._finish_turn(turn, readings)
        sides = sorted(readings.keys() - turn.problems.keys(), reverse=True)
        if not sides:
            return
        first = readings[sides[0]][0]
        turn.pace = pace or Pace(1, first["wall"], WALL_SECONDS_PER_PAIR, unit=tidy_unit(first["unit"]))
        turn.unit, turn.cost = turn.pace.unit or "", first["cost"]
        for side in sides:
            turn.notes |= {r["note"] for r in readings[side] if r["note"]}
            scales = {
                unit: factor(tidy_unit(unit), turn.unit) for unit in {r["unit"] for r in readings[side]}
            }
            if odd := [unit for unit, scale in scales.items() if scale is None]:
                turn.problems[side] = Problem("unready", f"Its unit is `{min(odd)}`, not `{turn.unit}`.")
            else:
                turn.samples[side] = [r["value"] * scales[r["unit"]] for r in readings[side]]
        turn.problems |= _unlike_endings({side: readings[side] for side in sides})

    def _finish_turn(self, turn: Turn, readings: Mapping[Side, list[Event]]) -> None:
        for side, done in self._ask(turn, readings, "done", do="finish").items():
            turn.profiles[side] = [reading["profile"] for reading in readings[side]]
            if done["digest"]:
                turn.digests[side] = done["digest"]

    def _calibrate(self, turn: Turn, readings: dict[Side, list[Event]]) -> Pace | None:
        calls = 1
        while True:
            for own in readings.values():
                own.clear()
            self._sample(turn, readings, [calls])
            if not any(readings.values()):
                return None
            if max(own[0]["wall"] for own in readings.values() if own) < _WORTH_WARMING:
                self._sample(turn, readings, [calls] * 2)
            seconds = calls * max(min(own) for own in _seconds_per_call(readings).values() if own)
            net = all(map(_one_thread, readings.values()))
            target = SAMPLE_SECONDS if net else WALL_SAMPLE_SECONDS
            if seconds >= 0.7 * target or calls >= _MAX_CALLS:
                pace = Pace(calls, seconds, SECONDS_PER_PAIR if net else WALL_SECONDS_PER_PAIR)
                return self._covering_periodic_cost(turn, pace, list(readings))
            calls = min(_MAX_CALLS, 100 * calls, math.ceil(calls * target / seconds))

    def _covering_periodic_cost(self, turn: Turn, pace: Pace, sides: list[Side]) -> Pace:
        """If one side has such a cost, samples so long that each holds it."""
        samples, spikes = int(_SCOUTING_SECONDS / pace.seconds), 0
        if len(sides) < 2 or samples < 4:
            return pace
        for _ in range(_SIGHTINGS):
            readings: dict[Side, list[Event]] = {side: [] for side in sides}
            self._sample(turn, readings, [pace.calls] * min(samples, 100))
            if turn.problems:
                return pace
            seconds = _seconds_per_call(readings)
            seen = one_sided_spikes(seconds["base"], seconds["head"])
            if not seen or seen * spikes < 0:
                return pace
            spikes += seen
        two_periods = math.ceil(2 * _SIGHTINGS * min(samples, 100) / abs(spikes))
        return replace(pace, calls=pace.calls * two_periods, seconds=pace.seconds * two_periods)

    def _sample(self, turn: Turn, readings: dict[Side, list[Event]], counts: Sequence[int]) -> None:
        """One sample per side for each count, in blocks of ABBA or BAAB."""
        order: list[Side] = []
        for index, count in enumerate(counts):
            order = order[::-1] if index % 2 else self._shuffled(readings)
            for side in order:
                answers = self._ask(
                    turn, [side], "sample", do="sample", count=count, core=self._core, batched=self._batched
                )
                if side in answers:
                    readings[side].append(answers[side])
                    # Cores differ in speed, so the next sample starts where this one ended. That would
                    # crowd a benchmark with several threads, whose others stay where they are.
                    self._threaded |= not _one_thread(readings[side])
                    self._core = None if self._threaded else answers[side]["core"]

    def _ask(self, turn: Turn, sides: Iterable[Side], expected: str, **order: object) -> dict[Side, Event]:
        """Gives the expected answers. Any other becomes that side's problem, and it is asked no more."""
        asked = self._shuffled(side for side in sides if side not in turn.problems)
        for side in asked:
            self._workers[side].send(**order)
        answers = {}
        for side in asked:
            worker = self._workers[side]
            try:
                event = worker.receive(self._timeout)
                if event["event"] == "ended":
                    raise WorkerLost(f"It stopped the whole suite.\n{worker.output()}")
            except WorkerLost as error:
                worker.close()
                self.lost[side] = turn.problems[side] = error.problem
                continue
            if event["event"] == "done" and event["status"] != "passed":
                turn.problems[side] = Problem(event["status"], event["message"])
            elif event["event"] == expected:
                answers[side] = event
            else:
                turn.problems[side] = Problem("skipped", "It passed without timing anything.")
        return answers

    def _shuffled(self, sides: Iterable[Side]) -> list[Side]:
        listed = list(sides)
        self._chance.shuffle(listed)
        return listed

    def finish(self) -> list[Event]:
        """After the last benchmark, let the workers tidy up. Gives the libraries that each had loaded."""
        reports = []
        for side, worker in self._workers.items():
            if side not in self.lost:
                with contextlib.suppress(WorkerLost):
                    reports.append(worker.receive(self._timeout + _END_TIMEOUT)["libraries"])
        return reports

    def close(self) -> None:
        for worker in self._workers.values():
            worker.close()
