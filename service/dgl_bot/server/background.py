"""The service's threads. Every replica runs them all."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from typing import Any

import structlog
from sqlalchemy.exc import OperationalError

from dgl_bot.bot import EVERYTHING, Bot
from dgl_bot.fleet.loops import Fleet
from dgl_bot.forges.protocol import ForgeError, UnavailableError
from dgl_bot.handlers import events, polling, schedules
from dgl_bot.maintenance import replicas, retention, sweeper
from dgl_bot.messages import inbox, outbox
from dgl_bot.messages.crew import Crew
from dgl_bot.messages.outages import is_outage
from dgl_bot.messages.worker import Worker
from dgl_bot.store.database import UnusableDatabaseError
from dgl_bot.store.models import Announcement, Delivery
from dgl_bot.store.wakeups import Bell

_INBOX_THREADS = 4
_OUTBOX_THREADS = 2
"""Both for each repository."""
_TICK = 1
_SCHEDULES_TICK = 20
_LONGEST_PAUSE_AFTER_FAILURE = 30
_TIME_TO_FINISH = 10

log = structlog.get_logger()


class Background:
    def __init__(self, bot: Bot) -> None:
        self.bot = bot
        self.inbox = Worker(bot, Delivery, events.decide, lambda bot: bot.forges, events.tell_of_trouble)
        self.outbox = Worker(bot, Announcement, outbox.send, outbox.repos_to_write, overtaken=outbox.repair)
        self.fleet = Fleet(bot)
        wake = bot.wakeups.send_here
        self._crews: dict[str, Crew[Any]] = {
            inbox.TOPIC: Crew(self.inbox, _INBOX_THREADS, partial(wake, inbox.TOPIC)),
            outbox.TOPIC: Crew(self.outbox, _OUTBOX_THREADS, partial(wake, outbox.TOPIC)),
        }

    def recover(self) -> None:
        replicas.join(self.bot)
        for mirror in self.bot.mirrors.values():
            mirror.recover()
        self.inbox.recover()
        self.outbox.recover()

    def watch(self) -> None:
        now = self.bot.clock()
        # First, so that no lease is taken for lapsed because the database was away, or the clock jumped.
        replicas.beat(self.bot)
        self.inbox.recover()
        self.outbox.recover()
        if self.bot.leads(EVERYTHING):
            sweeper.sweep(self.bot, now)

    def _poll(self, repo: str) -> None:
        if self.bot.leads(repo):
            polling.poll(self.bot, repo)

    def _loops(self) -> Iterator[tuple[str, Callable[[], bool | None], float]]:
        bot = self.bot
        yield from ((topic, crew.step, _TICK) for topic, crew in self._crews.items())
        yield "beat", partial(replicas.beat, bot), _TICK
        yield "sweep", self.watch, _TICK
        yield "retention", retention.Retention(bot).run, retention.INTERVAL
        yield from self.fleet.loops()
        for repo, settings in bot.settings.repositories.items():
            yield replicas.poll_topic(repo), partial(self._poll, repo), settings.poll_interval
            yield f"schedules {repo}", schedules.Schedules(bot, repo).tick, _SCHEDULES_TICK

    @contextmanager
    def running(self) -> Iterator[None]:
        bot = self.bot
        self.recover()
        with ExitStack() as stack:
            if bot.db.is_shared:
                from dgl_bot.store.relay import Relay

                stack.enter_context(Relay(bot.db, bot.wakeups, bot.replica).running())
            loops = list(self._loops())
            bells = {topic: Bell() for topic, _, _ in loops}
            for topic, bell in bells.items():
                stack.enter_context(bot.wakeups.calling(topic, bell.ring))
            threads = [
                threading.Thread(target=self._loop, args=(bells[loop[0]], *loop), name=loop[0], daemon=True)
                for loop in loops
            ]
            for thread in threads:
                thread.start()
            stack.callback(self._stop, threads)
            yield

    def _stop(self, threads: list[threading.Thread]) -> None:
        """Work that is cut short here is taken up again, once this replica is known to be gone."""
        self.bot.wakeups.close()
        deadline = time.monotonic() + _TIME_TO_FINISH
        for thread in threads:
            thread.join(max(0, deadline - time.monotonic()))
        for thread in (handlers := [each for crew in self._crews.values() for each in crew.threads]):
            thread.join(max(0, deadline - time.monotonic()))
        if unfinished := [thread.name for thread in threads + handlers if thread.is_alive()]:
            log.warning("stopped before all was finished", unfinished=unfinished)
        else:
            with suppress(OperationalError):
                replicas.leave(self.bot)

    def _loop(self, bell: Bell, topic: str, step: Callable[[], bool | None], interval: float) -> None:
        """Repeats `step` at once if it returns True, and otherwise on a wake-up or after `interval`."""
        while not self.bot.wakeups.closing:
            try:
                pause = 0 if step() else interval
            except Exception as error:
                expected = isinstance(error, ForgeError | UnusableDatabaseError) or is_outage(error)
                log.warning("not done", task=topic, error=str(error), exc_info=not expected)
                asked = error.retry_after if isinstance(error, UnavailableError) else None
                pause = asked or min(interval * 5, _LONGEST_PAUSE_AFTER_FAILURE)
            if pause:
                bell.wait(pause)
