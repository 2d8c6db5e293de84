"""What torch's own profiler sees during a call: its operators, and its allocations on the CPU.

Times are nanoseconds since the epoch. A suite that has not imported torch gets no events.
"""

from __future__ import annotations

import contextlib
import importlib
import sys
import warnings
from collections.abc import Iterator
from types import FrameType
from typing import Any

from . import threads

Operator = tuple[int, int, str]
"""Its start, its length and its name."""
Allocation = tuple[int, int]
"""Its time, and its bytes, which are negative when it is freed."""


def is_loaded() -> bool:
    return "torch.autograd.profiler" in sys.modules


@contextlib.contextmanager
def _recorded(memory: bool) -> Iterator[list[Any]]:
    events: list[Any] = []
    if not is_loaded():
        yield events
        return
    with sys.modules["torch.autograd.profiler"].profile(use_kineto=True, profile_memory=memory) as profile:
        yield events
    events += profile.kineto_results.events()


def _span(event: Any) -> tuple[int, int]:
    if hasattr(event, "start_ns"):
        return event.start_ns(), event.duration_ns()
    return 1000 * event.start_us(), 1000 * event.duration_us()  # as older releases have it


@contextlib.contextmanager
def operators() -> Iterator[list[Operator]]:
    """At the end the list has this thread's, in order, without those that others called."""
    outermost: list[Operator] = []
    with _recorded(memory=False) as events:
        yield outermost
    named = ((*_span(event), event.name()) for event in events)
    for start, length, name in sorted(named, key=lambda each: (each[0], -each[1])):
        is_operator = name.count("::") == 1 and " " not in name
        if is_operator and (not outermost or start >= outermost[-1][0] + outermost[-1][1]):
            outermost.append((start, length, name))


@contextlib.contextmanager
def allocations() -> Iterator[list[Allocation]]:
    """At the end the list has those of all of Python's threads."""
    found: list[Allocation] = []
    can_follow = hasattr(sys.modules.get("torch.autograd"), "_enable_profiler_legacy")
    in_threads = threads.followed(_InThreads(found).join) if can_follow else contextlib.nullcontext()
    with _recorded(memory=True) as events, in_threads:
        yield found
    found += [
        (_span(event)[0], event.nbytes())
        for event in events
        if event.name() == "[memory]" and event.device_type().name == "CPU"
    ]


class _InThreads:
    """torch's profiler sees one thread's memory, and only its older one can run in several at once.

    A thread must itself hand in what it has recorded, and so does that before it sleeps, ends or reports.
    """

    def __init__(self, found: list[Allocation]) -> None:
        self._found = found
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            older = importlib.import_module("torch.autograd.profiler_legacy")
            self._config = older.profile(profile_memory=True).config()

    def join(self, frame: FrameType, event: str, _: Any) -> None:
        if event != "return" and not _is_plumbing(frame):
            sys.modules["torch.autograd"]._enable_profiler_legacy(self._config)
            sys.setprofile(self._follow)

    def _follow(self, frame: FrameType, event: str, argument: Any) -> None:
        if event == "c_call":
            ends = type(getattr(argument, "__self__", None)).__module__ in ("_thread", "_queue")
        else:
            ends = _is_plumbing(frame) or (event == "return" and _is_plumbing(frame.f_back))
        if ends:
            threads.leave()
            self._found += [
                (int(1000 * each.start_us()), each.cpu_memory_usage())
                for thread in sys.modules["torch.autograd"]._disable_profiler_legacy()
                for each in thread
                if each.kind() == "memory_alloc"
            ]


def _is_plumbing(frame: FrameType | None) -> bool:
    return frame is None or frame.f_globals.get("__name__") in ("threading", "queue")
