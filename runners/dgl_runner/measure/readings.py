"""What the workers' clocks said of their samples, and which clock counts. Pure."""

from collections.abc import Mapping, Sequence

from dgl_runner.measure.workers import Event
from dgl_runner.protocol import Side

Readings = dict[Side, list[Event]]

_OTHERS_SHARE = 0.05
_FIRST_READING, _EACH_READING = 2e-5, 5e-6
"""The seconds that reading the clocks may add to the time of other threads."""
_SLEEP_SHARE = 0.02


def one_thread(readings: Sequence[Event]) -> bool:
    """Whether the timing thread is known to have done the work alone."""
    if any(reading.get("net") is None for reading in readings):
        return False
    excused = (_OTHERS_SHARE * r["net"] + _FIRST_READING + _EACH_READING * r["timings"] for r in readings)
    return bool(sum(r["others"] for r in readings) <= sum(excused))


def only_computes(readings: Sequence[Event]) -> bool:
    """Whether one thread did the work, and waited for nothing."""
    return one_thread(readings) and sum(r["slept"] - _SLEEP_SHARE * r["net"] for r in readings) <= 0


def seconds_per_call(readings: Mapping[Side, list[Event]]) -> dict[Side, list[float]]:
    """Both sides get the same clock. Waiting for a core is left out only if one thread did all of the work.

    With more, the wait may be for the benchmark's own threads or children, and is then part of its cost.
    """
    clock = "net" if all(map(one_thread, readings.values())) else "wall"
    return {side: [max(r[clock] / r["calls"], 1e-12) for r in own] for side, own in readings.items()}


def seconds_in_all(readings: Mapping[Side, list[Event]]) -> dict[Side, float]:
    seconds = seconds_per_call(readings)
    return {
        side: sum(r["calls"] * each for r, each in zip(own, seconds[side], strict=True))
        for side, own in readings.items()
    }


def fastest(readings: Mapping[Side, list[Event]]) -> dict[Side, float]:
    return {side: min(own) for side, own in seconds_per_call(readings).items() if own}
