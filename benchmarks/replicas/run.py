"""Two replicas on PostgreSQL work off a long queue, and the one that leads is killed midway.

    python -m benchmarks.replicas.run [--runners 200] [--pulls 250] [--stages 20]

It prints figures as JSON, and exits with 1 unless each job has exactly one result and each build one comment.
"""

import argparse
import json
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import psutil
from sqlalchemy import text

from benchmarks.replicas.simulated import LOG, TESTS, Balancer, Runner, Work
from dgl_bot.store.database import Database
from dgl_bot.store.tokens import create_token
from tests.support.postgres import Postgres
from tests.support.processes import answers, free_port
from tests.support.repository import Repository

REPO = "load/test"
_PATIENCE = 1800
_PARTS = 10


@dataclass(frozen=True)
class Size:
    runners: int = 200
    pulls: int = 250
    stages: int = 20
    job_seconds: float = 1
    restart: bool = False
    """Whether the killed replica comes back. If not, the other waits 45 s before it takes over its rows."""


class Replica:
    def __init__(self, folder: Path, settings: dict[str, Any]) -> None:
        self.folder, self.port = folder, free_port()
        folder.mkdir()
        (folder / "dgl-bot-server.yml").write_text(json.dumps(settings))
        self.start()

    def start(self) -> None:
        with (self.folder / "log").open("ab") as log:
            command = [sys.executable, "-m", "dgl_bot", "serve", "--port", str(self.port)]
            self.process = subprocess.Popen(command, cwd=self.folder, stderr=log)

    def is_ready(self) -> bool:
        if self.process.poll() is not None:
            raise RuntimeError((self.folder / "log").read_text())
        return answers(f"http://127.0.0.1:{self.port}/readyz")

    def lines(self) -> list[dict[str, Any]]:
        return [json.loads(line) for line in (self.folder / "log").read_text().splitlines()]

    def close(self) -> None:
        self.process.kill()
        self.process.wait()


def _repository(path: Path, size: Size) -> None:
    """The last stage needs the first. Only the branches have a pipeline, so only they are built."""
    stages = [{"name": f"S{n}", "run": "true"} for n in range(size.stages)]
    stages[-1]["needs"] = "S0"
    repository = Repository(path)
    repository.commit("main", {"change.txt": ""})
    pipeline = {".dgl-bot.yml": json.dumps({"stages": stages})}
    for number in range(size.pulls):
        repository.commit(f"change-{number}", pipeline | {"change.txt": str(number)}, parent="main")


def _cpu_seconds(pid: int, with_children: bool = False) -> float:
    process = psutil.Process(pid)
    total = sum(process.cpu_times()[:4])
    for child in process.children() if with_children else ():
        with suppress(psutil.NoSuchProcess):
            total += sum(child.cpu_times()[:2])
    return total


class Trial:
    def __init__(self, size: Size, folder: Path, url: str, cleanup: ExitStack) -> None:
        self.size, self.jobs, self.work = size, size.pulls * size.stages, Work(size.job_seconds)
        _repository(folder / "repository", size)
        local = {"forge": "local", "path": str(folder / "repository"), "poll": "30s"}
        settings = {"database_url": url, "blob_url": (folder / "blobs").as_uri(), "log_format": "json"}
        settings["repositories"] = {REPO: local}
        self.replicas = [cleanup.enter_context(closing(Replica(folder / name, settings))) for name in "ab"]
        self.db = cleanup.enter_context(closing(Database(url)))
        cleanup.callback(self.work.over.set)
        self.until(lambda: all(replica.is_ready() for replica in self.replicas))
        self.ports = [replica.port for replica in self.replicas]
        with self.db.write() as session:
            self.admin = create_token(session, time.time(), "admin")
            tokens = [create_token(session, time.time(), "runner") for _ in range(size.runners)]
        self.runners = [Runner(number, self.ports, token) for number, token in enumerate(tokens)]

    def ask(self, query: str) -> list[Any]:
        with self.db.read() as session:
            return list(session.scalars(text(query)))

    def until(self, condition: Callable[[], object], pause: float = 0.2) -> None:
        deadline = time.monotonic() + _PATIENCE
        while not condition():
            if self.work.errors or time.monotonic() > deadline:
                raise self.work.errors[0] if self.work.errors else TimeoutError("the service has stalled")
            time.sleep(pause)

    def is_settled(self) -> bool:
        return not any(
            self.ask(f"SELECT id FROM {box} WHERE state = 'pending' LIMIT 1") for box in ("inbox", "outbox")
        )

    def fill_queue(self) -> None:
        def open_pull(number: int) -> None:
            pull = {"head": f"change-{number}", "base": "main"}
            Balancer(self.ports, number).post(f"/api/v1/repos/{REPO}/pulls", self.admin, pull)

        for runner in self.runners:
            runner.hello()
        with ThreadPoolExecutor(4) as pool:
            opening = [pool.submit(open_pull, number) for number in range(self.size.pulls)]

            def is_planned() -> bool:
                self.runners[0].hello()  # or the bot would soon say that no runner is online
                return all(each.done() for each in opening) and self.is_settled()

            self.until(is_planned, pause=1)
        for each in opening:
            each.result()

    def work_off(self, database_pid: int) -> list[dict[str, float]]:
        """For each tenth of the jobs: the rate, and the milliseconds of CPU that a job took."""
        (leader,) = self.ask("SELECT name FROM replicas ORDER BY id LIMIT 1")
        victim = next(each for each in self.replicas if (each.folder / "data/replica").read_text() == leader)
        self.survivor = next(each for each in self.replicas if each is not victim)

        def reading() -> tuple[float, ...]:
            service = sum(
                _cpu_seconds(each.process.pid) for each in self.replicas if each.process.poll() is None
            )
            return len(self.work.titles), time.monotonic(), service, _cpu_seconds(database_pid, True)

        parts = []
        for runner in self.runners:
            threading.Thread(target=runner.run, args=(self.work,), daemon=True).start()
        for part in range(1, _PARTS + 1):
            before, goal = reading(), self.jobs * part // _PARTS
            self.until(lambda: len(self.work.titles) >= goal, pause=0.02)  # noqa: B023
            jobs, seconds, service, database = (
                now - then for now, then in zip(reading(), before, strict=True)
            )
            if jobs:
                costs = {"service_ms": 1000 * service / jobs, "database_ms": 1000 * database / jobs}
                parts.append(
                    {name: round(value, 1) for name, value in {"per_second": jobs / seconds, **costs}.items()}
                )
            print(f"{len(self.work.titles)} of {self.jobs} jobs: {parts[-1:]}", file=sys.stderr)
            if part == _PARTS // 2:
                victim.close()
                if self.size.restart:
                    victim.start()
        return parts

    def faults(self) -> list[str]:
        results = Counter(self.ask("SELECT job_id FROM attempts WHERE status = 'reported'"))
        tests = self.ask("SELECT count(*) FROM test_results GROUP BY job_id")
        comments = Counter(
            self.ask("SELECT number FROM local_comments WHERE body LIKE 'Commit ID:%succeeded%'")
        )
        checks = {
            "each job has one result": list(results.values()) == [1] * self.jobs,
            "each job ran once": list(Counter(self.work.titles).values()) == [1] * self.jobs,
            "each job has its tests once": tests == [len(TESTS)] * self.jobs,
            "each log is whole": self.ask("SELECT sum(size) FROM log_chunks GROUP BY attempt_id")
            == [len(LOG)] * self.jobs,
            "each build succeeded": self.ask("SELECT status FROM builds") == ["succeeded"] * self.size.pulls,
            "each build has one comment": list(comments.values()) == [1] * self.size.pulls,
            "there is no other comment but the greeting": self.ask("SELECT count(*) FROM local_comments")
            == [2 * self.size.pulls],
            "the log has no error": not any(
                line["level"] == "error" or "exception" in line
                for each in self.replicas
                for line in each.lines()
            ),
            "the other replica stopped cleanly": self.survivor.process.returncode == 0,
        }
        return [check for check, holds in checks.items() if not holds]


def measure(size: Size, folder: Path, url: str, database_pid: int) -> dict[str, Any]:
    with ExitStack() as cleanup:
        trial, times = Trial(size, folder, url, cleanup), [time.monotonic()]
        trial.fill_queue()
        times.append(time.monotonic())
        parts = trial.work_off(database_pid)
        times.append(time.monotonic())
        trial.until(trial.is_settled)
        times.append(time.monotonic())
        trial.work.over.set()
        memory = psutil.Process(trial.survivor.process.pid).memory_info().rss
        trial.survivor.process.send_signal(signal.SIGTERM)
        trial.survivor.process.wait(30)
        times.append(time.monotonic())
        phases = zip(("planning", "jobs", "last_comments", "shutdown"), times, times[1:], strict=False)
        return {
            "jobs": trial.jobs,
            "seconds": {name: round(end - start, 1) for name, start, end in phases},
            "tenths": parts,
            "replica_mib": memory // 2**20,
            "attempts_lost": trial.ask("SELECT count(*) FROM attempts WHERE status = 'lost'")[0],
            "rows_taken_over": sum(
                trial.ask(f"SELECT count(*) FROM {box} WHERE tries > 1")[0] for box in ("inbox", "outbox")
            ),
            "deadlocks": trial.ask(
                "SELECT deadlocks FROM pg_stat_database WHERE datname = current_database()"
            )[0],
            "comments": Counter(trial.ask("SELECT left(body, 10) FROM local_comments")),
            "failed_checks": trial.faults(),
        }


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    for name in ("runners", "pulls", "stages"):
        parser.add_argument(f"--{name}", type=int, default=getattr(Size, name))
    parser.add_argument("--restart", action="store_true", help="start the killed replica again at once")
    size = Size(**vars(parser.parse_args()))
    if min(size.runners, size.pulls, size.stages - 1) < 1:
        parser.error("it takes at least one runner, one pull request and two stages")
    with tempfile.TemporaryDirectory() as folder, closing(Postgres(options={})) as postgres:
        figures = measure(size, Path(folder), postgres.new_database(), postgres.process.pid)
    print(json.dumps(figures, indent=1))
    sys.exit(bool(figures["failed_checks"]))


if __name__ == "__main__":
    main()
