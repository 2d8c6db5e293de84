"""The profiles of both sides and of all pairs, as one tree of calls. Pure."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from dgl_runner.measure.causes.changes import Function
from dgl_runner.measure.harness.threads import THREAD_NAME
from dgl_runner.measure.preparation.sides import SIDES
from dgl_runner.measure.workers import Event
from dgl_runner.protocol import Side

Recordings = Mapping[Side, Sequence[Event]]
"""Of one pair: a report of `harness.profiling`, or of `harness.native`, for each process."""
Figures = NDArray[np.float64]
"""By side, and then by pair."""

THREAD = Function(THREAD_NAME)
_LEAST_SAMPLES = 5
_LEAST_NATIVE = 0.1
"""Of a function's samples. With fewer in compiled code, the samples would add only their noise."""


class Names(Protocol):
    def traced(
        self, side: Side, name: str, path: str, line: int, is_standard: bool
    ) -> tuple[Function, bool]: ...
    def sampled(self, side: Side, symbol: str, path: str, line: int) -> Function: ...


@dataclass(eq=False)
class Call:
    """One function, reached by one path."""

    function: Function
    parent: "Call | None"
    seconds: Figures
    """Without what it calls."""
    calls: Figures
    events: Figures
    """How often the profiler stopped its clock, each time adding a little to `seconds`."""
    is_sampled: bool = False
    """Then its calls are not counted."""
    children: dict[Function, "Call"] = field(default_factory=dict)

    def below(self, function: Function, is_sampled: bool = False) -> "Call":
        if function not in self.children:
            zeros = np.zeros_like(self.seconds)
            self.children[function] = Call(function, self, zeros, zeros.copy(), zeros.copy(), is_sampled)
        call = self.children[function]
        call.function = function if function.changed else call.function
        return call

    def walk(self) -> Iterator["Call"]:
        """Each before those that it calls."""
        pending = [self]
        while pending:
            yield (call := pending.pop())
            pending += call.children.values()

    def path(self) -> list["Call"]:
        """From below the top down to itself."""
        found, call = [], self
        while call.parent:
            found.append(call)
            call = call.parent
        return found[::-1]


def merge(traced: Sequence[Recordings], sampled: Sequence[Recordings], names: Names) -> Call:
    """The samples of compiled code, where there are any, divide the time of the function that calls it."""
    top = Call(Function(""), None, *np.zeros((3, 2, len(traced))))
    for pair, recordings in enumerate(traced):
        for row, side in enumerate(SIDES):
            reports = sampled[pair % len(sampled)][side] if sampled else ()
            inside = _inside(side, reports, names)
            for report in recordings[side]:
                _add(top, (row, pair), side, report, 1 / len(recordings[side]), inside, names)
    return top


_Inside = dict[tuple[str, str], dict[tuple[Function, ...], float]]
"""For a Python function's file and bare name, the share of each stack of compiled frames."""


def _inside(side: Side, reports: Sequence[Event], names: Names) -> _Inside:
    counts: _Inside = defaultdict(lambda: defaultdict(float))
    for report in reports:
        for file, name, frames, count in report.get("samples", ()):
            counts[file, name][tuple(names.sampled(side, *frame) for frame in frames)] += count
    totals = {key: sum(stacks.values()) for key, stacks in counts.items()}
    return {
        key: {stack: count / totals[key] for stack, count in stacks.items()}
        for key, stacks in counts.items()
        if totals[key] >= _LEAST_SAMPLES and stacks.get((), 0) <= (1 - _LEAST_NATIVE) * totals[key]
    }


def _add(
    top: Call, at: tuple[int, int], side: Side, report: Event, weight: float, inside: _Inside, names: Names
) -> None:
    frames = report["frames"]
    functions = [names.traced(side, *frame) for frame in frames]
    keys = [(file, name.rpartition(".")[2]) for name, file, *_ in frames]
    places: list[Call] = []
    for parent, frame, seconds, calls, events in report["nodes"]:
        function, is_call = functions[frame]
        if not places:
            place = top
        elif not is_call and places[parent].function == function:
            place = places[parent]
        else:
            place = places[parent].below(function)
            place.calls[at] += weight * calls * is_call
        places.append(place)
        # A built-in's time is among the samples of its caller.
        is_built_in = place is not top and not frames[frame][1]
        caller, key = (
            (places[parent], keys[report["nodes"][parent][1]]) if is_built_in else (place, keys[frame])
        )
        if key not in inside:
            place.seconds[at] += weight * seconds
            place.events[at] += weight * events
            continue
        for stack, share in inside[key].items():
            inner = caller
            for compiled in stack:
                inner = inner if inner.function == compiled else inner.below(compiled, is_sampled=True)
            inner.seconds[at] += weight * seconds * share
            inner.events[at] += weight * events * share
