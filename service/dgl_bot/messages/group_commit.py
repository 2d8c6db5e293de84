"""Commits webhooks to the inbox. Those that arrive while one commit waits for the disk share the next."""

import asyncio
import time
from collections.abc import Sequence
from dataclasses import dataclass

from anyio import to_thread

from dgl_bot.bot import Bot
from dgl_bot.messages import inbox
from dgl_bot.store import locks
from dgl_bot.store.database import retried

_MOST_AT_ONCE = 200
_CROWDED_FOR = 0.1
_BETWEEN_BURSTS = 1
_LONGEST_GIVING_WAY = 10


@dataclass(frozen=True)
class _Waiting:
    arrival: inbox.Arrival
    is_new: asyncio.Future[bool]


_lines: dict[tuple[Bot, asyncio.AbstractEventLoop], tuple[list[_Waiting], asyncio.Task[None]]] = {}


async def accept(bot: Bot, arrival: inbox.Arrival) -> bool:
    """Returns once it is on the disk. False if it was there already."""
    if bot.db.is_shared:
        # PostgreSQL groups commits by itself, and one lane's lock must not hold up another's delivery.
        return (await to_thread.run_sync(_commit, bot, [arrival]))[0]
    loop = asyncio.get_running_loop()
    if (bot, loop) not in _lines:
        _lines[bot, loop] = [], loop.create_task(_work_off(bot))
    waiting = _Waiting(arrival, loop.create_future())
    _lines[bot, loop][0].append(waiting)
    return await asyncio.shield(waiting.is_new)


async def _work_off(bot: Bot) -> None:
    key = bot, asyncio.get_running_loop()
    line, _ = _lines[key]
    try:
        while batch := line[:_MOST_AT_ONCE]:
            del line[:_MOST_AT_ONCE]
            if len(batch) > 1:
                note_crowd(bot)
            try:
                outcomes = await to_thread.run_sync(_commit, bot, [each.arrival for each in batch])
            except Exception as error:
                for each in batch:
                    each.is_new.set_exception(error)
            else:
                for each, is_new in zip(batch, outcomes, strict=True):
                    each.is_new.set_result(is_new)
    finally:
        del _lines[key]


def note_crowd(bot: Bot) -> None:
    now, (since, until) = time.monotonic(), bot.burst
    bot.burst = (since if now <= until + _BETWEEN_BURSTS else now), now + _CROWDED_FOR


def give_way(bot: Bot) -> None:
    """Waits out the first seconds of a burst. A row can wait, but a forge gives up on a slow answer."""
    while (pause := min(bot.burst[1], bot.burst[0] + _LONGEST_GIVING_WAY) - time.monotonic()) > 0:
        time.sleep(pause)


@retried
def _commit(bot: Bot, arrivals: Sequence[inbox.Arrival]) -> list[bool]:
    with bot.change(locks.ROWS) as change:
        return inbox.put_all(change, arrivals)
