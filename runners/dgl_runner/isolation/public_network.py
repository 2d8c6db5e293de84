"""Gives a sandbox or a container that has no network a way to public addresses, through `proxy.py`."""

import contextlib
import os
import socket
import subprocess
import sys
from collections.abc import Callable, Iterator
from pathlib import Path

from dgl_runner.isolation.access import Unusable

_PORT = 23128
"""The job has all ports to itself. A fixed one keeps its variables, and so its cached builds, the same."""
_DOOR = "proxy.socket"
_HAND_OVER = f"""
import os, socket, sys
os.chdir(sys.argv[1])
listener, door = socket.create_server(("127.0.0.1", {_PORT})), socket.socket(socket.AF_UNIX)
door.connect("{_DOOR}")
socket.send_fds(door, [b"."], [listener.fileno()])
"""

Execute = Callable[[list[str]], tuple[int, str]]
"""Runs a command in the sandbox or container, and gives its exit code and output."""


def variables() -> dict[str, str]:
    url, own = f"http://127.0.0.1:{_PORT}", f"localhost,127.0.0.1,::1,0.0.0.0,{socket.gethostname()}"
    lower = {"http_proxy": url, "https_proxy": url, "no_proxy": own}
    return lower | {name.upper(): value for name, value in lower.items()}


@contextlib.contextmanager
def proxy(python: str, shared: Path, execute: Execute) -> Iterator["subprocess.Popen[bytes]"]:
    """Before any of the job's code runs. `python` and `shared` must exist inside. Raises `Unusable`."""
    try:
        with _listener_inside(python, shared, execute) as listener:
            process = subprocess.Popen(
                [sys.executable, "-P", str(Path(__file__).with_name("proxy.py")), str(listener.fileno())],
                pass_fds=[listener.fileno()],
                stdin=subprocess.PIPE,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                start_new_session=True,
            )
    except OSError as error:
        raise Unusable(f"The proxy cannot be started: {error}") from error
    with process:
        try:
            yield process
        finally:
            process.kill()


def _listener_inside(python: str, shared: Path, execute: Execute) -> socket.socket:
    """A socket stays in the network where it was made, whoever holds it."""
    with contextlib.ExitStack() as cleanup:
        door = cleanup.enter_context(socket.socket(socket.AF_UNIX))
        cleanup.callback(os.close, folder := os.open(shared, os.O_RDONLY))
        door.bind(f"/proc/self/fd/{folder}/{_DOOR}")  # Its own path may be too long for a socket's.
        cleanup.callback((shared / _DOOR).unlink)
        (shared / _DOOR).chmod(0o666)  # A container may have another user.
        door.listen()
        door.setblocking(False)
        code, output = execute([python, "-P", "-S", "-c", _HAND_OVER, str(shared)])
        if code:
            raise Unusable(f"The proxy cannot be started: {output.strip()[-500:] or f'exit code {code}'}")
        return socket.socket(fileno=socket.recv_fds(cleanup.enter_context(door.accept()[0]), 1, 1)[1][0])
