"""A worker's line to the driver: one JSON object per line, over what began as stdin and stdout."""

from __future__ import annotations

import json
import os
from typing import Any


class Channel:
    def __init__(self) -> None:
        self._orders = os.fdopen(os.dup(0), "rb")
        self._events = os.fdopen(os.dup(1), "wb")
        # From here on the project's code reads nothing, and prints into the worker's log.
        nothing = os.open(os.devnull, os.O_RDONLY)
        os.dup2(nothing, 0)
        os.close(nothing)
        os.dup2(2, 1)

    def receive(self) -> dict[str, Any]:
        line = self._orders.readline()
        if not line:
            os._exit(1)
        order: dict[str, Any] = json.loads(line)
        return order

    def send(self, event: str, **fields: object) -> None:
        self._events.write(json.dumps({"event": event, **fields}).encode() + b"\n")
        self._events.flush()
