"""Keeps an attempt's lease by heartbeats, and learns from them when the attempt is over."""

import socket
import threading
import time

from dgl_runner.connection.client import AttemptClient, AttemptOver, persist

_LONGEST_WAIT = 20


class Lease:
    def __init__(self, client: AttemptClient, seconds: float) -> None:
        """Takes `client` over: no other thread can know when it is safe to close."""
        self._client = client
        self._seconds = seconds
        self._wait = min(seconds / 4, _LONGEST_WAIT)
        self._renewed = time.monotonic()
        self._over = threading.Event()
        self._reason = ""
        self.alarm, self._bell = socket.socketpair()
        """Turns readable once the attempt is over, for a wait on other files."""
        threading.Thread(target=self._beat, name="heartbeat", daemon=True).start()

    @property
    def lapsed(self) -> bool:
        return time.monotonic() - self._renewed > self._seconds

    @property
    def is_unanswered(self) -> bool:
        """A heartbeat is overdue."""
        return time.monotonic() - self._renewed > 2 * self._wait

    def end(self, reason: str) -> None:
        self._reason = self._reason or reason
        self._over.set()
        self._bell.close()

    def close(self) -> None:
        self.end("The attempt is finished.")
        self.alarm.close()

    def pause(self, seconds: float = 0) -> None:
        """Sleep, but raise `AttemptOver` as soon as the attempt is."""
        if self._over.wait(seconds):
            raise AttemptOver(self._reason)

    def _beat(self) -> None:
        try:
            while True:
                began = time.monotonic()
                persist(self._renew, self.pause, longest=min(self._wait / 2, 2))
                # A server that answers early must not turn this into a busy loop.
                self.pause(max(0, began + min(self._wait, 1) - time.monotonic()))
        except AttemptOver as error:
            self.end(str(error))
        finally:
            self._client.close()

    def _renew(self) -> None:
        # Twice the wait: a connection that went silent is replaced while the lease still holds.
        self._client.heartbeat(self._wait, timeout=2 * self._wait + 1)
        self._renewed = time.monotonic()
