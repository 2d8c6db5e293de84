"""How many connections the service holds, and for how long one may stay without a request."""

import asyncio
import socket
import sys
import time
from typing import Any, cast

from uvicorn.protocols.http.h11_impl import H11Protocol

MAX_CONNECTIONS = 8000
IDLE_SECONDS = 75
"""Longer than load balancers keep an idle connection, or they would send into one that is being closed."""
_UNREAD_SECONDS = 120
_FILES_OF_A_CONNECTION = 2
"""Its socket, and a body or a blob."""
_OTHER_FILES = 256
_REFUSAL = b'{"error":{"code":"busy","message":"The service has too many connections."}}'
_FULL = b"HTTP/1.1 503 \r\nconnection: close\r\nretry-after: 1\r\ncontent-length: %d\r\n\r\n" % len(_REFUSAL)


def make_room() -> int:
    """Raises the limit on open files, whose default is meant for older programs. Gives how many fit."""
    if sys.platform == "win32":
        return MAX_CONNECTIONS
    import resource

    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = 4 * MAX_CONNECTIONS
    if 0 <= soft < wanted:
        resource.setrlimit(resource.RLIMIT_NOFILE, (soft := min(wanted, hard) if hard >= 0 else wanted, hard))
    return min(MAX_CONNECTIONS, max(soft - _OTHER_FILES, soft // 2) // _FILES_OF_A_CONNECTION)


def drop_those_who_do_not_read(listener: socket.socket) -> None:
    if sys.platform == "linux":
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_USER_TIMEOUT, _UNREAD_SECONDS * 1000)


class Connections:
    def __init__(self, most: int) -> None:
        self._most = most
        self._since: dict[H11Protocol, float] = {}
        """When each was made or last answered, the earliest first."""

    def protocol(self) -> type[asyncio.Protocol]:
        connections = self

        class Counted(H11Protocol):
            def connection_made(self, transport: Any) -> None:
                super().connection_made(transport)
                connections._admit(self)

            def on_response_complete(self) -> None:
                if connections._since.pop(self, None):
                    connections._since[self] = time.monotonic()
                super().on_response_complete()

            def connection_lost(self, exc: Exception | None) -> None:
                connections._since.pop(self, None)
                super().connection_lost(exc)

        return cast("type[asyncio.Protocol]", Counted)

    def _admit(self, new: H11Protocol) -> None:
        """At the limit, the one that has been idle for longest makes way."""
        if len(self._since) >= self._most:
            if (idle := next(filter(_is_idle, self._since), None)) is None:
                new.transport.write(_FULL + _REFUSAL)
                new.transport.close()
                return
            self._drop(idle)
        self._since[new] = time.monotonic()

    def close_idle(self) -> None:
        """The server's own timer starts only after an answer, and any byte stops it."""
        limit = time.monotonic() - IDLE_SECONDS
        for each in [each for each, since in self._since.items() if since < limit and _is_idle(each)]:
            self._drop(each)

    def _drop(self, connection: H11Protocol) -> None:
        del self._since[connection]
        connection.transport.close()


def _is_idle(connection: H11Protocol) -> bool:
    return connection.cycle is None or connection.cycle.response_complete
