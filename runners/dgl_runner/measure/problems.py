"""Why a side has no measurement, and the verdict that follows for a benchmark. Pure."""

from dataclasses import dataclass
from typing import Literal

from dgl_runner.protocol import Verdict


@dataclass(frozen=True)
class Problem:
    status: Literal["absent", "skipped", "failed", "unready", "aborted"]
    """`absent`: the side's files lack it. `harness.outcomes.NotMeasured` explains the others."""
    message: str = ""


ABSENT = Problem("absent")


def verdict_for(head: Problem | None, base: Problem | None) -> tuple[Verdict, str]:
    """With a problem on at least one side. `base` is how the base fares with its own benchmark files."""
    if head is None:
        assert base is not None
        if base.status in ("unready", "aborted"):
            return "not_compared", f"It does not run on the base. {base.message}"
        return "new", "" if base is ABSENT else f"On the base it {base.status}: {base.message}"
    if head.status == "skipped":
        return (
            ("skipped", head.message) if base else ("not_compared", f"Only the head skips it: {head.message}")
        )
    if base is None or base.status in ("absent", "skipped"):
        return "failed", head.message
    if base.status == "aborted":
        both = head.status == "aborted"
        return (
            ("not_compared", f"It runs on neither side. {head.message}") if both else ("failed", head.message)
        )
    return "broken", head.message
