"""The service and a runner, each as the process that an operator would start."""

import json
import os
import signal
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import httpx

from dgl_bot.bot import open_database
from dgl_bot.config.settings import FILE_NAME, read_settings
from dgl_bot.server.process import listen
from dgl_bot.store.tokens import create_token
from dgl_bot.tools.demo import DemoError

REPO = "demo/loader"
_HOST = "127.0.0.1"


@dataclass(frozen=True)
class Stack:
    url: str
    admin_token: str
    processes: dict[Path, subprocess.Popen[bytes]]
    """By their log files."""

    def check_alive(self) -> None:
        for log, process in self.processes.items():
            if process.poll() is not None:
                raise DemoError(f"The {log.stem} stopped:\n{log.read_text(errors='replace')[-3000:]}")


def _free_port(wanted: int | None) -> int:
    try:
        listener, _ = listen(_HOST, 8000 if wanted is None else wanted)
    except OSError:
        if wanted is not None:
            raise
        listener, _ = listen(_HOST, 0)
    with listener:
        return int(listener.getsockname()[1])


@contextmanager
def running(folder: Path, repository: Path, port: int | None) -> Iterator[Stack]:
    # An operator's own DGL_BOT_* variables would point the demo at their real database.
    for name in [name for name in os.environ if name.startswith("DGL_BOT_")]:
        del os.environ[name]
    port = _free_port(port)
    config = folder / FILE_NAME
    config.write_text(json.dumps({"repositories": {REPO: {"forge": "local", "path": repository.name}}}))
    db = open_database(read_settings(config))
    with db.write() as session:
        admin_token = create_token(session, time.time(), "admin", "maintainer")
        runner_token = create_token(session, time.time(), "runner", labels=["cpu"])
    db.engine.dispose()
    stack = Stack(f"http://{_HOST}:{port}", admin_token, {})
    env = os.environ | {"NO_PROXY": _HOST, "no_proxy": _HOST}

    def start(name: str, arguments: list[str], extra: dict[str, str]) -> None:
        log = folder / f"{name}.log"
        with log.open("wb") as output:
            process = subprocess.Popen(
                [sys.executable, "-m", *arguments],
                cwd=folder,
                env=env | extra,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
            )
        stack.processes[log] = process
        cleanup.callback(_stop, process)

    with ExitStack() as cleanup:
        start("service", ["dgl_bot", "serve", "--config", str(config), "--port", str(port)], {})
        options = [
            "--url",
            stack.url,
            "--work-dir",
            "runner",
            "--name",
            "demo",
            "--pass-env",
            "PYTEST_ADDOPTS",
        ]
        # The loader's slow tests would only make the story longer.
        extra = {
            "DGL_RUNNER_TOKEN": runner_token,
            "DGL_RUNNER_DOCKER": "off",
            "DGL_RUNNER_SANDBOX": os.environ.get("DGL_RUNNER_SANDBOX") or _sandbox(),
            "PYTEST_ADDOPTS": "-m 'not slow'",
        }
        start("runner", ["dgl_runner", "start", *options], extra)
        _await_runner(stack)
        yield stack


def _await_runner(stack: Stack) -> None:
    with httpx.Client(headers={"Authorization": f"Bearer {stack.admin_token}"}, trust_env=False) as client:
        while True:
            stack.check_alive()
            with suppress(httpx.TransportError):
                if client.get(f"{stack.url}/api/v1/runners").json()["items"]:
                    return
            time.sleep(0.1)


def _stop(process: subprocess.Popen[bytes]) -> None:
    # SIGTERM would ask a runner to finish its job first.
    process.send_signal(signal.SIGINT if os.name == "posix" else signal.SIGTERM)
    try:
        process.wait(15)
    except subprocess.TimeoutExpired:
        process.kill()
        process.wait()


def _sandbox() -> str:
    """It must start without one too. Its jobs are our own code, and its service is thrown away."""
    trial = [sys.executable, "-m", "dgl_runner", "doctor", "--sandbox", "on", "--docker", "off"]
    return "off" if subprocess.run(trial, capture_output=True).returncode else "on"
