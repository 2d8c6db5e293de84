"""dgl-bot and Buildbot as real processes: each a service on SQLite, two runners and a forge of its own."""

import http.client
import json
import os
import shutil
import subprocess
import sys
import time
from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

import httpx
import psutil

from benchmarks.peer.forge import AUTHOR, COMMAND, REPO, SECRET, Forge
from tests.support.processes import answers, free_port

RUNNERS = ("one", "two")


def until(condition: Callable[[], Any], pause: float = 0.05) -> Any:
    deadline = time.monotonic() + 900
    while not (found := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError
        time.sleep(pause)
    return found


class Contender(ABC):
    hook: str
    context: str
    comment: str
    """A part of the comment that ends a build."""

    def __init__(self, name: str, folder: Path, repository: Path) -> None:
        self.name, self.folder, self.forge, self.port = name, folder, Forge(repository), free_port()
        self.http = httpx.Client(base_url=f"http://127.0.0.1:{self.port}", timeout=600, trust_env=False)
        self.processes: list[psutil.Popen] = []
        """The service, then the runners."""
        folder.mkdir()

    def _start(self, *command: str | Path, **variables: str) -> None:
        env = os.environ | variables | {"AWS_EC2_METADATA_DISABLED": "true"}
        with (self.folder / "output.log").open("ab") as log:
            self.processes.append(psutil.Popen(command, cwd=self.folder, env=env, stdout=log, stderr=log))

    def _await(self, condition: Callable[[], object]) -> None:
        until(lambda: any(process.poll() is not None for process in self.processes) or condition())
        if any(process.poll() is not None for process in self.processes):
            raise RuntimeError(f"{self.name} did not start:\n{(self.folder / 'output.log').read_text()}")

    def connect(self) -> http.client.HTTPConnection:
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=600)
        connection.connect()
        return connection

    def deliver(self, connection: http.client.HTTPConnection, delivery: tuple[bytes, dict[str, str]]) -> None:
        connection.request("POST", self.hook, *delivery)
        reply = connection.getresponse()
        text = reply.read()
        if reply.status not in (200, 202):
            raise RuntimeError(f"{self.name} answered a webhook with {reply.status}: {text!r}")

    def open_pull(self, number: int) -> float:
        """Gives the time at which the webhook was sent."""
        delivery = self.forge.delivery(number)
        with closing(self.connect()) as connection:
            sent = time.time()
            self.deliver(connection, delivery)
        return sent

    def verdict(self, number: int, succeeds: bool = True) -> float:
        state, came = self.forge.verdict(number, self.context, self.comment)
        if (state == "success") != succeeds:
            raise RuntimeError(f"{self.name} ended the build of pull request {number} with {state}")
        return came

    def close(self) -> None:
        for process in reversed(self.processes):
            with suppress(psutil.NoSuchProcess):
                for each in [process, *process.children(recursive=True)]:
                    with suppress(psutil.NoSuchProcess):
                        each.kill()
            process.wait()
        if self.processes:
            self.processes = []
            self.http.close()
            self.forge.close()

    @abstractmethod
    def start(self, shared: Path) -> None:
        """`shared` is a folder that jobs read and write."""

    @abstractmethod
    def canceller(self) -> Callable[[], object]:
        """The REST call that stops the newest build."""

    @abstractmethod
    def newest_log(self) -> str:
        """The route of the newest build's log."""

    @property
    @abstractmethod
    def stored_deliveries(self) -> tuple[Path, str]:
        """The SQLite file, and the table that has a row for each webhook."""


class DglBot(Contender):
    # As Gitea, because for GitHub the bot keeps to GitHub's 80 writes a minute.
    hook, context, comment = "/webhooks/gitea", "dgl-bot/ci", "Commit ID:"

    def _token(self, role: str) -> str:
        command = [sys.executable, "-m", "dgl_bot", "token", "create", "--role", role]
        return subprocess.check_output(command, cwd=self.folder, text=True).strip()

    def start(self, shared: Path) -> None:
        repository = {"forge": "gitea", "api_url": self.forge.url, "token": "token", "webhook_secret": SECRET}
        repository |= {"developers": [AUTHOR], "admins": [AUTHOR], "poll": "1h"}
        (self.folder / "dgl-bot-server.yml").write_text(json.dumps({"repositories": {REPO: repository}}))
        self.http.headers["Authorization"] = f"Bearer {self._token('admin')}"
        token, url = self._token("runner"), f"http://127.0.0.1:{self.port}"
        self._start(sys.executable, "-m", "dgl_bot", "serve", "--port", str(self.port))
        self._await(lambda: answers(f"{url}/readyz"))
        for name in RUNNERS:
            options = ("--url", url, "--work-dir", name, "--mount", f"{shared}:rw")
            self._start(sys.executable, "-m", "dgl_runner", "start", *options, DGL_RUNNER_TOKEN=token)
        self._await(lambda: len(self.http.get("/api/v1/runners").json()["items"]) == len(RUNNERS))

    def _newest(self) -> str:
        return f"/api/v1/builds/{self.http.get('/api/v1/builds?limit=1').json()['items'][0]['id']}"

    def canceller(self) -> Callable[[], object]:
        route = f"{self._newest()}/cancel"
        return lambda: self.http.post(route).raise_for_status()

    def newest_log(self) -> str:
        return f"{self._newest()}/log"

    @property
    def stored_deliveries(self) -> tuple[Path, str]:
        return self.folder / "data/dgl-bot.db", "inbox"


class Buildbot(Contender):
    hook, context, comment = "/change_hook/github", "buildbot/job", "Build done."

    def __init__(self, name: str, folder: Path, repository: Path, peer: Path, pooled: bool) -> None:
        super().__init__(name, folder, repository)
        self._programs, self._pooled = peer.resolve() / "bin", pooled

    def _run(self, program: str, *arguments: str) -> None:
        subprocess.run(
            [self._programs / program, *arguments], cwd=self.folder, check=True, capture_output=True
        )

    def start(self, shared: Path) -> None:
        given = {"pooled": self._pooled, "port": self.port, "worker_port": free_port(), "workers": RUNNERS}
        given |= {"clone_url": self.forge.clone_url, "forge_url": self.forge.url}
        self._run("buildbot", "create-master", "--quiet", ".")
        (self.folder / "given.json").write_text(json.dumps(given | {"secret": SECRET, "command": COMMAND}))
        shutil.copy(Path(__file__).with_name("master.py"), self.folder / "master.cfg")
        self._start(self._programs / "buildbot", "start", "--nodaemon", "--quiet", ".")
        self._await(lambda: answers(f"http://127.0.0.1:{self.port}/api/v2/builders/job"))
        for name in RUNNERS:
            self._run(
                "buildbot-worker",
                "create-worker",
                name,
                f"127.0.0.1:{given['worker_port']}",
                name,
                "password",
            )
            self._start(self._programs / "buildbot-worker", "start", "--nodaemon", "--quiet", name)
        self._await(lambda: all(each["connected_to"] for each in self._list("workers")))

    def _list(self, route: str) -> Any:
        return self.http.get(f"/api/v2/{route}").json()[route.partition("?")[0].rpartition("/")[2]]

    def _newest(self) -> str:
        return f"builds/{self._list('builds?order=-buildid&limit=1')[0]['buildid']}"

    def canceller(self) -> Callable[[], object]:
        route, call = f"/api/v2/{self._newest()}", {"jsonrpc": "2.0", "id": 1, "method": "stop", "params": {}}
        return lambda: self.http.post(route, json=call).raise_for_status()

    def newest_log(self) -> str:
        return f"/api/v2/{self._newest()}/steps/shell/logs/stdio/raw"

    @property
    def stored_deliveries(self) -> tuple[Path, str]:
        return self.folder / "state.sqlite", "changes"
