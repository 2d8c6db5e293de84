"""What the faults befall: the service's replicas, the runners, their disks and the database."""

import json
import os
import signal
import sqlite3
import subprocess
import sys
import time
from contextlib import closing, suppress

import httpx
import psutil

from tests.faults import clock
from tests.faults.balancer import Balancer
from tests.support.postgres import Postgres
from tests.support.prerequisites import eventually
from tests.support.processes import free_port

RUNNERS = ("runner-1", "runner-2", "runner-3")
BROKEN = "runner-broken"
"""Its git fails, throughout."""
SERVICE, STORAGE = "service", "storage"
_POLL = 3


def living(processes):
    """Their command lines, by process."""
    found = {}
    for process in processes:
        with suppress(psutil.Error):
            if process.status() != psutil.STATUS_ZOMBIE:
                found[process] = " ".join(process.cmdline())
    return found


class Disk:
    """A small file system of its own."""

    def __init__(self, path):
        assert path.is_mount()
        self.path = path

    def fill(self, seconds):
        """Also takes whatever room is freed meanwhile."""
        filler, deadline = self.path / "filler", time.monotonic() + seconds
        with filler.open("wb") as file:
            while time.monotonic() < deadline:
                room = os.statvfs(self.path)
                with suppress(OSError):  # none is left, or another was quicker
                    os.posix_fallocate(file.fileno(), filler.stat().st_size, room.f_bavail * room.f_frsize)
                time.sleep(0.02)
        filler.unlink()


class Program:
    def __init__(self, name, folder, arguments, **env):
        self.name, self.log = name, folder / f"{name}.log"
        self._command, self._env = [sys.executable, "-m", *map(str, arguments)], os.environ | env
        self.process, self.starts = None, 0

    def start(self):
        self.starts += 1
        with self.log.open("ab") as log:
            self.process = psutil.Popen(
                self._command, env=self._env, stdout=log, stderr=log, start_new_session=True
            )

    def descendants(self):
        with suppress(psutil.Error):
            return living(self.process.children(recursive=True))
        return {}

    def kill(self, with_children):
        """Without them it is what the kernel does when memory runs out, and with them a container's end."""
        for process in [self.process, *(self.process.children() if with_children else ())]:
            with suppress(psutil.NoSuchProcess):
                process.kill()
        self.process.wait()

    def stop(self):
        """Returns the exit code."""
        with suppress(psutil.NoSuchProcess):
            self.process.terminate()
        return self.process.wait(60)


class Replica(Program):
    def __init__(self, name, folder, data_dir):
        self.port, self.is_in_service = free_port(), False
        self.data_dir = data_dir
        arguments = [clock.__name__, folder / "clock", "serve", "--config", folder / "settings.yml"]
        arguments += ["--port", self.port]
        super().__init__(name, folder, arguments, DGL_BOT_DATA_DIR=str(data_dir))

    def await_ready(self):
        """As a supervisor would, it starts the process again if that gives up, on a full disk for one."""

        def is_ready():
            if self.process.poll() is not None:
                self.start()
            with suppress(httpx.TransportError):
                return http.get(f"http://127.0.0.1:{self.port}/readyz").is_success
            return False

        with httpx.Client(verify=False) as http:
            eventually(is_ready, self.name)
        self.is_in_service = True


class Runner(Program):
    def __init__(self, name, folder, disk, url, token, **env):
        self.disk = disk
        arguments = ["dgl_runner", "start", "--url", url, "--name", name, "--work-dir", disk.path / "work"]
        arguments += ["--slots", 2, "--min-free", "4MB", "--docker", "off"]
        arguments += ["--sandbox", "auto" if name == RUNNERS[-1] else "off"]
        super().__init__(name, folder, arguments, DGL_RUNNER_TOKEN=token, **env)

    def await_ready(self):
        eventually(lambda: self.log.read_text().count("Connected to ") >= self.starts, self.name)


def start_all(programs):
    for program in programs:
        program.start()
    for program in programs:
        program.await_ready()


class SQLite:
    url, replicas = None, 1

    def __init__(self, disk):
        self._path = disk.path / "replica-1" / "dgl-bot.db"

    def interrupt(self, seconds, rng):
        """It has no server to restart, so another program holds its write lock."""
        with closing(sqlite3.connect(self._path, timeout=60, isolation_level=None)) as connection:
            connection.execute("BEGIN IMMEDIATE")
            time.sleep(seconds)

    def dump(self, folder):
        with (
            closing(sqlite3.connect(self._path)) as source,
            closing(sqlite3.connect(folder / "database.db")) as copy,
        ):
            source.backup(copy)

    def close(self):
        pass


class PostgreSQL:
    replicas = 2

    def __init__(self, _disk):
        # Commits still wait for their write. Only the machine's own crash would lose one.
        self._server = Postgres({"fsync": "off"})
        self.url = self._server.new_database()

    def interrupt(self, seconds, rng):
        """After SIGQUIT it has to recover from its log."""
        self._server.process.send_signal(rng.choice([signal.SIGINT, signal.SIGQUIT]))
        self._server.process.wait()
        time.sleep(seconds)
        self._server.start()

    def dump(self, folder):
        subprocess.run([self._server.programs / "pg_dump", "-f", folder / "database.sql", self.url])

    def close(self):
        self._server.close()


DATABASES = {"sqlite": SQLite, "postgresql": PostgreSQL}


class Stack:
    def __init__(self, options, disks, forges):
        folder, self.disk = options.folder, Disk(disks / SERVICE)
        (folder / "clock").write_bytes(bytes(8))
        self.clock_shift = clock.shift_in(folder / "clock")
        self.database = DATABASES[options.database](self.disk)
        names = [f"replica-{number + 1}" for number in range(self.database.replicas)]
        self.replicas = [Replica(name, folder, self.disk.path / name) for name in names]
        self.balancer = Balancer(self.replicas, options.seed)
        self.url = self.balancer.url
        settings = {
            "public_url": self.url,
            "data_dir": str(self.disk.path / names[0]),
            "blob_url": (self.disk.path / "blobs").as_uri(),
            "lease": f"{options.lease}s",
            "repositories": {f.name: f.settings() | {"public": True, "poll": f"{_POLL}s"} for f in forges},
        } | ({"database_url": self.database.url} if self.database.url else {})
        (folder / "settings.yml").write_text(json.dumps(settings))
        command = ["dgl_bot", "token", "create", "--role", "runner", "--config", folder / "settings.yml"]
        token = subprocess.check_output([sys.executable, "-m", *command], text=True).strip()
        self.runners = [Runner(name, folder, Disk(disks / name), self.url, token) for name in RUNNERS]
        (shims := folder / "broken").mkdir()
        (shims / "git").write_text("#!/bin/sh\necho 'git is broken' >&2; exit 1\n")
        (shims / "git").chmod(0o755)
        path = f"{shims}:{os.environ['PATH']}"
        self._broken = Runner(BROKEN, folder, Disk(disks / BROKEN), self.url, token, PATH=path)
        self.programs = [*self.runners, self._broken, *self.replicas]

    def start(self):
        for group in (self.replicas, [*self.runners, self._broken]):
            start_all(group)
