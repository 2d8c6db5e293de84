"""Gives each piece of work a process and a working folder of its own, as asv suites expect."""

from __future__ import annotations

import contextlib
import json
import os
import shutil
import sys
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from .outcomes import NotMeasured, describe_exit, explain, tail
from .worker import Worker


def _flush() -> None:
    for stream in (sys.stdout, sys.stderr):
        with contextlib.suppress(Exception):
            stream.flush()


def _attempt(
    worker: Worker, work: Callable[[], object], folder: Path, seed: int, relied_on: Sequence[Any]
) -> dict[str, Any]:
    try:
        os.chdir(folder)
        worker.seed(seed)
        with worker.traced(relied_on):
            return {"result": work()}
    except NotImplementedError as error:
        return NotMeasured("skipped", str(error) or "It raised NotImplementedError.").fields()
    except BaseException as error:
        return explain(error).fields()


def _forked(attempt: Callable[[], dict[str, Any]], scratch: Path) -> dict[str, Any]:
    # A file, since a pipe would stay open in whatever the work leaves running.
    answer, log = scratch / "answer.json", scratch / "log"
    answer.unlink(missing_ok=True)
    _flush()
    printed = log.stat().st_size
    child = os.fork()
    if child == 0:
        try:
            answer.write_text(json.dumps(attempt()))
            _flush()
        finally:
            os._exit(0)
    code = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    if code != 0 or not answer.exists():
        return NotMeasured(
            "unready", f"Its process {describe_exit(code)}.\n{tail(log, printed)}".strip()
        ).fields()
    outcome: dict[str, Any] = json.loads(answer.read_text())
    return outcome


def isolated(
    worker: Worker, work: Callable[[], object], folder: Path | None, seed: int, relied_on: Sequence[Any] = ()
) -> Any:
    """The result of `work`, which must suit JSON. Raises `NotMeasured`.

    Where the job forbids forking, the driver starts a worker for each benchmark instead.
    """
    scratch, before = Path(worker.job["scratch"]), Path.cwd()
    place = folder or Path(tempfile.mkdtemp(prefix="work-", dir=scratch))

    def attempt() -> dict[str, Any]:
        return _attempt(worker, work, place, seed, relied_on)

    outcome = _forked(attempt, scratch) if worker.job["forks"] else attempt()
    os.chdir(before)
    if folder is None:
        shutil.rmtree(place, ignore_errors=True)
    if "result" not in outcome:
        raise NotMeasured(**outcome)
    return outcome["result"]
