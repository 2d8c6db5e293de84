"""Runners that speak the protocol and run nothing, behind a stand-in for a load balancer."""

import http.client
import json
import random
import threading
import time
import uuid
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import zstandard

from dgl_runner import protocol

LOG = b"a line of a log, of the usual length and with nothing of interest in it\n" * 100
TESTS = [{"classname": "tests.test_a", "name": f"test_{n}", "outcome": "passed"} for n in range(10)]
_HARDWARE = {"os": "Linux", "cpu": "none", "cores": 1, "memory_bytes": 1}
_FRAME = zstandard.compress(LOG)
_PATIENCE = 120


class Balancer:
    """Sends each request to any replica, and repeats it if that one does not answer. For one thread."""

    def __init__(self, ports: Sequence[int], seed: int = 0) -> None:
        self._connections = [
            http.client.HTTPConnection("127.0.0.1", port, timeout=_PATIENCE) for port in ports
        ]
        self._chance = random.Random(seed)

    def post(self, path: str, token: str, body: dict[str, Any] | bytes) -> Any:
        data = body if isinstance(body, bytes) else json.dumps(body).encode()
        headers = {"Authorization": f"Bearer {token}", "Content-Type": "application/json"}
        deadline = time.monotonic() + _PATIENCE
        while time.monotonic() < deadline:
            for connection in self._chance.sample(self._connections, len(self._connections)):
                try:
                    connection.request("POST", path, data, headers)
                    reply = connection.getresponse()
                    text = reply.read()
                except (OSError, http.client.HTTPException):
                    connection.close()
                    continue
                if reply.status < 300:
                    return json.loads(text) if text else None
                if reply.status != 503:
                    raise RuntimeError(f"{path}: {reply.status} {text.decode()}")
            time.sleep(0.1)
        raise TimeoutError(f"no replica answers {path}")


@dataclass
class Work:
    """What all runners have done."""

    job_seconds: float
    titles: list[str] = field(default_factory=list)
    """One for each time that a job was run and its result accepted."""
    errors: list[Exception] = field(default_factory=list)
    over: threading.Event = field(default_factory=threading.Event)


class Runner:
    def __init__(self, number: int, ports: Sequence[int], token: str) -> None:
        self._name, self._token, self._service = f"runner-{number}", token, Balancer(ports, number)
        self._id = 0

    def hello(self) -> None:
        hello = {"protocol": protocol.VERSION, "detected": ["cpu"], "name": self._name, "hardware": _HARDWARE}
        self._id = self._service.post(f"{protocol.ROOT}/hello", self._token, hello)["runner_id"]

    def run(self, work: Work) -> None:
        try:
            while not work.over.is_set():
                claim = {"runner_id": self._id, "claim_id": uuid.uuid4().hex, "wait": 30}
                if assignment := self._service.post(f"{protocol.ROOT}/claim", self._token, claim):
                    self._do(assignment, work)
        except Exception as error:
            work.errors.append(error)

    def _do(self, assignment: dict[str, Any], work: Work) -> None:
        root, token = f"{protocol.ROOT}/attempts/{assignment['attempt_id']}", assignment["token"]
        self._service.post(f"{root}/heartbeat", token, {"wait": 0})
        time.sleep(work.job_seconds)
        self._service.post(f"{root}/log?offset=0", token, _FRAME)
        self._service.post(f"{root}/result", token, {"outcome": "succeeded", "tests": TESTS})
        work.titles.append(assignment["title"])
