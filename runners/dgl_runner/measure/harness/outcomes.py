"""What comes of a benchmark that the adapter calls itself: a value, or a reason why there is none."""

from __future__ import annotations

import contextlib
import errno
import math
import signal
import traceback
from pathlib import Path
from typing import NamedTuple

MAX_UNIT_CHARS = 100
_MAX_MESSAGE_CHARS = 3000
_LARGEST = 1e100
"""So that no ratio or square of two values overflows."""


_SHORTAGES = (errno.ENOSPC, errno.EDQUOT, errno.ENOMEM, errno.EMFILE, errno.ENFILE)


class NotMeasured(Exception):
    """`status` is one of:

    skipped    it chose not to run
    failed     its own code raised an error
    unready    it did not get as far, or its process died: an import, a fixture, a set-up, a crash
    aborted    nothing is known of it: time, disk or memory ran out, or its whole suite did not start
    """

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
    exit_codes: tuple[int, ...] = ()
    """Those other than 0, where its harness was told to ignore them."""
    note: str = ""
    """For its row."""
    higher_is_better: bool | None = None
    """What its harness says, which the suite's settings overrule."""


def usable(number: float) -> float:
    if math.isnan(number):
        raise NotMeasured("skipped", "Its value is NaN.")
    if abs(number) > _LARGEST:
        raise NotMeasured("failed", f"Its value is {number:g}; the limit is {_LARGEST:g}, of either sign.")
    return number if abs(number) >= 1 / _LARGEST else 0.0


def _is_machinery(file: Path) -> bool:
    importing = file.parent.name == "importlib" or file.name.startswith("<frozen")
    return importing or file.parent == Path(__file__).parent or "asv_runner" in file.parts


def status_of(error: BaseException, in_set_up: bool = False) -> str:
    if isinstance(error, NotMeasured):
        return error.status
    for cause in (error, error.__cause__, error.__context__):
        if isinstance(cause, MemoryError) or (isinstance(cause, OSError) and cause.errno in _SHORTAGES):
            return "aborted"
    return "unready" if in_set_up or isinstance(error, ImportError) else "failed"


def explain(error: BaseException, in_set_up: bool = False) -> NotMeasured:
    """The cause in one line, then the part of the traceback that is the project's."""
    if isinstance(error, NotMeasured):
        return error
    cause = f"{type(error).__name__}: {error}".strip().removesuffix(":").partition("\n")[0][:300]
    frames = error.__traceback__
    while frames is not None and _is_machinery(Path(frames.tb_frame.f_code.co_filename)):
        frames = frames.tb_next
    text = "".join(traceback.format_exception(type(error), error, frames))
    return NotMeasured(
        status_of(error, in_set_up),
        cause if text.strip() == cause else f"{cause}\n{text[-_MAX_MESSAGE_CHARS:]}".strip(),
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
