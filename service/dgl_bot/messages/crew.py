"""Gives each row that is due a thread of its own, and each repository a share of those threads."""

import threading
from collections import Counter
from collections.abc import Callable
from typing import Generic

import structlog

from dgl_bot.messages.outages import is_outage
from dgl_bot.messages.worker import Row, Worker

log = structlog.get_logger()


class Crew(Generic[Row]):
    """A repository can always have two, however many the others hold while their forges or fetches hang."""

    def __init__(self, worker: Worker[Row], share: int, when_free: Callable[[], None]) -> None:
        self._worker, self._share, self._when_free = worker, share, when_free
        self._threads: dict[threading.Thread, str] = {}
        self._lock = threading.Lock()

    @property
    def threads(self) -> list[threading.Thread]:
        with self._lock:
            return list(self._threads)

    def step(self) -> bool:
        """Starts on one row. False if none is due, or may have a thread."""
        with self._lock:
            held = Counter(self._threads.values())
        most = self._share if held.total() < 4 * self._share else 2
        repos = [repo for repo in self._worker.repos(self._worker.bot) if held[repo] < most]
        if (row := self._worker.take(repos)) is None:
            return False
        thread = threading.Thread(target=self._work, args=(row,), name=row.lane, daemon=True)
        with self._lock:
            thread.start()
            self._threads[thread] = row.repo
        return True

    def _work(self, row: Row) -> None:
        try:
            self._worker.see_to(row)
        except Exception as error:
            log.warning("not done", lane=row.lane, error=str(error), exc_info=not is_outage(error))
        finally:
            with self._lock:
                del self._threads[threading.current_thread()]
            self._when_free()
