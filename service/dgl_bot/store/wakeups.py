"""Hints that a table changed. Whoever waits for one also looks again after a while."""

import asyncio
import queue
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress


def build_topic(build_id: int) -> str:
    """Sent when the build or one of its jobs changes, and for each chunk of its logs."""
    return f"build:{build_id}"


def attempt_topic(attempt_id: int) -> str:
    """Sent when the attempt ends."""
    return f"attempt:{attempt_id}"


class Bell:
    """Wakes one of the threads that wait, or else the next that comes to. The others wake in their time."""

    def __init__(self) -> None:
        self._rung: queue.Queue[None] = queue.Queue(1)

    def ring(self) -> None:
        with suppress(queue.Full):
            self._rung.put_nowait(None)

    def wait(self, seconds: float) -> None:
        with suppress(queue.Empty):
            self._rung.get(timeout=seconds)


class Wakeups:
    def __init__(self) -> None:
        self.closing = False
        self.forward: Callable[[str], None] | None = None
        """Passes a topic on to the other replicas."""
        self._lock = threading.Lock()
        self._listeners: dict[str, list[Callable[[], object]]] = {}

    def send(self, topic: str) -> None:
        self.send_here(topic)
        if forward := self.forward:
            forward(topic)

    def send_here(self, topic: str) -> None:
        with self._lock:
            for listener in self._listeners.get(topic, ()):
                listener()

    def send_all_here(self) -> None:
        for topic in list(self._listeners):
            self.send_here(topic)

    def close(self) -> None:
        """Wake everyone in this process, for the last time."""
        self.closing = True
        self.send_all_here()

    @contextmanager
    def calling(self, topic: str, listener: Callable[[], object]) -> Iterator[None]:
        with self._lock:
            self._listeners.setdefault(topic, []).append(listener)
        try:
            yield
        finally:
            with self._lock:
                self._listeners[topic].remove(listener)
                if not self._listeners[topic]:
                    del self._listeners[topic]

    @contextmanager
    def event(self, topic: str) -> Iterator[asyncio.Event]:
        event, loop = asyncio.Event(), asyncio.get_running_loop()
        with self.calling(topic, lambda: loop.call_soon_threadsafe(event.set)):
            yield event
