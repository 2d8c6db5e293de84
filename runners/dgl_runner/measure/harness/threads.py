"""Lets an observer follow the other threads, also those that a set-up has started, as a pool's are.

A thread can set only its own hook. So each starts with one that looks for an observer.
"""

from __future__ import annotations

import contextlib
import sys
import threading
from collections.abc import Callable, Iterator
from types import FrameType
from typing import Any

Hook = Callable[[FrameType, str, Any], None]

THREAD_NAME = "(thread)"
"""In a profile, what stands between a function and the work that it has another thread do."""
WAITS = frozenset(("acquire", "get", "join", "poll", "select", "control"))
"""The built-in functions in which a thread sleeps until it has something to do."""

_joining: list[Hook] = []


def await_observers() -> None:
    threading.setprofile(look_for_observer)


def look_for_observer(frame: FrameType, event: str, argument: Any) -> None:
    for join in _joining[:]:
        join(frame, event, argument)


def leave() -> None:
    """For a thread whose observer has done with it."""
    sys.setprofile(look_for_observer)


@contextlib.contextmanager
def followed(join: Hook) -> Iterator[None]:
    """Meanwhile `join` gets each event of the threads that have no hook of the observer's."""
    _joining.append(join)
    try:
        yield
    finally:
        _joining.clear()
