"""A turn at a benchmark that measures for itself. All that is left to choose is when, and how often."""

from collections.abc import Callable, Sequence

from dgl_runner.measure.direction import tidy_unit
from dgl_runner.measure.harness.units import factor
from dgl_runner.measure.problems import Problem
from dgl_runner.measure.readings import Readings
from dgl_runner.measure.turns import Pace, Turn
from dgl_runner.protocol import Side

_SECONDS_PER_PAIR = 0.4
_MOST_BLOCKS = 12


def take(sample: Callable[[Sequence[int]], Readings], pace: Pace | None, once: bool) -> Readings:
    if pace is None or once or pace.seconds >= _SECONDS_PER_PAIR:
        return sample([1])
    readings = sample([])
    for _ in range(_MOST_BLOCKS):
        for side, more in sample([1, 1]).items():
            readings[side] += more
        constant = all(len({r["value"] for r in own}) <= 1 for own in readings.values())
        if constant or sum(r["wall"] for own in readings.values() for r in own) >= _SECONDS_PER_PAIR:
            break
    return readings


def record(turn: Turn, readings: Readings) -> None:
    sides = sorted(readings.keys() - turn.problems.keys(), reverse=True)
    if not sides:
        return
    first = readings[sides[0]][0]
    # The first value may include the filling of a cache on disk.
    turn.counts = turn.pace is not None
    turn.pace = turn.pace or Pace(1, first["wall"], unit=tidy_unit(first["unit"]))
    turn.unit, turn.cost = turn.pace.unit or "", first["cost"]
    turn.higher_is_better = first["higher_is_better"]
    for side in sides:
        turn.notes |= {r["note"] for r in readings[side] if r["note"]}
        scales = {unit: factor(tidy_unit(unit), turn.unit) for unit in {r["unit"] for r in readings[side]}}
        if odd := [unit for unit, scale in scales.items() if scale is None]:
            turn.problems[side] = Problem("unready", f"Its unit is `{min(odd)}`, not `{turn.unit}`.")
        else:
            turn.samples[side] = [r["value"] * scales[r["unit"]] for r in readings[side]]
    turn.problems |= _unlike_endings({side: readings[side] for side in sides})


def _unlike_endings(readings: Readings) -> dict[Side, Problem]:
    """A program may exit with 1 by design, as grep does, but then on both sides."""
    codes = {side: {code for r in own for code in r["exit_codes"]} for side, own in readings.items()}
    if len(codes) < 2 or codes["base"] == codes["head"]:
        return {}
    side: Side = "head" if codes["head"] - codes["base"] else "base"
    code = min(codes[side] - codes["base" if side == "head" else "head"])
    return {side: Problem("failed", f"It ended with exit code {code}, and on the other side it did not.")}
