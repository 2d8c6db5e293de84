"""The functions of `linux.py` for systems that say nothing of scheduling: samples there are wall time."""

from __future__ import annotations

from contextlib import AbstractContextManager, nullcontext


def scheduling() -> tuple[float, int] | None:
    return None


def ended_children_seconds() -> float:
    return 0.0


def peak_memory() -> int | None:
    return None


def has_children() -> bool:
    return False


def running_threads() -> int:
    return 1


def current_core() -> int | None:
    return None


def on_core(core: int | None, stay: bool) -> AbstractContextManager[None]:
    """Leave the choice of core to the system."""
    return nullcontext()
