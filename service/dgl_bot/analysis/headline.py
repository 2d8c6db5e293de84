"""What a comparison's verdicts add up to. A build and `dgl-bot compare` both ask here."""

from collections.abc import Collection, Iterable, Mapping
from typing import Literal, NamedTuple

from dgl_runner.protocol import COMPARED

STOP_A_GATE = ("slower", "not_compared")
_SHOULD_BE_COMPARED = (*COMPARED, "not_compared", "broken", "failed")


class Headline(NamedTuple):
    status: Literal["succeeded", "failed", "error"]
    reason: Literal["slower", "not_compared", "incomplete"] | None = None


def choose(rows: Iterable[tuple[str, str]], gated: Collection[str]) -> Headline:
    """`rows` are each a suite and a verdict. `gated` are the suites with `fail_on_regression`."""
    found = set(rows)
    verdicts = {verdict for _, verdict in found}
    if "failed" in verdicts:
        return Headline("failed")
    is_stopped = any(suite in gated and verdict in STOP_A_GATE for suite, verdict in found)
    status: Literal["succeeded", "failed"] = "failed" if is_stopped else "succeeded"
    if "slower" in verdicts:
        return Headline(status, "slower")
    if verdicts.isdisjoint(COMPARED) and verdicts & {"not_compared", "broken"}:
        return Headline("error", "not_compared")
    return Headline(status, "incomplete" if "not_compared" in verdicts else None)


def share_compared(counts: Mapping[str, int]) -> tuple[int, int]:
    """How many benchmarks were compared, and how many both sides should have."""
    compared, wanted = (sum(counts.get(v, 0) for v in kinds) for kinds in (COMPARED, _SHOULD_BE_COMPARED))
    return compared, wanted
