"""Lets all who watch the same thing share one look at the database."""

import asyncio
from collections.abc import Callable, Hashable
from typing import Any, TypeVar

from anyio.lowlevel import RunVar

from dgl_bot import threads

Seen = TypeVar("Seen")

_KEPT = 1
_looks: RunVar[dict[Hashable, tuple[float, asyncio.Task[Any]]] | None] = RunVar("looks", None)


async def look_at(what: Hashable, look: Callable[[], Seen], not_before: float) -> Seen:
    """What `look` gives. Another's look at the same serves, if it began no earlier than this, by the loop."""
    if (looks := _looks.get()) is None:
        _looks.set(looks := {})
    loop = asyncio.get_running_loop()
    if (known := looks.get(what)) is None or known[0] < not_before:
        known = looks[what] = loop.time(), loop.create_task(threads.VIEWERS.run(look))

        def forget() -> None:
            if looks.get(what) is known:
                del looks[what]

        def when_done(task: asyncio.Task[Seen]) -> None:
            if not task.cancelled():
                task.exception()  # all who waited may have left
            loop.call_later(_KEPT, forget)

        known[1].add_done_callback(when_done)
    seen: Seen = await asyncio.shield(known[1])
    return seen
