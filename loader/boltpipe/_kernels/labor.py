"""LABOR: each source node has one random number, and every column takes the sources whose numbers are lowest.

Columns then agree on their picks wherever their neighbours overlap. This is the variant with a fixed number
of picks from Balin and Catalyurek, "Layer-Neighbor Sampling", NeurIPS 2023. With weights, the numbers are
exponential and divided by the weight, so that one column alone has the law of plain weighted sampling.
"""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from boltpipe._kernels.bans import banned_within
from boltpipe._kernels.draws import fraction, random_bits
from boltpipe._kernels.machine import helper, kernel, prefetch
from boltpipe._kernels.weighted import survey, value_of

Int64s = NDArray[np.int64]
Floats = NDArray[np.float64]
Flags = NDArray[np.uint8]

_COLUMNS_AHEAD = 4


@kernel
def mark_repeats(indptr: Int64s, indices: NDArray[Any], last_seen: NDArray[np.int32], repeats: Flags) -> None:
    """Mark each edge whose source came earlier in its column. `last_seen` has a zero for each node."""
    for node in range(len(indptr) - 1):
        for edge in range(max(indptr[node], 0), min(indptr[node + 1], len(indices))):
            prefetch(last_seen, indices[min(edge + 32, len(indices) - 1)])
            source = np.uint64(indices[edge])
            if source < np.uint64(len(last_seen)):
                repeats[edge] = last_seen[source] == node + 1
                last_seen[source] = node + 1


@helper
def _number(key: int, indices: NDArray[Any], repeats: Flags, edge: int) -> Any:
    # A parallel edge has a number of its own, or its source would count only once.
    source: Any = np.int64(indices[np.uint64(edge)])
    return fraction(random_bits(key, ~edge if repeats[np.uint64(edge)] else source))


@helper
def _move_lowest_first(ranks: Floats, places: Int64s, count: int, wanted: int) -> None:
    """Quickselect. The ranks are random, so any of them is a good pivot."""
    low, high = 0, count
    while low < wanted < high:
        pivot, split = ranks[np.uint64(high - 1)], low
        for j in range(low, high):
            here, there = np.uint64(j), np.uint64(split)
            rank, place = ranks[here], places[here]
            ranks[here], places[here] = ranks[there], places[there]
            ranks[there], places[there] = rank, place
            split += rank < pivot
        # The pivot came last, so it now stands at `split`.
        low, high = (split + 1, high) if split < wanted else (low, split)


@kernel
def pick_shared(
    key: int,
    indices: NDArray[Any],
    repeats: Flags,
    bits: NDArray[Any],
    table: Floats,
    real: bool,
    replace: bool,
    spans: Int64s,
    offsets: Int64s,
    banned: Int64s,
    watched: int,
    taken: Flags,
    ranks: Floats,
    places: Int64s,
    edges: Int64s,
) -> int:
    """Like `pick_weighted`, but `bits` may be empty. `ranks` and `places` are as long as `taken`."""
    width, columns = bits.itemsize, len(offsets) - 1
    at = before = 0
    for i in range(columns):
        soon = spans[2 * min(i + _COLUMNS_AHEAD, columns - 1)]
        prefetch(repeats, soon)
        for ahead in range(0, 48, 16):
            prefetch(indices, soon + ahead)
        start, degree = spans[2 * i], spans[2 * i + 1]
        wanted, before = offsets[i + 1] - before, offsets[i + 1]
        top, positive = 1.0, degree
        if len(bits) and wanted:
            top, positive = survey(bits, width, table, real, start, degree)
            if positive < 0:
                return -1
        low, high = banned_within(banned, start, degree) if i < watched else (0, 0)
        for each in range(low, high):
            taken[banned[each] - start] = 1
        # With replacement, each pick is the winner of a race of its own.
        races, winners = (wanted, 1) if replace else (min(wanted, 1), wanted)
        for race in range(races):
            race_key: Any = np.int64(random_bits(key, race))
            count = 0
            if not len(bits) and high == low:
                if degree <= winners:
                    count = degree
                    for j in range(degree):
                        places[np.uint64(j)] = j
                else:
                    # Nearly always there are enough numbers below this limit, and few beyond that.
                    limit = (1.5 * winners + 6) / degree
                    for j in range(degree):
                        ranks[np.uint64(j)] = _number(race_key, indices, repeats, start + j)
                    for j in range(degree):
                        rank = ranks[np.uint64(j)]
                        ranks[np.uint64(count)], places[np.uint64(count)] = rank, j
                        count += rank < limit
            if count < winners:
                count, limit = 0, math.inf
                for j in range(degree):
                    weight = value_of(bits[np.uint64(start + j)], width, table, real) if len(bits) else 1.0
                    rank = _number(race_key, indices, repeats, start + j)
                    # The logarithm is only ever larger, so most edges are out before it is taken.
                    if rank * top <= limit * weight and weight > 0 and not taken[np.uint64(j)]:
                        ranks[np.uint64(count)] = -math.log1p(-rank) * (top / weight) if len(bits) else rank
                        places[np.uint64(count)] = j
                        count += 1
                        if count > 2 * winners + 4:
                            _move_lowest_first(ranks, places, count, winners)
                            count, limit = winners, 0.0
                            for each in range(winners):
                                limit = max(limit, ranks[np.uint64(each)])
            _move_lowest_first(ranks, places, count, winners)
            for j in range(min(count, winners)):
                edges[np.uint64(at)] = start + places[np.uint64(j)]
                at += 1
        for each in range(low, high):
            taken[banned[each] - start] = 0
        offsets[i + 1] = at
    return at
