"""Takes a pair's samples of one benchmark."""

import math
import time
from collections.abc import Sequence
from dataclasses import replace

from dgl_runner.measure import reported_values, stats
from dgl_runner.measure.pairs import Pair
from dgl_runner.measure.periodic import one_sided_spikes
from dgl_runner.measure.problems import Problem
from dgl_runner.measure.readings import (
    Readings,
    fastest,
    one_thread,
    only_computes,
    seconds_in_all,
    seconds_per_call,
)
from dgl_runner.measure.turns import Effort, Pace, Turn
from dgl_runner.measure.workers import Event
from dgl_runner.protocol import Side

SAMPLE_SECONDS = 0.003
"""Short, so that the machine changes little between a sample and its partner."""
WALL_SAMPLE_SECONDS = 0.015
"""Each such sample begins with waking threads, wherever they land."""
SHARED_SAMPLE_SECONDS = 0.025
"""Long enough for the system to switch between the sides several times."""
LONG_CALL = 0.008
"""The machine's speed changes within such a call, so two in a row are no match for each other."""
_DISTORTED = 1.3
"""A call that sharing slows by more waits for memory, and the other side's use of the caches would count."""
_LEAST_SECONDS = 0.08
_WALL_EFFORT = 3
"""Wall time needs so many times as long."""
_LEAST_SAMPLES, _MOST_SAMPLES = 4, 400
_FIXED_SAMPLES = 24
_SCOUTING_SECONDS = 0.24
"""For so long, in all, the warm-up watches the sides for a periodic cost."""
_SIGHTINGS = 3
"""In so many such stretches in a row it must show, which noise seldom does."""
_LEAST_SPIKES_SECONDS = 0.001
"""Among very short rounds, interrupts alone make spikes."""
_MAX_CALLS = 10**6


def take_turn(pair: Pair, pace: Pace | None, effort: Effort) -> Turn:
    """Run the pair's next benchmark. Without a pace, find one."""
    began, sampler = time.monotonic(), _Sampler(pair, pace, effort)
    sampler.turn.set_up_seconds = time.monotonic() - began
    if pair.job.get("trace"):
        sampler.call_once()
    else:
        sampler.measure()
    sampler.turn.seconds = time.monotonic() - began
    return sampler.turn


class _Sampler:
    def __init__(self, pair: Pair, pace: Pace | None, effort: Effort) -> None:
        self._pair, self._effort, self.turn = pair, effort, Turn(pace)
        ready = self._ask(pair.sides, "ready", do="run", warm_up=pace is None and not pair.job.get("trace"))
        self._sides = list(ready)
        self._rounds = min((e["rounds"] for e in ready.values() if e["rounds"] is not None), default=None)
        self._reports_values = any(event.get("values") for event in ready.values())
        self._prepares = any(event.get("prepares") for event in ready.values())
        self._batched = pace.batched if pace else all(event.get("batches") for event in ready.values())
        self.turn.notes = {note for event in ready.values() if (note := event.get("note"))}
        self._core = (
            next((event.get("core") for event in ready.values()), None) if pace and pace.shared else None
        )

    def call_once(self) -> None:
        """A later call may take another way than the one that warmed it up, as through a cache."""
        self._ask(self._sides, "sample", do="sample", count=1, core=None, shared=False, batched=False)
        self._finish({side: [] for side in self._sides})

    def measure(self) -> None:
        turn, pace = self.turn, self.turn.pace
        if self._reports_values:
            readings = reported_values.take(self._sample, pace, once=self._rounds is not None)
            self._finish(readings)
            reported_values.record(turn, readings)
            # A call has warmed it up, unless its rounds are fixed.
            turn.counts |= bool(self._pair.job.get("memory")) and self._rounds is None
            return
        if self._rounds is not None:
            readings = self._fixed_rounds(self._rounds)
        elif pace is None:
            readings = self._warm_up()
        else:
            if pace.seconds / pace.calls < LONG_CALL:
                self._sample([pace.calls])
            readings = self._stretch(pace)
        self._finish(readings)
        for side, own in readings.items():
            if side not in turn.problems and not any(reading["wall"] > 0 for reading in own):
                turn.problems[side] = Problem("aborted", "The clock stands still while it runs.")
        readings = {side: own for side, own in readings.items() if side not in turn.problems}
        turn.samples = seconds_per_call(readings)
        if pace and pace.summed:
            totals = seconds_in_all(readings)
            turn.samples = {side: [totals[side] / sum(r["calls"] for r in readings[side])] for side in totals}

    def _finish(self, readings: Readings) -> None:
        for side, done in self._ask(readings, "done", do="finish").items():
            if done["digest"]:
                self.turn.digests[side] = done["digest"]
        self.turn.traces = self._pair.traces()

    @property
    def _has_both(self) -> bool:
        return len(self._sides) == 2 and not self.turn.problems

    def _fixed_rounds(self, rounds: int) -> Readings:
        """The benchmark fixed its own number of rounds: deal them out."""
        turn, pace, samples = self.turn, self.turn.pace, min(rounds, _FIXED_SAMPLES)
        counts = [len(range(index, rounds, samples)) for index in range(samples)]
        readings = self._sample(counts, shared=bool(pace and pace.shared))
        if pace is None:
            # Its first calls may have filled a cache on disk.
            by_wall = not all(map(one_thread, readings.values()))
            turn.pace, turn.counts = Pace(by_wall=by_wall), False
            if self._has_both:
                seconds, totals = seconds_per_call(readings), seconds_in_all(readings)
                spikes = one_sided_spikes(seconds["base"], seconds["head"])
                uneven = abs(totals["base"] - totals["head"]) > _LEAST_SPIKES_SECONDS and abs(spikes) > 1
                alone = fastest(readings) if _may_share(readings) else None
                turn.pace = Pace(by_wall=by_wall, summed=uneven, shared=bool(alone), alone=alone)
        elif pace.alone and self._has_both:
            turn.counts = not _is_distorted(pace.alone, readings)
            turn.pace = replace(pace, shared=turn.counts, alone=None)
        return readings

    def _warm_up(self) -> Readings:
        pace, readings = self._calibrate()
        if self._has_both:
            if _may_share(readings):
                pace, readings = self._try_sharing(pace, readings)
            elif pace.seconds / pace.calls < LONG_CALL:
                readings = self._sample([])
            pace, readings = self._cover_periodic_cost(pace, readings)
        self.turn.pace = pace
        return readings

    def _calibrate(self) -> tuple[Pace, Readings]:
        """So many calls that a sample, with any set-ups between them, lasts as long as it should."""
        calls = 1
        while True:
            readings = self._sample([calls])
            if max(fastest(readings).values(), default=math.inf) < LONG_CALL:
                readings = _joined(readings, self._sample([calls]))
            if not any(readings.values()):
                return Pace(), readings
            seconds = calls * max(fastest(readings).values())
            if self._prepares:
                seconds = max(min(r["spent"] for r in own) for own in readings.values() if own)
            by_wall = not all(map(one_thread, readings.values()))
            target = WALL_SAMPLE_SECONDS if by_wall else SAMPLE_SECONDS
            if seconds >= 0.7 * target or calls >= _MAX_CALLS:
                return Pace(calls, seconds, by_wall, self._batched), readings
            calls = min(_MAX_CALLS, 100 * calls, math.ceil(calls * target / seconds))

    def _try_sharing(self, pace: Pace, alone: Readings) -> tuple[Pace, Readings]:
        calls = 1 if self._prepares else math.ceil(SHARED_SAMPLE_SECONDS / pace.seconds)
        usual = fastest(alone)
        for last_try in (False, True):  # The machine itself may have slowed down in between.
            shared = self._sample([calls], shared=True)
            if not self.turn.problems and not last_try and _is_distorted(usual, shared):
                alone = self._sample([1])
                usual = {side: max(usual[side], seconds) for side, seconds in fastest(alone).items()}
            if self.turn.problems or not _is_distorted(usual, shared):
                return replace(pace, calls=calls, seconds=pace.seconds * calls, shared=True), shared
        return pace, alone

    def _cover_periodic_cost(self, pace: Pace, readings: Readings) -> tuple[Pace, Readings]:
        """If one side has such a cost, samples so long that each holds it."""
        readings = stretch = self._stretch(pace, readings, _SCOUTING_SECONDS)
        spikes = samples = 0
        for sighting in range(_SIGHTINGS):
            if sighting:
                stretch = self._stretch(pace, None, _SCOUTING_SECONDS)
            if self.turn.problems or len(stretch["head"]) < _LEAST_SAMPLES:
                return pace, readings
            seconds = seconds_per_call(stretch)
            seen = one_sided_spikes(seconds["base"], seconds["head"])
            if not seen or seen * spikes < 0:
                return pace, readings
            spikes, samples = spikes + seen, samples + len(stretch["head"])
        two_periods = math.ceil(2 * samples / abs(spikes))
        pace = replace(pace, calls=pace.calls * two_periods, seconds=pace.seconds * two_periods)
        return pace, self._stretch(pace)

    def _stretch(self, pace: Pace, taken: Readings | None = None, least: float = _LEAST_SECONDS) -> Readings:
        """Samples until the pair's ratio is known well enough, or its time is up."""
        scale = _WALL_EFFORT if pace.by_wall else 1
        least, most = max(least, scale * _LEAST_SECONDS), max(least, scale * self._effort.seconds)
        if not self._effort.seconds:  # Every such turn is to make the same calls.
            return self._sample([pace.calls] * 2)
        block = [pace.calls] * (1 if pace.shared or 2 * pace.seconds >= most else 2)
        readings = taken or self._sample([])
        while len(self._sides) > len(self.turn.problems.keys() & readings.keys()):
            count, spent = (
                max(map(len, readings.values())),
                sum(r["spent"] for o in readings.values() for r in o),
            )
            if count and (spent >= most or count >= _MOST_SAMPLES or not self._has_both):
                break
            if spent >= least and count >= _LEAST_SAMPLES:
                seconds = seconds_per_call(readings)
                if stats.is_precise(seconds["base"], seconds["head"], self._effort.precision):
                    break
            readings = _joined(readings, self._sample(block, pace.shared))
        return readings

    def _sample(self, counts: Sequence[int], shared: bool = False) -> Readings:
        """One sample per side for each count: at the same time, or in blocks of ABBA or BAAB."""
        readings: Readings = {side: [] for side in self._sides}
        order: list[Side] = []
        for index, count in enumerate(counts):
            order = order[::-1] if index % 2 else self._pair.shuffled(self._sides)
            prepared = self._ask(order, "prepared", do="prepare") if shared and self._prepares else {}
            for sides in [order] if shared else [[side] for side in order]:
                fields = {"count": count, "core": self._core, "shared": shared, "batched": self._batched}
                for side, answer in self._ask(sides, "sample", do="sample", **fields).items():
                    if side in prepared:
                        answer["spent"] += prepared[side]["spent"] / 2  # Both sides set up at once.
                    readings[side].append(answer)
                    # Cores differ in speed, so the next sample starts where this one ended. That would
                    # crowd a benchmark with several threads, whose others stay where they are.
                    pace = self.turn.pace
                    is_threaded = pace.by_wall if pace else not one_thread([answer])
                    self._core = None if is_threaded else answer.get("core")
        return readings

    def _ask(self, sides: Sequence[Side] | Readings, expected: str, **order: object) -> dict[Side, Event]:
        return self._pair.ask(self.turn.problems, sides, expected, **order)


def _joined(first: Readings, second: Readings) -> Readings:
    return {side: first[side] + second[side] for side in first}


def _may_share(readings: Readings) -> bool:
    return max(fastest(readings).values()) >= LONG_CALL and all(map(only_computes, readings.values()))


def _is_distorted(alone: dict[Side, float], shared: Readings) -> bool:
    slowed = (seconds > _DISTORTED * alone[side] for side, seconds in fastest(shared).items())
    return any(slowed) or not all(map(only_computes, shared.values()))
