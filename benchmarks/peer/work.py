"""The work that each contender is given, and how it is timed."""

import os
import random
import select
import sqlite3
import threading
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from pathlib import Path

import psutil

from benchmarks.peer.contenders import Contender, until
from benchmarks.peer.forge import make_repository

CLIENTS = 16
_SLEEP = ["sleep", "3599"]
_LINE = b"tests/test_module%d.py::test_case[%08x] PASSED in %.4f s, with a loss of %.6f\n"


def memory(process: psutil.Process) -> float:
    """Resident MiB, with all that it has started."""
    total = process.memory_info().rss
    for child in process.children(recursive=True):
        with suppress(psutil.NoSuchProcess):
            total += child.memory_info().rss
    return total / 2**20


def _settle(contender: Contender) -> None:
    """Until it has finished with the last build."""

    def used() -> float:
        return sum(sum(process.cpu_times()[:4]) for process in contender.processes)

    while True:
        before = used()
        time.sleep(0.15)
        if used() - before < 0.015:
            return


class Work:
    """A repository whose pull requests each have a `job.sh`. A contender opens each at most once."""

    def __init__(self, folder: Path, stamps: int, sleeps: int, logs: int, plain: int) -> None:
        self.shared, self.repository = folder / "shared", folder / "repository.git"
        self.shared.mkdir()
        stamp = f"date +%s.%N > {self.shared}/stamp"
        kinds = {"stamp": (stamps, stamp), "sleep": (sleeps, f"exec {' '.join(_SLEEP)}")}
        kinds |= {"log": (logs, f"{stamp}; exec cat {self.shared}/log"), "plain": (plain, "")}
        self._kinds = [kind for kind, (count, _) in kinds.items() for _ in range(count)]
        self._unopened: dict[tuple[Contender, str], Iterator[int]] = {}
        make_repository(self.repository, [kinds[kind][1] for kind in self._kinds])

    def _take(self, contender: Contender, kind: str) -> int:
        numbers = (number for number, each in enumerate(self._kinds, 1) if each == kind)
        return next(self._unopened.setdefault((contender, kind), numbers))

    def _stamp(self) -> float:
        return float((self.shared / "stamp").read_text())

    def first_command(self, contender: Contender) -> float:
        """Seconds from sending the webhook to the job's first command, on an idle service."""
        sent = contender.open_pull(number := self._take(contender, "stamp"))
        contender.verdict(number)
        _settle(contender)
        return self._stamp() - sent

    def builds_a_second(self, contender: Contender, count: int) -> float:
        """From the first of a burst of webhooks until the forge has every final status and comment."""
        numbers = [self._take(contender, "plain") for _ in range(count)]
        began = time.time()
        self._burst(contender, numbers)
        for number in numbers:
            contender.verdict(number)
        seconds = time.time() - began
        _settle(contender)
        return count / seconds

    def cancel(self, contender: Contender) -> float:
        """Seconds from sending the REST call until the job's process is dead."""

        def sleeper() -> int | None:
            for child in (c for runner in contender.processes[1:] for c in runner.children(recursive=True)):
                with suppress(psutil.NoSuchProcess):
                    if child.cmdline() == _SLEEP:
                        return child.pid
            return None

        contender.open_pull(number := self._take(contender, "sleep"))
        handle = os.pidfd_open(until(sleeper))
        call = threading.Thread(target=contender.canceller())
        time.sleep(random.uniform(0.3, 0.5))  # so that no timer of a contender's is in step with the call
        began = time.perf_counter()
        call.start()
        if not select.select([handle], [], [], 60)[0]:
            raise RuntimeError(f"{contender.name} left the process running")
        seconds = time.perf_counter() - began
        os.close(handle)
        call.join()
        contender.verdict(number, succeeds=False)
        _settle(contender)
        return seconds

    def write_log(self, size: int) -> None:
        """Lines like a test run's, which zstd shrinks to about a sixth."""
        chance = random.Random(0)
        facts = ((n // 50, chance.getrandbits(32), chance.random(), chance.random()) for n in range(125_000))
        block = b"".join(_LINE % each for each in facts)
        with (self.shared / "log").open("wb") as file:
            for start in range(0, size, len(block)):
                file.write(block[: size - start])

    def log(self, contender: Contender) -> tuple[float, float]:
        """MB a second from the first command to the final status, and the MiB by which the service grew."""
        service, size = contender.processes[0], (self.shared / "log").stat().st_size
        sizes, over = [service.memory_info().rss], threading.Event()

        def watch() -> None:
            while not over.wait(0.02):
                sizes.append(service.memory_info().rss)

        threading.Thread(target=watch, daemon=True).start()
        contender.open_pull(number := self._take(contender, "log"))
        seconds = contender.verdict(number) - self._stamp()
        over.set()
        with contender.http.stream("GET", contender.newest_log()) as reply:
            if (held := sum(map(len, reply.iter_bytes()))) < size:
                raise RuntimeError(f"{contender.name} holds {held} of the log's {size} bytes")
        _settle(contender)
        return size / 1e6 / seconds, (max(sizes) - sizes[0]) / 2**20

    def webhooks_a_second(self, contender: Contender, most: int, seconds: float) -> tuple[float, int]:
        """The rate, and how many builds ended meanwhile.

        Ends the contender: it is killed after the last answer, and must have stored each delivery.
        """
        file, table = contender.stored_deliveries

        def stored() -> int:
            with closing(sqlite3.connect(file)) as database:
                return int(database.execute(f"SELECT count(*) FROM {table}").fetchone()[0])

        before, ended = stored(), contender.forge.ended(contender.context)
        count, took = self._burst(contender, [self._take(contender, "plain") for _ in range(most)], seconds)
        contender.processes[0].kill()
        ended = contender.forge.ended(contender.context) - ended
        contender.close()
        if stored() - before != count:
            raise RuntimeError(f"{contender.name} accepted {count} webhooks, and stored {stored() - before}")
        return count / took, ended

    def _burst(
        self, contender: Contender, numbers: Sequence[int], seconds: float = 3600
    ) -> tuple[int, float]:
        deliveries = iter([contender.forge.delivery(number) for number in numbers])
        began = time.perf_counter()

        def client(_: int) -> int:
            sent = 0
            with closing(contender.connect()) as connection:
                while time.perf_counter() - began < seconds and (delivery := next(deliveries, None)):
                    contender.deliver(connection, delivery)
                    sent += 1
            return sent

        with ThreadPoolExecutor(CLIENTS) as pool:
            return sum(pool.map(client, range(CLIENTS))), time.perf_counter() - began
