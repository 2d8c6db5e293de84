"""Finishes the work that a call has only promised: awaits a coroutine, and exhausts a generator."""

from __future__ import annotations

import functools
import sys
from collections import deque
from collections.abc import Callable, Iterable
from itertools import islice
from typing import Any

from .outcomes import NotMeasured

MAX_ITEMS = 10_000_000
# By name, which Cython's types share.
KINDS = frozenset(("coroutine", "async_generator", "generator", "map", "filter", "zip"))
_END = object()


def _endless() -> NotMeasured:
    return NotMeasured(
        "aborted", f"It returns a generator of over {MAX_ITEMS:,} items, so it cannot be timed."
    )


def _exhaust(items: Any, keep: bool) -> Any:
    kept = deque(islice(items, MAX_ITEMS), maxlen=None if keep else 0)
    if next(items, _END) is not _END:
        raise _endless()
    return (item for item in kept) if keep else None


async def _await(promise: Any) -> Any:
    if type(promise).__name__ == "coroutine":
        return await promise
    count = 0
    async for _ in promise:
        count += 1
        if count > MAX_ITEMS:
            raise _endless()
    return None


@functools.cache
def _event_loop() -> Any:
    import asyncio

    return asyncio.new_event_loop()


def _run(coroutine: Any) -> Any:
    import asyncio

    # An async test has a loop running, which is stuck in this very call.
    outer = asyncio._get_running_loop()
    asyncio._set_running_loop(None)
    try:
        return _event_loop().run_until_complete(coroutine)
    finally:
        asyncio._set_running_loop(outer)


def can_await() -> bool:
    """Whether the caller is itself a coroutine."""
    return "asyncio" in sys.modules and sys.modules["asyncio"]._get_running_loop() is not None


def _is_async(result: object) -> bool:
    return type(result).__name__ in ("coroutine", "async_generator")


def finish(result: Any, keep: bool = True) -> Any:
    """What a caller gets in the end. With `keep`, a generator's items can be read once more."""
    if type(result).__name__ not in KINDS:
        return result
    return _run(_await(result)) if _is_async(result) else _exhaust(result, keep)


def finish_all(first: Any, call: Callable[[], Any], further: Iterable[None]) -> None:
    """`first`, and then one more call for each of `further`, all in one run of the event loop."""

    async def in_a_row() -> None:
        await _await(first)
        for _ in further:
            await _await(call())

    if _is_async(first):
        _run(in_a_row())
        return
    _exhaust(first, keep=False)
    for _ in further:
        finish(call(), keep=False)
