"""From samples to verdicts. Pure."""

import math
import statistics
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise

from dgl_runner.protocol import Verdict

CHECKS = (6, 12, 24, 48)
"""After how many pairs a verdict may be reached. Checking after every pair would breed false alarms."""
USUAL_PAIRS = 24
"""Only a benchmark that leans towards a change goes on past this."""
FEWEST_PAIRS = 4
"""What a last check needs, when the budget ends before a planned one."""
FALSE_ALARM_RATE = 0.05
"""For a whole comparison of identical code, whatever the number of benchmarks."""
PLAIN_ERROR_RATE = 0.02
"""Of the interval behind `unchanged`. That verdict raises no alarm, so it needs no correction for many."""
TRIM = 0.2
_WIDEST_LOG = 100.0


@dataclass(frozen=True)
class Estimate:
    """Head over base."""

    ratio: float
    low: float
    high: float


@dataclass(frozen=True)
class Finding:
    verdict: Verdict
    base: float
    head: float
    """It follows from the paired change, so that the figures agree."""
    estimate: Estimate | None
    """None where the base is zero."""
    leans: bool = False
    """It looks changed, but not surely enough for one benchmark among many."""


def pair_log_ratio(base: Sequence[float], head: Sequence[float]) -> float:
    """The one number that a pair contributes. Samples with the same index were taken back to back.

    It is the mean of the middle half: going first or second splits the ratios into two clusters, and a
    median would jump between them.
    """
    return _middle_mean(math.log(h / b) for b, h in zip(base, head, strict=True))


def _middle_mean(numbers: Iterable[float]) -> float:
    values = sorted(numbers)
    cut = (len(values) + 1) // 4
    return statistics.fmean(values[cut : len(values) - cut])


def error_rate(benchmarks: int) -> float:
    """What one check at one benchmark may spend of the false-alarm rate."""
    return FALSE_ALARM_RATE / (len(CHECKS) * benchmarks)


def _centre_and_reach(numbers: Sequence[float], alpha: float, grain: float) -> tuple[float, float]:
    """The trimmed mean of the pairs, with Tukey and McLaughlin's t interval at the level `1 - alpha`."""
    from scipy.special import stdtrit

    values = sorted(numbers)
    count = len(values)
    cut = int(TRIM * count)
    kept = values[cut : count - cut]
    winsorized = [kept[0]] * cut + kept + [kept[-1]] * cut
    mean = statistics.fmean(winsorized)
    error = math.sqrt(sum((value - mean) ** 2 for value in winsorized) / (len(kept) * (len(kept) - 1)))
    # Coarse values often tie, and trimming would then hide all of their noise.
    error = max(error, grain / math.sqrt(2 * count))
    centre = statistics.fmean(kept)
    # The textbook's `len(kept) - 1` misses up to twice as often as it claims in the far tails that we use.
    freedom = len(kept) - 1 - cut / 2
    return centre, -float(stdtrit(freedom, alpha / 2)) * error


def estimate(log_ratios: Sequence[float], alpha: float, grain: float = 0) -> Estimate:
    centre, reach = _centre_and_reach(log_ratios, alpha, grain)
    reach = min(reach, _WIDEST_LOG)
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


_OPPOSITE: dict[Verdict, Verdict] = {"slower": "faster", "faster": "slower"}
Samples = tuple[Sequence[float], Sequence[float]]
"""One pair's: the base's, then the head's."""


def weigh(pairs: Sequence[Samples], alpha: float, threshold: float, higher_is_better: bool) -> Finding:
    """A change must hold at the level `alpha`. The lack of one must hold at `PLAIN_ERROR_RATE`."""
    base = statistics.median(statistics.median(own) for own, _ in pairs)
    # Values of one sign are compared by their ratios. With a zero or both signs, only differences exist.
    if all(value * base > 0 for pair in pairs for own in pair for value in own):
        at = partial(_by_ratio, [pair_log_ratio(*pair) for pair in pairs], base, _grain(pairs), threshold)
        flipped = higher_is_better != (base < 0)
    else:
        differences = [_middle_mean(h - b for b, h in zip(*pair, strict=True)) for pair in pairs]
        at, flipped = partial(_by_difference, differences, base, _grain(pairs), threshold), higher_is_better
    strict = at(alpha)
    if strict.verdict in _OPPOSITE:
        return replace(strict, verdict=_OPPOSITE[strict.verdict]) if flipped else strict
    plain = at(max(alpha, PLAIN_ERROR_RATE))
    if plain.verdict in _OPPOSITE:
        return replace(strict, verdict="inconclusive", leans=True)
    return plain if plain.verdict == "unchanged" else strict


def _grain(pairs: Sequence[Samples]) -> float:
    """The least step between two values of one side that repeat. Zero if each side is constant."""
    counts = Counter(value for pair in pairs for own in pair for value in own)
    steps = []
    for side in zip(*pairs, strict=True):
        # A value that comes once may be an outlier, and its distance says nothing of the step.
        repeated = sorted({value for own in side for value in own if counts[value] > 1})
        steps += [higher - lower for lower, higher in pairwise(repeated)]
    return min(steps, default=0)


def _by_ratio(
    log_ratios: Sequence[float], base: float, grain: float, threshold: float, alpha: float
) -> Finding:
    found = estimate(log_ratios, alpha, math.log1p(grain / abs(base)))
    return Finding(judge(found, threshold), base, base * found.ratio, found)


def _by_difference(
    differences: Sequence[float], base: float, grain: float, threshold: float, alpha: float
) -> Finding:
    """A rise is `slower`. The threshold is a share of the base's size, so from 0 any sure change counts."""
    centre, reach = _centre_and_reach(differences, alpha, grain)
    verdict: Verdict = "inconclusive"
    if abs(centre) > max(reach, threshold * abs(base)):
        verdict = "slower" if centre > 0 else "faster"
    elif abs(centre) + reach <= unchanged_margin(threshold) * abs(base):
        verdict = "unchanged"
    if base == 0:
        return Finding(verdict, base, centre, None)
    ratio, spread = 1 + centre / base, reach / abs(base)
    return Finding(verdict, base, base + centre, Estimate(ratio, ratio - spread, ratio + spread))
