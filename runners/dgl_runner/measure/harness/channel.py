"""A worker's line to the driver: one JSON object per line. Orders come on what began as stdin, and events
leave by a pipe of their own, which nothing that the project prints can reach.
"""

from __future__ import annotations

import json
import os
import sys
from typing import Any


class Channel:
    def __init__(self, events: int) -> None:
        if sys.platform == "win32":
            import msvcrt

            events = msvcrt.open_osfhandle(events, os.O_WRONLY)
        os.set_inheritable(events, False)
        self._orders = os.fdopen(os.dup(0), "rb")
        self._events = os.fdopen(events, "wb")
        # From here on the project's code reads nothing.
        nothing = os.open(os.devnull, os.O_RDONLY)
        os.dup2(nothing, 0)
        os.close(nothing)

    def receive(self) -> dict[str, Any]:
        line = self._orders.readline()
        if not line:
            os._exit(1)
        order: dict[str, Any] = json.loads(line)
        return order

    def send(self, event: str, **fields: object) -> None:
        self._events.write(json.dumps({"event": event, **fields}).encode() + b"\n")
        self._events.flush()
