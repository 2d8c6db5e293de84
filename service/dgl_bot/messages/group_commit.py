"""Commits webhooks to the inbox. Those that arrive while one commit waits for the disk share the next."""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass

from dgl_bot import threads
from dgl_bot.bot import Bot
from dgl_bot.messages import inbox
from dgl_bot.store import locks
from dgl_bot.store.database import retried

_MOST_AT_ONCE = 200


@dataclass(frozen=True)
class _Waiting:
    arrival: inbox.Arrival
    is_new: asyncio.Future[bool]


_queues: dict[tuple[Bot, asyncio.AbstractEventLoop], tuple[list[_Waiting], asyncio.Task[None]]] = {}


async def accept(bot: Bot, arrival: inbox.Arrival) -> bool:
    """Returns once it is on the disk. False if it was there already."""
    if bot.db.is_shared:
        # PostgreSQL groups commits by itself, and one lane's lock must not hold up another's delivery.
        return (await threads.WEBHOOKS.run(_commit, bot, [arrival]))[0]
    loop = asyncio.get_running_loop()
    if (bot, loop) not in _queues:
        _queues[bot, loop] = [], loop.create_task(_commit_all(bot))
    waiting = _Waiting(arrival, loop.create_future())
    _queues[bot, loop][0].append(waiting)
    return await asyncio.shield(waiting.is_new)


async def _commit_all(bot: Bot) -> None:
    key = bot, asyncio.get_running_loop()
    waiting, _ = _queues[key]
    try:
        while batch := waiting[:_MOST_AT_ONCE]:
            del waiting[:_MOST_AT_ONCE]
            try:
                outcomes = await threads.WEBHOOKS.run(_commit, bot, [each.arrival for each in batch])
            except Exception as error:
                for each in batch:
                    each.is_new.set_exception(error)
            else:
                for each, is_new in zip(batch, outcomes, strict=True):
                    each.is_new.set_result(is_new)
    finally:
        del _queues[key]


@retried
def _commit(bot: Bot, arrivals: Sequence[inbox.Arrival]) -> list[bool]:
    # A forge gives up on a slow answer, and does not deliver again.
    with bot.change(locks.ROWS, is_urgent=True) as change:
        return inbox.put_all(change, arrivals)
