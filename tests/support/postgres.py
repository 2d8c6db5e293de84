"""A PostgreSQL server of the tests' own, on loopback."""

import itertools
import os
import shutil
import signal
import subprocess
import tempfile
from contextlib import suppress
from pathlib import Path

import psycopg

from tests.support.prerequisites import eventually, lacking
from tests.support.processes import free_port

UNSAFE_AND_QUICK = {
    "fsync": "off",
    "synchronous_commit": "off",
    "full_page_writes": "off",
    "autovacuum": "off",
    "deadlock_timeout": "50ms",
}


def programs():
    """Debian keeps the server's programs off PATH."""
    on_path = shutil.which("initdb")
    debian = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"), key=lambda path: float(path.parts[-3]))
    if not on_path and not debian:
        lacking("install PostgreSQL's server (see CONTRIBUTING.md)")
    return Path(on_path or debian[-1]).resolve().parent


class Postgres:
    def __init__(self, options=UNSAFE_AND_QUICK):
        self.programs, self.port, self._options = programs(), free_port(), options
        # It refuses to run as root, and another user may not reach pytest's folders.
        self.folder = Path(tempfile.mkdtemp(prefix="dgl-bot-postgres-"))
        self._user = {"user": "nobody", "cwd": self.folder} if os.geteuid() == 0 else {}
        if self._user:
            shutil.chown(self.folder, "nobody")
        self._names = itertools.count(1)
        options = ("--no-sync", "--auth=trust", "--username=test", "--encoding=UTF8", "--locale=C")
        command = [self.programs / "initdb", *options, self.folder / "data"]
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL, **self._user)
        self.start()

    def start(self):
        options = {"port": self.port, "listen_addresses": "127.0.0.1", "unix_socket_directories": ""}
        flags = [f"--{name}={value}" for name, value in (options | self._options).items()]
        with (self.folder / "log").open("ab") as log:
            command = [self.programs / "postgres", "-D", self.folder / "data", *flags]
            self.process = subprocess.Popen(command, stderr=log, **self._user)
        eventually(self._answers, "PostgreSQL")

    def _answers(self):
        assert self.process.poll() is None, (self.folder / "log").read_text()
        with suppress(psycopg.OperationalError):
            psycopg.connect(self.url("postgres")).close()
            return True
        return False

    def stop(self):
        self.process.send_signal(signal.SIGINT)
        self.process.wait()

    def close(self):
        self.stop()
        shutil.rmtree(self.folder)

    def url(self, name):
        return f"postgresql://test@127.0.0.1:{self.port}/{name}"

    def new_database(self):
        """Returns its URL."""
        name = f"bot{next(self._names)}"
        with psycopg.connect(self.url("postgres"), autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name}")
        return self.url(name)
