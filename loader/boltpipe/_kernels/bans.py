"""Edges that must not be picked, and pairs that must not be drawn as negatives.

A pair is one integer, with its target in the upper half and its source in the lower. `banned` holds places
in `indices`, in rising order. Only the first `watched` columns of a layer, those of its seeds, have any.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from boltpipe._kernels.machine import helper, kernel
from boltpipe._kernels.picks import count_below

Int64s = NDArray[np.int64]


@helper
def banned_within(banned: Int64s, start: int, degree: int) -> tuple[int, int]:
    """The range of `banned` that lies in a column."""
    zero: Any = np.int64(0)
    low = count_below(banned, zero, len(banned), start)
    return low, low + count_below(banned, low, len(banned), start + degree)


@kernel
def find_edges(indices: NDArray[Any], lowest: int, pairs: Int64s, spans: Int64s, out: Int64s) -> int:
    """Find the edges that join the sorted `pairs`, whose targets' columns are `spans`.

    Returns their number, which may be more than `out` has room for.
    """
    found = first = 0
    while first < len(pairs):
        target, stop, sieve = pairs[first] >> 32, first, 0
        while stop < len(pairs) and pairs[stop] >> 32 == target:
            sieve |= 1 << (pairs[stop] & 63)
            stop += 1
        for edge in range(spans[2 * first], spans[2 * first] + spans[2 * first + 1]):
            source = indices[np.uint64(edge)] - lowest
            if (sieve >> (source & 63)) & 1:
                pair = (target << 32) | source
                if pairs[first + count_below(pairs, first, stop - 1, pair)] == pair:
                    if found < len(out):
                        out[found] = edge
                    found += 1
        first = stop
    return found


@kernel
def mark_edges(
    indices: NDArray[Any], lowest: int, sources: Int64s, spans: Int64s, joined: NDArray[np.bool_]
) -> None:
    """Set `joined[i]` if column `i` has an edge from `sources[i]`."""
    for i in range(len(sources)):
        source, found = sources[i] + lowest, False
        for edge in range(spans[2 * i], spans[2 * i] + spans[2 * i + 1]):
            found |= indices[np.uint64(edge)] == source
        joined[i] |= found


@kernel
def leave_out(banned: Int64s, watched: int, replace: bool, spans: Int64s, offsets: Int64s) -> int:
    """Shorten the columns by their banned edges, and lay out `offsets` again. Returns the number of picks."""
    total = before = 0
    for i in range(len(offsets) - 1):
        wanted, before = offsets[i + 1] - before, offsets[i + 1]
        if i < watched:
            low, high = banned_within(banned, spans[2 * i], spans[2 * i + 1])
            degree = spans[2 * i + 1] = spans[2 * i + 1] - (high - low)
            wanted = wanted if replace and degree else min(wanted, degree)
        total += wanted
        offsets[i + 1] = total
    return total


@kernel
def step_over(banned: Int64s, watched: int, spans: Int64s, offsets: Int64s, edges: Int64s) -> None:
    """Turn picks from the columns that `leave_out` shortened into places in the whole ones."""
    for i in range(watched):
        first = banned_within(banned, spans[2 * i], spans[2 * i + 1])[0]
        for at in range(offsets[i], offsets[i + 1]):
            low, high = first, len(banned)
            while low < high:
                middle = (low + high) >> 1
                if banned[middle] - (middle - first) <= edges[at]:
                    low = middle + 1
                else:
                    high = middle
            edges[at] += low - first
