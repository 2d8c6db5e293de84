"""From samples to verdicts. Pure."""

import math
import statistics
from collections.abc import Sequence
from dataclasses import dataclass

from dgl_runner.protocol import Verdict

LOOKS = (6, 12, 24)
"""After how many pairs a verdict may be reached. Looking after every pair would breed false alarms."""
FEWEST_PAIRS = 4
"""What a last look needs, when the budget ends before a planned one."""
FALSE_ALARM_RATE = 0.05
"""For a whole comparison of identical code, whatever the number of benchmarks."""
TRIM = 0.2
_WIDEST_LOG = 100.0


@dataclass(frozen=True)
class Estimate:
    """Head over base."""

    ratio: float
    low: float
    high: float


def pair_log_ratio(base: Sequence[float], head: Sequence[float]) -> float:
    """The one number that a pair contributes. Samples with the same index were taken back to back.

    It is the mean of the middle half: going first or second splits the ratios into two clusters, and a
    median would jump between them.
    """
    ratios = sorted(math.log(h / b) for b, h in zip(base, head, strict=True))
    cut = (len(ratios) + 1) // 4
    return statistics.fmean(ratios[cut : len(ratios) - cut])


def error_rate(benchmarks: int) -> float:
    """What one look at one benchmark may spend of the false-alarm rate."""
    return FALSE_ALARM_RATE / (len(LOOKS) * benchmarks)


def estimate(log_ratios: Sequence[float], alpha: float) -> Estimate:
    """The trimmed mean of the pairs, with Tukey and McLaughlin's t interval at the level `1 - alpha`."""
    from scipy.special import stdtrit

    values = sorted(log_ratios)
    count = len(values)
    cut = int(TRIM * count)
    kept = values[cut : count - cut]
    winsorized = [kept[0]] * cut + kept + [kept[-1]] * cut
    mean = statistics.fmean(winsorized)
    error = math.sqrt(sum((value - mean) ** 2 for value in winsorized) / (len(kept) * (len(kept) - 1)))
    centre = statistics.fmean(kept)
    # The textbook's `len(kept) - 1` misses up to twice as often as it claims in the far tails that we use.
    freedom = len(kept) - 1 - cut / 2
    reach = min(-float(stdtrit(freedom, alpha / 2)) * error, _WIDEST_LOG)
    return Estimate(math.exp(centre), math.exp(centre - reach), math.exp(centre + reach))


def unchanged_margin(threshold: float) -> float:
    """How large a change `unchanged` must rule out: 5% for the default threshold of 2%."""
    return max(threshold, min(0.05, 2.5 * threshold))


def judge(found: Estimate, threshold: float) -> Verdict:
    if found.low > 1 and found.ratio > 1 + threshold:
        return "slower"
    if found.high < 1 and found.ratio < 1 / (1 + threshold):
        return "faster"
    bound = 1 + unchanged_margin(threshold)
    if 1 / bound <= found.low and found.high <= bound:
        return "unchanged"
    return "inconclusive"
