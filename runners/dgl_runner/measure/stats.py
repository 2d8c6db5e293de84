"""From samples to verdicts. Pure."""

import math
import statistics
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from itertools import pairwise

from dgl_runner.protocol import Verdict

CHECKS = (6, 9, 12, 18, 24, 48)
"""After how many pairs a change may be found. Checking after every pair would breed false alarms."""
FIRST_CHECK = 3
"""From so many pairs on, a benchmark that is plainly `unchanged` need not wait for those."""
USUAL_PAIRS = 24
"""Only a benchmark that leans towards a change goes on past this."""
FEWEST_PAIRS = 4
"""What a last check needs, when the budget ends before a planned one."""
FALSE_ALARM_RATE = 0.05
"""For a whole comparison of identical code, whatever the number of benchmarks."""
PLAIN_ERROR_RATE = 0.02
"""Of the interval behind `unchanged`. That verdict raises no alarm, so it needs no correction for many."""
_LEANING_ERROR_RATE = 0.1
TRIM = 0.2
_FEWEST_TO_TRIM = 9
_EARLY_SPREAD, _EARLY_REACH = 0.3, 3.4
"""So few pairs may agree by chance, so their spread is taken as at least this share of the margin, and the
interval as so many standard errors. That holds a wrong `unchanged` down, whatever the true spread is."""
_CLEAR_BY = 12
"""A change of so many standard errors needs no more samples."""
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
    pairs_needed: int = 0
    """How many would probably settle it, if it is `inconclusive`."""
    is_hopeless: bool = False
    """It shows no change, and is far too noisy ever to rule one out."""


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


def is_precise(base: Sequence[float], head: Sequence[float], precision: float) -> bool:
    """Whether a pair's number has at most this standard error, or is far from zero in any case."""
    values = sorted(math.log(h / b) for b, h in zip(base, head, strict=True))
    centre, error = _centre_and_error(values, (len(values) + 1) // 4 if len(values) > 7 else 0)
    return error <= max(precision, abs(centre) / _CLEAR_BY)


def error_rate(benchmarks: int) -> float:
    """What one check at one benchmark may spend of the false-alarm rate."""
    return FALSE_ALARM_RATE / (len(CHECKS) * benchmarks)


def _centre_and_error(values: list[float], cut: int) -> tuple[float, float]:
    """The trimmed mean of sorted values, and its standard error after Tukey and McLaughlin."""
    kept = values[cut : len(values) - cut]
    winsorized = [kept[0]] * cut + kept + [kept[-1]] * cut
    mean = statistics.fmean(winsorized)
    squares = sum((value - mean) ** 2 for value in winsorized)
    return statistics.fmean(kept), math.sqrt(squares / (len(kept) * (len(kept) - 1)))


def _cut(count: int) -> int:
    return int(TRIM * count) if count >= _FEWEST_TO_TRIM else 0


@cache
def _errors_reached(count: int, alpha: float) -> float:
    """How many standard errors an interval at the level `1 - alpha` spans on each side."""
    from scipy.special import stdtrit

    # The textbook's `kept - 1` misses up to twice as often as it claims in the far tails that we use.
    return -float(stdtrit(count - 2.5 * _cut(count) - 1, alpha / 2))


@dataclass(frozen=True)
class _Change:
    """What the pairs say, as a log ratio or as a difference."""

    count: int
    centre: float
    error: float

    @classmethod
    def of(cls, numbers: Sequence[float], grain: float) -> "_Change":
        centre, error = _centre_and_error(sorted(numbers), _cut(len(numbers)))
        # Coarse values often tie, and trimming would then hide all of their noise.
        return cls(len(numbers), centre, max(error, grain / math.sqrt(2 * len(numbers))))

    def reach(self, alpha: float, count: int | None = None) -> float:
        """Of its interval, now or as foreseen for so many pairs."""
        count = count or self.count
        return _errors_reached(count, alpha) * self.error * math.sqrt(self.count / count)

    def early_reach(self, margin: float) -> float:
        least = _EARLY_SPREAD * margin / math.sqrt(self.count)
        return _EARLY_REACH * max(self.error, least) if self.error else 0.0


def _ratios(centre: float, reach: float) -> Estimate:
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


def weigh(
    pairs: Sequence[Samples], alpha: float, threshold: float, higher_is_better: bool, planned: bool = True
) -> Finding:
    """A change must hold at the level `alpha`, at a `planned` check. Its lack, at `PLAIN_ERROR_RATE`."""
    base = statistics.median(statistics.median(own) for own, _ in pairs)
    # Values of one sign are compared by their ratios. With a zero or both signs, only differences exist.
    if all(value * base > 0 for pair in pairs for own in pair for value in own):
        change = _Change.of([pair_log_ratio(*pair) for pair in pairs], math.log1p(_grain(pairs) / abs(base)))
        by, scale, flipped = _by_ratio, 1.0, higher_is_better != (base < 0)
    else:
        differences = [_middle_mean(h - b for b, h in zip(*pair, strict=True)) for pair in pairs]
        change = _Change.of(differences, _grain(pairs))
        by, scale, flipped = _by_difference, abs(base), higher_is_better
    at, margin = partial(by, change.centre, base, threshold), scale * unchanged_margin(threshold)
    plain_rate, strict = max(alpha, PLAIN_ERROR_RATE), at(change.reach(alpha))
    if strict.verdict in _OPPOSITE and planned:
        return replace(strict, verdict=_OPPOSITE[strict.verdict]) if flipped else strict
    leaning_rate = _LEANING_ERROR_RATE if len(pairs) < USUAL_PAIRS else plain_rate
    if len(pairs) < CHECKS[0]:
        leans, plain = at(0).verdict in _OPPOSITE, at(change.early_reach(margin))
        if plain.verdict == "unchanged" and not leans:
            return plain
    else:
        leans, plain = (
            at(change.reach(leaning_rate)).verdict in _OPPOSITE,
            at(change.reach(plain_rate)),
        )
        if plain.verdict == "unchanged":
            return plain

    def would_settle(count: int) -> bool:
        if len(pairs) < CHECKS[0]:  # Too few to foresee anything.
            return count == CHECKS[0] or not leans
        if leans:  # The change may be half as large again as it looks.
            return change.reach(alpha, count) < 1.5 * abs(change.centre)
        if at(0).verdict in _OPPOSITE:  # It may yet lean.
            return True
        return count >= USUAL_PAIRS or abs(change.centre) / 2 + change.reach(plain_rate, count) < margin

    is_hopeless = not leans and _cut(len(pairs)) > 0 and change.reach(plain_rate, USUAL_PAIRS) > 2 * margin
    later = (count for count in (*range(FIRST_CHECK, CHECKS[0]), *CHECKS) if count > len(pairs))
    needed = next(filter(would_settle, later), CHECKS[-1])
    return replace(strict, verdict="inconclusive", leans=leans, pairs_needed=needed, is_hopeless=is_hopeless)


def _grain(pairs: Sequence[Samples]) -> float:
    """The least step between two values of one side that repeat. Zero if each side is constant."""
    counts = Counter(value for pair in pairs for own in pair for value in own)
    steps = []
    for side in zip(*pairs, strict=True):
        # A value that comes once may be an outlier, and its distance says nothing of the step.
        repeated = sorted({value for own in side for value in own if counts[value] > 1})
        steps += [higher - lower for lower, higher in pairwise(repeated)]
    return min(steps, default=0)


def _by_ratio(centre: float, base: float, threshold: float, reach: float) -> Finding:
    found = _ratios(centre, reach)
    return Finding(judge(found, threshold), base, base * found.ratio, found)


def _by_difference(centre: float, base: float, threshold: float, reach: float) -> Finding:
    """A rise is `slower`. The threshold is a share of the base's size, so from 0 any sure change counts."""
    verdict: Verdict = "inconclusive"
    if abs(centre) > max(reach, threshold * abs(base)):
        verdict = "slower" if centre > 0 else "faster"
    elif abs(centre) + reach <= unchanged_margin(threshold) * abs(base):
        verdict = "unchanged"
    if base == 0:
        return Finding(verdict, base, centre, None)
    ratio, spread = 1 + centre / base, reach / abs(base)
    return Finding(verdict, base, base + centre, Estimate(ratio, ratio - spread, ratio + spread))
