"""Claims that wait for a job. A new job calls one runner that can take it, and not all that are idle."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass, field

import structlog

from dgl_bot import threads
from dgl_bot.bot import Bot
from dgl_bot.dispatch import claims
from dgl_bot.scheduling import queue
from dgl_bot.scheduling.offers import Offers
from dgl_bot.store.models import Job, Runner, Token
from dgl_runner.protocol import Assignment, Claim

_LOOK_AGAIN = 2
_AFTER_A_MISS = 0.1

log = structlog.get_logger()


class StoppingError(Exception):
    pass


async def claim(
    bot: Bot, token: Token, request: Claim, is_gone: Callable[[], Awaitable[bool]]
) -> Assignment | None:
    """None once `request.wait` has passed, or the runner has hung up."""
    loop = asyncio.get_running_loop()
    deadline, was_called = loop.time() + request.wait, False
    try:
        while not await is_gone():
            if bot.wakeups.closing:
                raise StoppingError
            outcome = await threads.CLAIMS.run(claims.claim, bot, token, request)
            if isinstance(outcome, Assignment):
                return outcome
            if loop.time() >= deadline or not await _wait(bot, _Waiter(outcome, request), deadline):
                break
            was_called = True
        return None
    finally:
        if was_called and bot in _waiting:  # there may be more jobs, or this runner did not take its own
            _waiting[bot].woken.set()


@dataclass(eq=False)
class _Waiter:
    runner: Runner
    request: Claim
    called: asyncio.Event = field(default_factory=asyncio.Event)


async def _wait(bot: Bot, waiter: _Waiter, deadline: float) -> bool:
    """Whether it was called in time."""
    claims_waiting = _waiting.get(bot) or _waiting.setdefault(bot, _WaitingClaims(bot))
    claims_waiting.waiters[waiter] = None
    # A job may have come between the claim and now.
    asyncio.get_running_loop().call_later(_AFTER_A_MISS, claims_waiting.woken.set)
    try:
        with suppress(TimeoutError):
            async with asyncio.timeout_at(deadline):
                await waiter.called.wait()
        return waiter.called.is_set()
    finally:
        del claims_waiting.waiters[waiter]


class _WaitingClaims:
    """Lasts for as long as anyone waits."""

    def __init__(self, bot: Bot) -> None:
        self._bot = bot
        self.waiters: dict[_Waiter, None] = {}
        """Longest waiting first."""
        self.woken = asyncio.Event()
        self._task = asyncio.create_task(self._wake_as_jobs_come())

    async def _wake_as_jobs_come(self) -> None:
        wakeups, loop = self._bot.wakeups, asyncio.get_running_loop()
        try:
            with wakeups.calling(queue.JOBS_TOPIC, lambda: loop.call_soon_threadsafe(self.woken.set)):
                while self.waiters:
                    with suppress(TimeoutError):
                        await asyncio.wait_for(self.woken.wait(), _LOOK_AGAIN)
                    self.woken.clear()
                    uncalled = [waiter for waiter in self.waiters if not waiter.called.is_set()]
                    if uncalled and not wakeups.closing:
                        uncalled = await threads.CLAIMS.run(self._choose, uncalled)
                    for waiter in uncalled:
                        waiter.called.set()
        finally:
            del _waiting[self._bot]

    def _choose(self, waiters: list[_Waiter]) -> list[_Waiter]:
        """One for the first job of each queue."""
        bot, chosen = self._bot, []
        try:
            with bot.db.read() as session:
                heads = [job for job in queue.heads(session) if job.build.repo in bot.forges]
                offers = Offers(bot.settings, session, bot.clock())
                for waiter in waiters if heads else ():
                    runner = waiter.runner
                    if runner.paused:  # it may have resumed
                        runner = session.get(Runner, runner.id) or runner
                    if runner.token.job_id is not None:  # its job need not be first in its queue
                        own = session.get(Job, runner.token.job_id)
                        offered = (
                            [own] if own and own.status == "queued" and own.build.repo in bot.forges else []
                        )
                    else:
                        offered = heads
                    if job := next(offers.to(runner, waiter.request, offered), None):
                        chosen.append(waiter)
                        heads = [head for head in heads if head is not job]
        except Exception as error:
            log.warning("the queue was not read", error=str(error))
        return chosen


_waiting: dict[Bot, _WaitingClaims] = {}
