"""Where a series of measurements steps up or down, and stays. Pure."""

import math
import statistics
from collections.abc import Sequence
from itertools import pairwise
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

LEAST_CHANGE = 0.02
SPREAD_PER_STEP = 1.4826 / math.sqrt(2)
"""Turns the median difference between neighbours into a standard deviation."""
_SHORTEST_STRETCH = 3
_PENALTY = 5
"""Times the logarithm of the length, on values in units of their noise."""
_LEAST_NOISE = 0.002
_SPIKE = 3
"""How many times the noise a value must lie from its neighbours to count as a spike."""
_NEARBY, _APART = 61, 6
"""The noise at a value comes from so many differences around it, of values that lie so far apart."""
_TINY = 1e-200


def find_steps(values: Sequence[float]) -> list[int]:
    """The index of the first value after each step."""
    if len(values) < 2 * _SHORTEST_STRETCH or len(set(values)) == 1:
        return []
    import numpy as np

    signal = np.array(values, float)
    signal = np.log(signal) if signal.min() > 0 else signal / np.abs(signal).max()
    noise = _noise(signal)
    windows = np.lib.stride_tricks.sliding_window_view(signal, 2 * _SHORTEST_STRETCH - 1)
    around = np.pad(np.median(windows, axis=1), _SHORTEST_STRETCH - 1, mode="edge")
    signal = np.where(np.abs(signal - around) > _SPIKE * noise, around, signal)
    bounds = _best_bounds(
        (signal - signal.mean()).tolist(), (noise**-2).tolist(), _PENALTY * math.log(len(values))
    )
    while bounds[2:]:
        levels = [statistics.median(values[start:end]) for start, end in pairwise(bounds)]
        sizes = [abs(after - before) / (abs(before) or _TINY) for before, after in pairwise(levels)]
        if min(sizes) > LEAST_CHANGE:
            break
        del bounds[1 + sizes.index(min(sizes))]
    return bounds[1:-1]


def _noise(signal: "NDArray[np.float64]") -> "NDArray[np.float64]":
    """At each value. A median of differences sees neither steps nor spikes."""
    import numpy as np

    least = max(_LEAST_NOISE, SPREAD_PER_STEP * float(np.median(np.abs(np.diff(signal)))))
    if len(signal) < _NEARBY + _APART:
        return np.full(len(signal), least)
    # A long history has calm times and restless ones, and neighbours are often measured in one go.
    gaps = np.lib.stride_tricks.sliding_window_view(np.abs(signal[_APART:] - signal[:-_APART]), _NEARBY)
    nearby = np.pad(np.median(gaps, axis=1), (_NEARBY + _APART) // 2, mode="edge")
    noise: np.ndarray = np.maximum(least, SPREAD_PER_STEP * nearby)
    return noise


def _best_bounds(signal: Sequence[float], weights: Sequence[float], penalty: float) -> list[int]:
    """The bounds of the stretches with the least weighted squared error, plus `penalty` for each.

    The squares of the values are part of every such total, so a stretch costs only -sum² / weight.
    """
    import numpy as np

    sums, totals = np.cumsum([0.0, *np.multiply(signal, weights)]), np.cumsum([0.0, *weights])
    # For each end: the least cost of all before it, and where its last stretch then starts.
    least, starts = np.full(len(sums), np.inf), [0] * len(sums)
    least[0] = 0
    for end in range(_SHORTEST_STRETCH, len(sums)):
        fit = slice(end - _SHORTEST_STRETCH + 1)
        costs = least[fit] - (sums[end] - sums[fit]) ** 2 / (totals[end] - totals[fit])
        starts[end] = int(costs.argmin())
        least[end] = costs[starts[end]] + penalty
    bounds = [len(signal)]
    while bounds[-1]:
        bounds.append(starts[bounds[-1]])
    return bounds[::-1]
