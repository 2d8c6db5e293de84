"""Imports heavy libraries once, then forks workers for both sides. Linux only.

It never sees either checkout, so whatever luck it has with its memory layout and hash seed, both sides share.
"""

from __future__ import annotations

import contextlib
import gc
import importlib
import json
import os
import signal
import socket
import sys
import tempfile
import warnings
from typing import Any

from . import worker
from .libraries import module_files


def _load(modules: list[str], variables: dict[str, dict[str, str]]) -> None:
    """Import each library under the variables that the suite had set by the time it imported it."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        for name in [*variables, *modules]:
            os.environ.update(variables.pop(name, {}))
            # Some modules exist only once a library has made them; the worker will come by those as usual.
            with contextlib.suppress(Exception):
                importlib.import_module(name)
    # Otherwise a worker's first full collection would copy every page that it shares with this process.
    gc.collect()
    gc.freeze()


def _become_worker(order: dict[str, Any], descriptors: list[int]) -> None:
    try:
        os.setsid()
        orders, log, events = descriptors
        for target, descriptor in enumerate((orders, log, log)):
            os.dup2(descriptor, target)
        os.close(orders)
        os.close(log)
        os.chdir(order["folder"])
        os.environ.clear()
        os.environ.update(order["variables"])
        tempfile.tempdir = None
        sys.path[:] = order["import_path"]
        sys.path_importer_cache.clear()
        worker.main(str(events))
    finally:
        os._exit(1)


def _exit_code(pid: int) -> int | None:
    """Leaves the worker a zombie, so that its id cannot pass to another process before the driver is done."""
    ended = os.waitid(os.P_PID, pid, os.WEXITED | os.WNOHANG | os.WNOWAIT)
    if ended is None:
        return None
    return ended.si_status if ended.si_code == os.CLD_EXITED else -ended.si_status


def main(descriptor: str) -> None:
    line = socket.socket(fileno=int(descriptor))
    while True:
        data, descriptors, _, _ = socket.recv_fds(line, 1 << 16, 3)
        while data and not data.endswith(b"\n"):
            more = line.recv(1 << 16)
            data = data + more if more else b""
        if not data:
            os._exit(0)
        order = json.loads(data)
        answer: object = None
        if order["do"] == "load":
            _load(order["modules"], order["variables"])
            answer = module_files()
        elif order["do"] == "fork":
            answer = os.fork()
            if answer == 0:
                line.close()
                _become_worker(order, descriptors)
            for each in descriptors:
                os.close(each)
        elif order["do"] == "poll":
            answer = _exit_code(order["pid"])
        elif order["do"] == "reap":
            os.kill(order["pid"], signal.SIGKILL)
            os.waitpid(order["pid"], 0)
        line.sendall(json.dumps(answer).encode() + b"\n")
