"""The fleet's threads. Every replica runs them all."""

import threading
from collections.abc import Callable

import structlog
from sqlalchemy import func, select, update

from dgl_bot.bot import Bot
from dgl_bot.fleet import demand, machines, sites, visits
from dgl_bot.fleet.engine import Engine, EngineError
from dgl_bot.store import locks
from dgl_bot.store.models import Machine, Site

BUSY_PAUSE = 5
IDLE_PAUSE = 60
_UNTIL_CALLED = 1e10
_TICK = 1
_MAX_VISITORS = 8
_AFTERCARE = 24 * 3600
"""For how long after its last machine a site that has left the settings is still looked at."""

log = structlog.get_logger()


class Fleet:
    def __init__(self, bot: Bot) -> None:
        self._bot = bot
        self._addresses = sites.addresses(bot.settings)
        self._engines: dict[int, Engine] = {}
        self._visiting: dict[int, threading.Lock] = {}

    def loops(self) -> list[tuple[str, Callable[[], bool | None], float]]:
        """A visitor for each site, so that one which does not answer holds up no other."""
        visitors = min(len(self._addresses) + 1, _MAX_VISITORS)
        return [("fleet", self.plan, _TICK), *[(machines.VISIT_TOPIC, self.visit_next, _TICK)] * visitors]

    def plan(self) -> None:
        machines.review(self._bot)
        demand.order_machines(self._bot)

    def visit_next(self) -> bool:
        """Returns whether a site was due."""
        with self._bot.db.read() as session:
            due = session.scalars(
                select(Site).where(Site.due_at <= self._bot.clock()).order_by(Site.due_at)
            ).all()
        for site in due:
            lock = self._visiting.setdefault(site.id, threading.Lock())
            if lock.acquire(blocking=False):
                try:
                    if self._postpone(site, BUSY_PAUSE):
                        self._visit(site)
                        return True
                finally:
                    lock.release()
        return False

    def _postpone(self, site: Site, pause: float) -> bool:
        """Fails if another replica took this turn, or a machine has called for a visit meanwhile."""
        with self._bot.change(locks.ROWS) as change:
            unchanged = update(Site).filter_by(id=site.id, due_at=site.due_at)
            site.due_at = change.now + pause
            return change.session.scalar(unchanged.values(due_at=site.due_at).returning(Site.id)) is not None

    def _visit(self, site: Site) -> None:
        try:
            if site.id not in self._engines:
                self._engines[site.id] = sites.connect(site)
            is_busy = visits.visit(self._bot, site, self._engines[site.id])
        except EngineError as error:
            log.warning("a site cannot be visited", site=site.address, error=str(error.__cause__ or error))
            self._engines.pop(site.id, None)  # so that fixed credentials are read
            live = visits.live_at(self._bot, site)
            for machine in live:
                if not machine.launched_at:
                    visits.report(self._bot, machine, error)
            is_busy = bool(live)
        if not is_busy:
            self._postpone(site, _UNTIL_CALLED if self._is_abandoned(site) else IDLE_PAUSE)

    def _is_abandoned(self, site: Site) -> bool:
        with self._bot.db.read() as session:
            last = session.scalar(select(func.max(Machine.ended_at)).filter_by(site_id=site.id))
        return site.address not in self._addresses and self._bot.clock() - (last or 0) > _AFTERCARE
