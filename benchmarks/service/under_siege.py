"""How quickly a real service answers webhooks while it is crowded, and what the dearest results cost it.

python -m benchmarks.service.under_siege [--uploads 500] [--idle 2000] [--viewers 300]

Each figure stands beside that of the same service, in the same run, with nothing else to do. It exits with 1
if a webhook waited for a second in the crowd, a lease lapsed, or the service took over 512 MiB.
"""

import argparse
import itertools
import json
import resource
import selectors
import socket
import statistics
import sys
import tempfile
import threading
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager, redirect_stdout
from pathlib import Path
from typing import Any

import httpx
import zstandard

from dgl_runner import protocol
from tests.service.world import HARDWARE
from tests.support.github import GitHub, signed
from tests.support.processes import Deployment
from tests.support.repository import Repository

LEASE, SECONDS = 20, 45
Given = dict[str, Any]


class Siege(ExitStack):
    def __init__(self, folder: Path, jobs: int) -> None:
        super().__init__()
        self.hub = self.enter_context(closing(GitHub(folder)))
        self.hub.repository.commit("main", {"README": ""})
        self.service = Deployment(folder)
        self.callback(self._stop)
        project = Repository(folder / "project.git")
        stages = [{"name": f"S{number}", "run": "x"} for number in range(100)]
        suites = {"s": {"kind": "command", "run": "x"}}
        project.commit("main", {".dgl-bot.yml": json.dumps({"stages": stages, "suites": suites})})
        local = {"forge": "local", "path": "project.git", "public": True, "poll": "1h"}
        self.service.configure(
            repositories={"me/project": local, self.hub.name: self.hub.settings()}, lease=f"{LEASE}s"
        )
        self.service.serve()
        self.http = self.enter_context(httpx.Client(base_url=self.service.url, timeout=300))
        self._admin, self._runner = (self.service.token("--role", role) for role in ("admin", "runner"))
        for number in range(jobs // len(stages)):
            project.commit(f"change-{number}", {"a": str(number)}, parent="main")
            self.call("/repos/me/project/pulls", head=f"change-{number}", base="main")
        hello = {"protocol": protocol.VERSION, "name": "a", "detected": ["cpu"], "hardware": HARDWARE}
        self._runner_id = self.post("/runner/hello", self._runner, json=hello).json()["runner_id"]

    def _stop(self) -> None:
        with redirect_stdout(sys.stderr):  # The service's log, apart from the figures.
            self.service.close()

    def post(self, route: str, token: str, **options: Any) -> httpx.Response:
        headers = {"Authorization": f"Bearer {token}"}
        return self.http.post(f"/api/v1{route}", headers=headers, **options).raise_for_status()

    def call(self, route: str, **body: object) -> Given:
        answer: Given = self.post(route, self._admin, json=body).json()
        return answer

    def claim(self) -> Given:
        claim = {"runner_id": self._runner_id, "claim_id": uuid.uuid4().hex, "wait": 30}
        given: Given = self.post("/runner/claim", self._runner, json=claim).json()
        return given

    def on(self, given: Given, route: str, **options: Any) -> httpx.Response:
        return self.post(f"/runner/attempts/{given['attempt_id']}/{route}", given["token"], **options)

    def connect(self, stack: ExitStack, sending: str = "") -> socket.socket:
        client = stack.enter_context(socket.create_connection(("127.0.0.1", self.service.port)))
        client.sendall(sending.encode())
        return client

    def webhook(self) -> float:
        event = {"action": "edited", "pull_request": {"number": 1}, "repository": self.hub.repository_json()}
        began = time.monotonic()
        assert self.http.post("/webhooks/github", **signed("pull_request", event)).status_code == 202
        return time.monotonic() - began

    def end_builds(self) -> None:
        for build in self.http.get("/api/v1/builds").json()["items"]:
            if build["status"] in ("queued", "running"):
                self.call(f"/builds/{build['id']}/cancel")

    def peak_mib(self) -> int:
        status = Path(f"/proc/{self.service.service.pid}/status").read_text()
        return int(status.partition("VmHWM:")[2].split()[0]) // 1024


@contextmanager
def repeating(work: Callable[[], Any], pause: float) -> Iterator[list[Any]]:
    """Gives what it has returned so far. A failure ends the run."""
    done, found, errors = threading.Event(), [], []

    def repeat() -> None:
        try:
            while not done.wait(pause):
                found.append(work())
        except Exception as error:
            errors.append(error)

    (thread := threading.Thread(target=repeat)).start()
    try:
        yield found
    finally:
        done.set()
        thread.join()
    if errors:
        raise errors[0]


def crowd(siege: Siege, held: list[Given], options: argparse.Namespace) -> list[float]:
    """Each upload is another job's. The first job prints a line each second, which all viewers get."""
    with ExitStack() as stack:
        for _ in range(options.uploads):
            held.append(given := siege.claim())
            head = f"PUT {protocol.ROOT}/attempts/{given['attempt_id']}/artifacts HTTP/1.1\r\nHost: a\r\n"
            head += f"Authorization: Bearer {given['token']}\r\nContent-Length: 50000000\r\n\r\n"
            siege.connect(stack, head + "x" * 100_000)
        for _ in range(options.idle):
            siege.connect(stack)
        watching = stack.enter_context(selectors.DefaultSelector())
        request = "GET /api/v1/builds/1/log/events?stage=S0 HTTP/1.1\r\nHost: a\r\n\r\n"
        for _ in range(options.viewers):
            watching.register(siege.connect(stack, request), selectors.EVENT_READ, bytearray())
        line, offsets = zstandard.compress(b"a line\n"), itertools.count(0, 7)
        with (
            repeating(lambda: siege.on(held[0], f"log?offset={next(offsets)}", content=line), 1) as lines,
            repeating(siege.webhook, 0.2) as waits,
        ):
            deadline = time.monotonic() + SECONDS
            while time.monotonic() < deadline:
                for key, _ in watching.select(0.1):
                    key.data.extend(key.fileobj.recv(2**16))  # type: ignore[union-attr]
        least = min((key.data.count(b"a line") for key in watching.get_map().values()), default=0)
        print(f"Of {len(lines)} lines, every viewer has got {least} or more.")
    return waits


def dearest_results() -> Iterator[tuple[str, str, list[Given]]]:
    """The name, the kind of job, and the lines of each. A character beyond 16 bits makes text the largest."""
    nested: object = 0
    for _ in range(90):
        nested = {"a": nested}
    yield "128 MiB of nested objects in an unknown field", "stage", [{"x": [nested] * 7700}] * 32

    def cases(part: int) -> Given:
        rest = {"classname": "c", "outcome": "failed", "message": "\U0001f600" + "m" * 280}
        return {"tests": [{"name": f"\U0001f600{part}-{n}".ljust(290, "n"), **rest} for n in range(5000)]}

    yield "200,000 failing tests, 125 MiB", "stage", [cases(part) for part in range(40)]

    def rows(part: int) -> Given:
        rest = {"suite": "s", "verdict": "slower", "ratio": 2, "low": 2, "high": 2, "base": 1, "head": 2}
        rest |= {
            "message": "\U0001f600" + "m" * 1300,
            "samples": [{"base": [1.5] * 2, "head": [3.5] * 2}] * 50,
        }
        return {"benchmarks": [{"name": f"s.{part}.{n}", **rest} for n in range(1000)]}

    yield "20,000 benchmarks with a million pairs", "benchmarks", [rows(part) for part in range(20)]


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    for name, default in (("uploads", 500), ("idle", 2000), ("viewers", 300)):
        parser.add_argument(f"--{name}", type=int, default=default)
    options = parser.parse_args()
    resource.setrlimit(resource.RLIMIT_NOFILE, [resource.getrlimit(resource.RLIMIT_NOFILE)[1]] * 2)
    with tempfile.TemporaryDirectory() as folder, Siege(Path(folder), options.uploads + 200) as siege:
        siege.hub.open_pull()
        held, turns = [siege.claim()], itertools.count()

        def beat() -> None:
            """Each job's, in turn."""
            for given in held[next(turns) % 25 :: 25]:
                siege.on(given, "heartbeat", json={"wait": 0})

        def report(name: str, waits: list[float]) -> None:
            median, longest = statistics.median(waits), max(waits)
            figures = f"{median * 1000:.0f} ms ({median / calm:.1f}x) | {longest * 1000:.0f} ms"
            print(f"| {name} | {figures} | {siege.peak_mib()} MiB |", flush=True)
            worst.append(longest)

        worst: list[float] = []
        with repeating(beat, 0.15):
            calm = statistics.median(alone := [siege.webhook() for _ in range(50)])
            print("| Meanwhile | A webhook's median wait | Longest | Peak memory so far |\n|---|---|---|---|")
            report("Nothing", alone)
            report("The crowd", crowd(siege, held, options))
        print(f"All {len(held)} leases held.")
        for given in held:
            siege.on(given, "result", json={"outcome": "succeeded"})
        for name, kind, lines in dearest_results():
            if kind == "benchmarks":
                siege.end_builds()
                siege.call("/repos/me/project/pulls/1/builds", command="run", instance="cpu")
            dense = {"ensure_ascii": False, "separators": (",", ":")}
            body = "\n".join(json.dumps({"outcome": "failed", **line}, **dense) for line in lines).encode()
            given = siege.claim()
            headers = {"Authorization": f"Bearer {given['token']}"}
            route = f"{protocol.ROOT}/attempts/{given['attempt_id']}/heartbeat"
            with (
                repeating(siege.webhook, 0.2) as waits,
                repeating(lambda: siege.http.post(route, headers=headers, json={"wait": 0}), 2),  # noqa: B023
            ):
                siege.on(given, "result", content=body)
                if "tests" in lines[0]:
                    siege.end_builds()  # which explains their failures
            report(name, waits)
        return max(worst[:2]) >= 1 or siege.peak_mib() > 512


if __name__ == "__main__":
    sys.exit(main())
