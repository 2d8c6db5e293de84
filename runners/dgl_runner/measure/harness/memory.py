"""The most bytes that a call holds at once, above its start.

tracemalloc counts Python's and NumPy's, and torch's profiler counts its tensors. The two peaks need not
coincide, so with torch both are followed over time. Each GPU's peak comes on top.
"""

from __future__ import annotations

import gc
import sys
import time
import tracemalloc
from array import array
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

from . import torch_events
from .clock import gpus_in_use

_MOST_STEPS = 100_000
_GRAIN, _LEAST_GRAIN = 200, 1024
"""A step is at least that part of the level, and so many bytes."""
_CLOCKS_APART = 5000
"""The nanoseconds by which torch's times may differ from Python's."""
_now = partial(time.time_ns)

Step = tuple[int, int]
"""A time, and by how many bytes the level changes."""


def highest(steps: Iterable[Step]) -> int:
    level = peak = 0
    for _, change in sorted(steps, key=lambda step: step[0]):
        level += change
        peak = max(peak, level)
    return peak


class _Course:
    """tracemalloc's peak, from each line or call to the next."""

    def __init__(self) -> None:
        # Taken beforehand, or they would count too.
        self._times, self._changes = (array("q", bytes(8 * _MOST_STEPS)) for _ in range(2))
        self._count = self._level = self._last = self.start = self.peak = 0
        self.hook = self._note

    def _note(self, *_: object) -> Any:
        now, level = _now(), tracemalloc.get_traced_memory()[1] - self.start
        self.peak, change = max(self.peak, level), level - self._level
        if self._count < _MOST_STEPS and abs(change) > max(_LEAST_GRAIN, self._level // _GRAIN):
            # The peak stands for all the time since the last event, less what the clocks leave in doubt.
            when = min(now, self._last + _CLOCKS_APART) if change > 0 else self._last - _CLOCKS_APART
            self._times[self._count] = max(when, self._times[self._count - 1])
            self._changes[self._count] = change
            self._count, self._level = self._count + 1, level
        self._last = now
        tracemalloc.reset_peak()
        return self.hook

    def steps(self) -> list[Step]:
        return list(zip(self._times[: self._count], self._changes))  # noqa: B905


class Meter:
    def __init__(self) -> None:
        self.peak = 0
        """Of all the calls that it has observed."""

    def observe(self, call: Callable[[], Any]) -> Any:
        course = _Course() if torch_events.is_loaded() else None
        was_tracing = tracemalloc.is_tracing()
        # Each call then meets the collector and the free lists in the same state.
        gc.collect()
        cuda: Any = sys.modules.get("torch.cuda")
        on_gpus = {device: cuda.memory_allocated(device) for device in gpus_in_use()}
        for device in on_gpus:
            cuda.reset_peak_memory_stats(device)
        with torch_events.allocations() as tensors:
            if not was_tracing:
                tracemalloc.start()
            try:
                start = tracemalloc.get_traced_memory()[0]
                tracemalloc.reset_peak()
                if course:
                    course.start = start
                    sys.settrace(course.hook)
                    sys.setprofile(course.hook)
                result = call()
                peak = tracemalloc.get_traced_memory()[1] - start
            finally:
                if course:
                    sys.setprofile(None)
                    sys.settrace(None)
                if not was_tracing:
                    tracemalloc.stop()
        if course:
            peak = max(peak, course.peak, highest([*course.steps(), *tensors]))
        cuda = sys.modules.get("torch.cuda")
        peak += sum(cuda.max_memory_allocated(device) - on_gpus.get(device, 0) for device in gpus_in_use())
        self.peak = max(self.peak, peak)
        return result
