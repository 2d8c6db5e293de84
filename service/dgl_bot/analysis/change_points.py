"""Where a series of measurements steps up or down, and stays. Pure."""

import math
import statistics
from collections.abc import Sequence
from itertools import pairwise

LEAST_CHANGE = 0.02
SPREAD_PER_STEP = 1.4826 / math.sqrt(2)
"""Turns the median difference between neighbours into a standard deviation."""
_SHORTEST_STRETCH = 3
_PENALTY = 5
"""Times the logarithm of the length, on values in units of their noise."""
_LEAST_NOISE = 0.002
_SPIKE = 3
"""How many times the noise a value must lie from its neighbours to count as a spike."""


def find_steps(values: Sequence[float]) -> list[int]:
    """The index of the first value after each step."""
    if len(values) < 2 * _SHORTEST_STRETCH or len(set(values)) == 1:
        return []
    import numpy as np

    signal = np.array(values, float)
    signal = np.log(signal) if signal.min() > 0 else signal / np.abs(signal).max()
    # The median of the differences between neighbours sees neither steps nor spikes.
    noise = max(_LEAST_NOISE, SPREAD_PER_STEP * float(np.median(np.abs(np.diff(signal)))))
    windows = np.lib.stride_tricks.sliding_window_view(signal, 2 * _SHORTEST_STRETCH - 1)
    around = np.pad(np.median(windows, axis=1), _SHORTEST_STRETCH - 1, mode="edge")
    signal = np.where(np.abs(signal - around) > _SPIKE * noise, around, signal)
    bounds = _best_bounds(((signal - signal.mean()) / noise).tolist(), _PENALTY * math.log(len(values)))
    levels = [statistics.median(values[start:end]) for start, end in pairwise(bounds)]
    return [
        index
        for index, (before, after) in zip(bounds[1:], pairwise(levels), strict=False)
        if abs(after - before) > LEAST_CHANGE * abs(before)
    ]


def _best_bounds(signal: Sequence[float], penalty: float) -> list[int]:
    """The bounds of the stretches with the least squared error about their means, plus `penalty` for each.

    The squares of the values are part of every such total, so a stretch costs only -sum² / length.
    """
    import numpy as np

    sums, places = np.cumsum([0.0, *signal]), np.arange(len(signal) + 1.0)
    # For each end: the least cost of all before it, and where its last stretch then starts.
    least, starts = np.full(len(sums), np.inf), [0] * len(sums)
    least[0] = 0
    for end in range(_SHORTEST_STRETCH, len(sums)):
        fit = slice(end - _SHORTEST_STRETCH + 1)
        costs = least[fit] - (sums[end] - sums[fit]) ** 2 / (end - places[fit])
        starts[end] = int(costs.argmin())
        least[end] = costs[starts[end]] + penalty
    bounds = [len(signal)]
    while bounds[-1]:
        bounds.append(starts[bounds[-1]])
    return bounds[::-1]
