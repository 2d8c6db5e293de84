"""Edges that must not be picked, and pairs that must not be drawn as negatives.

A pair is one integer, with its target in the upper half and its source in the lower. `banned` holds places
in `indices`, in rising order. Only the first `watched` columns of a layer, those of its seeds, have any.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from boltpipe._kernels.machine import helper, kernel, prefetch
from boltpipe._kernels.picks import count_below

Int64s = NDArray[np.int64]

_AHEAD = 8
_ZERO: Any = np.int64(0)  # Python's own 0 would have a helper compiled once more


@helper
def banned_within(banned: Int64s, start: int, degree: int) -> tuple[int, int]:
    """The range of `banned` that lies in a column."""
    low = count_below(banned, _ZERO, len(banned), start)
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
def find_positives(
    bounds: Int64s,
    stride: int,
    indices: NDArray[Any],
    lowest: int,
    loops: bool,
    pairs: Int64s,
    sources: Int64s,
    targets: Int64s,
    places: Int64s,
) -> int:
    """Keep those of `places` at which `sources` and `targets` are an edge, or one of the sorted `pairs`.

    With `loops`, equal ends count too. Returns how many are kept, at the front.
    """
    kept, last = 0, len(places) - 1
    for i in range(len(places)):
        prefetch(bounds, targets[places[min(i + 2 * _AHEAD, last)]] * stride)
        prefetch(indices, bounds[targets[places[min(i + _AHEAD, last)]] * stride])
        source, target = sources[places[i]], targets[places[i]]
        pair = (target << 32) | source
        at = count_below(pairs, _ZERO, len(pairs), pair)
        found = (loops and source == target) or (at < len(pairs) and pairs[at] == pair)
        for edge in range(max(bounds[target * stride], 0), min(bounds[target * stride + 1], len(indices))):
            found |= indices[np.uint64(edge)] == source + lowest
        places[kept] = places[i]
        kept += found
    return kept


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
