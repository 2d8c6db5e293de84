"""Where a series of measurements steps up or down, and stays. Pure."""

import math
import statistics
from collections.abc import Sequence
from itertools import pairwise

LEAST_CHANGE = 0.02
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
    from ruptures import KernelCPD

    signal = np.array(values, float)
    signal = np.log(signal) if signal.min() > 0 else signal / np.abs(signal).max()
    # The median of the differences between neighbours sees neither steps nor spikes.
    noise = max(_LEAST_NOISE, 1.4826 / math.sqrt(2) * float(np.median(np.abs(np.diff(signal)))))
    windows = np.lib.stride_tricks.sliding_window_view(signal, 2 * _SHORTEST_STRETCH - 1)
    around = np.pad(np.median(windows, axis=1), _SHORTEST_STRETCH - 1, mode="edge")
    signal = np.where(np.abs(signal - around) > _SPIKE * noise, around, signal)
    # PELT with a squared cost, which ruptures has in C. Its absolute cost takes seconds for 500 values.
    search = KernelCPD(kernel="linear", min_size=_SHORTEST_STRETCH).fit((signal - signal.mean()) / noise)
    bounds = [0, *map(int, search.predict(pen=_PENALTY * math.log(len(values))))]
    levels = [statistics.median(values[start:end]) for start, end in pairwise(bounds)]
    return [
        index
        for index, (before, after) in zip(bounds[1:], pairwise(levels), strict=False)
        if abs(after - before) > LEAST_CHANGE * abs(before)
    ]
