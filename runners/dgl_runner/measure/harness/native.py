"""Has py-spy sample this process, to see inside compiled code."""

from __future__ import annotations

import contextlib
import json
import os
import signal
import subprocess
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from .outcomes import tail
from .profiling import is_ours

_RATE = 200
_PATIENCE = 30
"""Seconds, for writing what it has sampled."""
_SET_PTRACER = 0x59616D61


@contextlib.contextmanager
def sampled(py_spy: str, scratch: Path) -> Iterator[dict[str, Any]]:
    """At the end the report has `samples`, or else a `problem`."""
    report: dict[str, Any] = {}
    file, log = scratch / "samples.json", scratch / "py-spy.log"
    file.unlink(missing_ok=True)
    with contextlib.suppress(ImportError):
        import ctypes

        # Yama lets a child trace its parent only by this leave, which covers nobody but descendants.
        ctypes.CDLL(None).prctl(_SET_PTRACER, *map(ctypes.c_ulong, (os.getpid(), 0, 0, 0)))
    options = f"record --native --full-filenames --format speedscope --rate {_RATE} --pid {os.getpid()}"
    with log.open("wb") as errors:
        process = subprocess.Popen(
            [py_spy, *options.split(), "--output", str(file)], stdout=subprocess.PIPE, stderr=errors
        )
    with process:
        assert process.stdout
        process.stdout.readline()  # It says when it has attached.
        try:
            yield report
            process.send_signal(signal.SIGINT)
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.communicate(timeout=_PATIENCE)
        finally:
            process.kill()
    try:
        report["samples"] = native_parts(json.loads(file.read_bytes()))
    except (OSError, ValueError):
        report["problem"] = tail(log).partition("\n")[0][:300] or "it wrote no samples"


def native_parts(speedscope: dict[str, Any]) -> list[list[Any]]:
    """The innermost Python function's file and bare name, the compiled frames below, and how often."""
    frames = [(f["name"], f.get("file") or "", f.get("line") or 0) for f in speedscope["shared"]["frames"]]
    counts: Counter[tuple[Any, ...]] = Counter()
    for profile in speedscope["profiles"]:
        for sample in profile["samples"]:
            stack = [frames[index] for index in sample]
            in_python = [at for at, (_, file, _) in enumerate(stack) if file.endswith((".py", ">"))]
            if in_python:
                name, file, _ = stack[in_python[-1]]
                below = tuple(frame for frame in stack[in_python[-1] + 1 :] if _tells_something(*frame[:2]))
                if not is_ours(file):
                    counts[file, name.rpartition(".")[2], below] += 1
                elif name.endswith("_call"):  # The benchmark is itself a compiled function.
                    counts["", "", below] += 1
    return [[*key, count] for key, count in counts.items()]


def _tells_something(name: str, file: str) -> bool:
    """Neither a bare address nor the interpreter's."""
    is_interpreter = name.startswith(("Py", "_Py")) or Path(file).name.startswith(("python", "libpython"))
    return not (is_interpreter or name.startswith("0x"))
