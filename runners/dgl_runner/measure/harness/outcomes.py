"""What comes of a benchmark that the adapter calls itself: a value, or a reason why there is none."""

from __future__ import annotations

import contextlib
import math
import signal
import traceback
from pathlib import Path
from typing import Any, NamedTuple

MAX_UNIT_CHARS = 100
_MAX_MESSAGE_CHARS = 3000
_LARGEST = 1e100
"""So that no ratio or square of two values overflows."""


class NotMeasured(Exception):
    def __init__(self, status: str, message: str) -> None:
        super().__init__(message)
        self.status, self.message = status, message

    def fields(self) -> dict[str, str]:
        return {"status": self.status, "message": self.message}


class Value(NamedTuple):
    value: float
    unit: str
    cost: bool
    """Less is better, whatever the suite's settings say."""
    wall: float
    """How long it took to get."""
    profile: list[list[Any]] | None = None


def usable(number: float) -> float:
    if math.isnan(number):
        raise NotMeasured("skipped", "Its value is NaN.")
    if abs(number) > _LARGEST:
        raise NotMeasured("failed", f"Its value is {number:g}; the limit is {_LARGEST:g}, of either sign.")
    return number if abs(number) >= 1 / _LARGEST else 0.0


def _is_machinery(file: Path) -> bool:
    importing = file.parent.name == "importlib" or file.name.startswith("<frozen")
    return importing or file.parent == Path(__file__).parent or "asv_runner" in file.parts


def explain(error: BaseException) -> NotMeasured:
    """The cause in one line, then the part of the traceback that is the project's."""
    if isinstance(error, NotMeasured):
        return error
    cause = f"{type(error).__name__}: {error}".strip().removesuffix(":").partition("\n")[0][:300]
    frames = error.__traceback__
    while frames is not None and _is_machinery(Path(frames.tb_frame.f_code.co_filename)):
        frames = frames.tb_next
    text = "".join(traceback.format_exception(type(error), error, frames))
    return NotMeasured(
        "failed", cause if text.strip() == cause else f"{cause}\n{text[-_MAX_MESSAGE_CHARS:]}".strip()
    )


def describe_exit(code: int | None) -> str:
    if code is None:
        return "stopped answering"
    with contextlib.suppress(ValueError):
        return f"was killed by {signal.Signals(-code).name}"
    return f"ended with exit code {code}"


def tail(log: Path, start: int = 0) -> str:
    """The end of what was printed after `start`."""
    with log.open("rb") as printed:
        printed.seek(max(start, printed.seek(0, 2) - 2500))
        return printed.read().decode(errors="replace").strip()
