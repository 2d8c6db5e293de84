"""A forge counts requests by account or installation, so the repositories of one share its limits."""

import threading
from collections import deque
from collections.abc import Callable, Iterable
from typing import NamedTuple

from dgl_bot.forges.protocol import UnavailableError

_FIRST_PAUSE, _LONGEST_PAUSE = 60, 3600
_CALM = 600
"""After so long without a refusal, the next pause is short again."""
_HOUR = 3600


class Ration(NamedTuple):
    most: int
    period: float
    of_statuses: bool | None = None
    """Whether it counts commit statuses alone, or all other writes alone. None counts both."""


class _Write(NamedTuple):
    time: float
    is_status: bool
    repo: str


class Account:
    def __init__(self, clock: Callable[[], float]) -> None:
        self._clock, self._lock = clock, threading.Lock()
        self._writes: deque[_Write] = deque()
        self._paused_at = self._pause = 0.0

    def check_not_paused(self) -> None:
        """A forge may ban whoever goes on asking."""
        if 0 < (left := self._paused_at + self._pause - self._clock()) <= self._pause:
            raise UnavailableError("waiting for the forge's rate limit to pass", left)

    def pause(self, asked: float | None) -> float:
        """For the seconds that the forge has asked for, or else for twice as long as last time."""
        with self._lock:
            now = self._clock()
            since_its_end = now - self._paused_at - self._pause
            if asked or not -self._pause <= since_its_end < 0:  # or this request was already under way
                doubled = 2 * self._pause if 0 <= since_its_end < _CALM else 0
                self._paused_at, self._pause = now, asked or min(_LONGEST_PAUSE, max(_FIRST_PAUSE, doubled))
            return self._paused_at + self._pause - now

    def recount(self, repo: str, writes: Iterable[tuple[float, bool]]) -> None:
        with self._lock:
            others = (write for write in self._writes if write.repo != repo)
            self._writes = deque(sorted([*others, *(_Write(*write, repo) for write in writes)]))

    def spend(self, repo: str, is_status: bool, rations: Iterable[Ration]) -> None:
        """Counts a write, or raises `UnavailableError` if it has to wait."""
        self.check_not_paused()
        with self._lock:
            now, writes = self._clock(), self._writes
            while writes and writes[0].time <= now - _HOUR:
                writes.popleft()
            while writes and writes[-1].time > now + 1:  # the clock has been set back
                writes.pop()
            waits = (self._wait(each, now) for each in rations if each.of_statuses in (None, is_status))
            if (wait := max(waits, default=0)) > 0:
                raise UnavailableError("keeping under the forge's limit on writes", wait)
            writes.append(_Write(now, is_status, repo))

    def _wait(self, ration: Ration, now: float) -> float:
        times = [write.time for write in self._writes if ration.of_statuses in (None, write.is_status)]
        return times[-ration.most] + ration.period - now if len(times) >= ration.most else 0
