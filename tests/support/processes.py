"""The service and runners as real processes."""

import json
import os
import signal
import socket
import subprocess
import sys
from contextlib import suppress

import httpx

from tests.support.prerequisites import eventually

_given_ports = set()


def free_port():
    """Never the same one twice: whoever got it may not be listening yet."""
    while True:
        with socket.create_server(("127.0.0.1", 0)) as listener:
            port = listener.getsockname()[1]
        if port not in _given_ports:
            _given_ports.add(port)
            return port


def answers(url):
    with suppress(httpx.TransportError):
        return httpx.get(url).is_success
    return False


class Deployment:
    def __init__(self, folder):
        self.folder, self.port = folder, free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.service = None
        self._processes = []

    def _start(self, *arguments, **env):
        with (self.folder / "output.log").open("ab") as log:
            command = [sys.executable, "-m", *arguments]
            self._processes.append(
                subprocess.Popen(command, cwd=self.folder, env=os.environ | env, stdout=log, stderr=log)
            )
        return self._processes[-1]

    def configure(self, **settings):
        (self.folder / "dgl-bot-server.yml").write_text(json.dumps(settings))

    def serve(self):
        self.service = self._start("dgl_bot", "serve", "--port", str(self.port))
        eventually(lambda: self.service.poll() is not None or answers(f"{self.url}/readyz"), "the service")
        assert self.service.poll() is None

    def token(self, *options):
        command = [sys.executable, "-m", "dgl_bot", "token", "create", *options]
        return subprocess.check_output(command, cwd=self.folder, text=True).removesuffix("\n")

    def start_runner(self, *token_options):
        token = self.token("--role", "runner", "--labels", "cpu", *token_options)
        work_dir = f"runner-{len(self._processes)}"
        self._start("dgl_runner", "start", "--url", self.url, "--work-dir", work_dir, DGL_RUNNER_TOKEN=token)

    def close(self):
        for process in reversed(self._processes):
            process.send_signal(signal.SIGINT)
            try:
                process.wait(30)
            finally:
                process.kill()
        output = (self.folder / "output.log").read_text() if self._processes else ""
        print(output)
        assert "Traceback" not in output
