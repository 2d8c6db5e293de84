"""Choose incoming edges for each node of a layer.

A column is one node's edges. `locate` finds the columns in the graph and lays out `offsets` for their
picks, and a `pick_*` kernel writes edge ids there.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from boltpipe._kernels.draws import random_bits
from boltpipe._kernels.machine import helper, kernel, multiply_high, prefetch

Int64s = NDArray[np.int64]

_AHEAD = 24
_SLOT_BITS = 16  # enough for the limit on types
_SLOT_MASK = (1 << _SLOT_BITS) - 1


@helper
def count_below(rising: Int64s, start: int, stop: int, value: int) -> int:
    """How many of `rising[start:stop]` are below `value`."""
    low, size = start, stop - start
    while size > 1:
        half = size >> 1
        low += half * (rising[np.uint64(low + half - 1)] < value)
        size -= half
    return low - start + int(size > 0 and rising[np.uint64(low)] < value)


@kernel
def locate(
    bounds: Int64s,
    stride: int,
    width: int,
    num_edges: int,
    nodes: NDArray[Any],
    fanout: int,
    replace: bool,
    spans: Int64s,
    offsets: Int64s,
) -> int:
    """Write each node's first edge and degree to `spans`, and lay out `offsets` for uniform picks.

    A node's edges run from `bounds[node * stride]` to the bound that is `width` further on.
    Returns the number of picks, or -1 if a node or its column is out of range.
    """
    total = 0
    offsets[0] = 0
    last = len(nodes) - 1
    for i in range(len(nodes)):
        prefetch(bounds, nodes[min(i + _AHEAD, last)] * stride)
        at = nodes[i] * stride
        if at < 0 or at + width >= len(bounds):
            return -1
        start, stop = bounds[at], bounds[at + width]
        if start < 0 or stop < start or stop > num_edges:
            return -1
        degree = stop - start
        spans[2 * i], spans[2 * i + 1] = start, degree
        total += degree if fanout < 0 or degree == 0 else fanout if replace else min(degree, fanout)
        offsets[i + 1] = total
    return total


@kernel
def pick_distinct(key: int, spans: Int64s, offsets: Int64s, edges: Int64s) -> None:
    """Pick uniformly without replacement. A column that is taken whole keeps its order."""
    counter = 0
    for i in range(len(offsets) - 1):
        start, degree = spans[2 * i], spans[2 * i + 1]
        at = offsets[i]
        wanted = offsets[i + 1] - at
        if wanted == degree:
            for j in range(wanted):
                edges[np.uint64(at + j)] = start + j
        elif wanted <= 32 or wanted * wanted <= 8 * degree:
            # Floyd's algorithm: quadratic in the picks, whatever the degree.
            for j in range(wanted):
                top = degree - wanted + j
                edge = start + multiply_high(random_bits(key, counter + j), top + 1)
                taken = False
                for k in range(j):
                    taken |= edges[np.uint64(at + k)] == edge
                edges[np.uint64(at + j)] = start + top if taken else edge
            counter += wanted
        else:
            # Selection sampling: linear in the degree.
            for j in range(degree):
                if multiply_high(random_bits(key, counter + j), degree - j) < wanted:
                    edges[at] = start + j
                    at += 1
                    wanted -= 1
            counter += degree


@kernel
def pick_with_replacement(key: int, spans: Int64s, offsets: Int64s, edges: Int64s) -> None:
    for i in range(len(offsets) - 1):
        for at in range(offsets[i], offsets[i + 1]):
            edges[at] = spans[2 * i] + multiply_high(random_bits(key, at), spans[2 * i + 1])


@kernel
def split_by_type(
    bounds: Int64s, nodes: NDArray[Any], offsets: Int64s, edges: Int64s, by_type: Int64s, ordered: Int64s
) -> None:
    """Sort picks that were made among all of a node's edge types by type, into `ordered`.

    `by_type` comes zeroed, and gets the offsets of each type in turn, from 0. `edges` is spoiled.
    """
    columns = len(nodes)
    types = len(by_type) // (columns + 1)
    for i in range(columns):
        first: Any = np.int64(nodes[i]) * types
        for at in range(offsets[i], offsets[i + 1]):
            slot = count_below(bounds, first + 1, first + types, edges[at] + 1)
            by_type[slot * (columns + 1) + i + 1] += 1
            edges[at] = (edges[at] << _SLOT_BITS) | slot
    ends = np.empty(types, np.int64)
    total = 0
    for slot in range(types):
        ends[slot] = total
        for at in range(slot * (columns + 1) + 1, (slot + 1) * (columns + 1)):
            by_type[at] += by_type[at - 1]
        total += by_type[slot * (columns + 1) + columns]
    for at in range(len(edges)):
        own = edges[at] & _SLOT_MASK
        ordered[ends[own]] = edges[at] >> _SLOT_BITS
        ends[own] += 1
