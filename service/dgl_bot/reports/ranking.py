"""The order of a comparison's benchmarks, wherever they are shown."""

import math

_VERDICTS = (
    *("slower", "failed", "faster", "not_compared", "broken"),
    *("inconclusive", "new", "removed", "skipped", "unchanged", "unreached"),
)


def rank(verdict: str, ratio: float | None, name: str) -> tuple[int, float, str]:
    """A key that sorts the worst first, and last a verdict that only a newer service knows.

    A halved throughput is as bad as a doubled time, and a change from or to zero is the largest.
    """
    size = abs(math.log(ratio)) if ratio and ratio > 0 else math.inf
    return (*_VERDICTS, verdict).index(verdict), -size, name
