"""Picks in proportion to weights. Nothing about the weights is remembered, so they may change at any time.

Weights come as `bits`, unsigned integers of their own width, and a `table` that gives each its value. It is
empty for wide weights, which are floats if `real`, and else integers. Only sums and products are taken, which
round alike on every platform.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from boltpipe._kernels.bans import banned_within
from boltpipe._kernels.draws import fraction, random_bits
from boltpipe._kernels.machine import LINE, helper, kernel, multiply_high, prefetch

Int64s = NDArray[np.int64]
Floats = NDArray[np.float64]
Flags = NDArray[np.uint8]

MAX_WEIGHT = 1e280  # so that no sum of weights overflows
_COLUMNS_AHEAD, _LINES_AHEAD = 4, 8
# A pick from a tree of sums costs about so many proposals. Where picks take more, as with skewed weights,
# the rest of the column gets a tree.
_TRIES = 8


@helper
def value_of(pattern: Any, width: int, table: Floats, real: bool) -> Any:
    if width <= 2:
        return table[np.uint64(pattern)]
    if width == 4:
        return np.float64(np.uint32(pattern).view(np.float32)) if real else np.float64(np.int32(pattern))
    return np.uint64(pattern).view(np.float64) if real else np.float64(np.int64(pattern))


@helper
def survey(bits: NDArray[Any], width: int, table: Floats, real: bool, start: int, degree: int) -> Any:
    """A column's largest weight and its number of positive ones, or -1 of them if a weight is not valid."""
    # Numbers that are not negative are in the order of their bits, and the processor compares many at once.
    highest, positive = bits[np.uint64(start)], 0
    for edge in range(start, start + degree):
        pattern = bits[np.uint64(edge)]
        highest = max(highest, pattern)
        positive += pattern != 0
    top = value_of(highest, width, table, real)
    if highest == 0 or 0 < top <= MAX_WEIGHT:
        return top, positive
    top, positive = 0.0, 0
    for edge in range(start, start + degree):  # there is a minus zero, or worse
        weight = value_of(bits[np.uint64(edge)], width, table, real)
        if not 0 <= weight <= MAX_WEIGHT:
            return top, -1
        top = max(top, weight)
        positive += weight > 0
    return top, positive


@kernel
def pick_weighted(
    key: int,
    bits: NDArray[Any],
    table: Floats,
    real: bool,
    replace: bool,
    spans: Int64s,
    offsets: Int64s,
    banned: Int64s,
    watched: int,
    taken: Flags,
    tree: Floats,
    edges: Int64s,
) -> int:
    """Draw edges one after another: propose any, and accept it with its weight over the column's largest.

    `offsets` comes laid out for uniform picks, and shrinks where edges have no weight. `taken` has a zero for
    each edge of the longest column, and `tree` twice that room. Returns the number of picks, or -1.
    """
    width, columns = bits.itemsize, len(offsets) - 1
    at = before = counter = 0
    for i in range(columns):
        soon = min(i + _COLUMNS_AHEAD, columns - 1)
        for line in range(min(spans[2 * soon + 1] * width // LINE + 2, _LINES_AHEAD)):
            prefetch(bits, spans[2 * soon] + line * LINE // width)
        start, degree = spans[2 * i], spans[2 * i + 1]
        wanted, before = offsets[i + 1] - before, offsets[i + 1]
        if wanted:
            top, positive = survey(bits, width, table, real, start, degree)
            if positive < 0:
                return -1
            low, high = banned_within(banned, start, degree) if i < watched else (0, 0)
            for each in range(low, high):
                taken[banned[each] - start] = 1
                positive -= value_of(bits[banned[each]], width, table, real) > 0
            first, stop = at, at + wanted
            if positive == 0 or (positive <= wanted and not replace):
                for j in range(degree if positive else 0):
                    if value_of(bits[np.uint64(start + j)], width, table, real) > 0 and not taken[j]:
                        edges[np.uint64(at)] = start + j
                        at += 1
                        if at == stop:  # another thread may have changed the weights meanwhile
                            break
            else:
                patience = _TRIES + degree // (2 * wanted)
                last = counter + 2 * patience
                while at < stop and counter < last:
                    draw = random_bits(key, counter)
                    counter += 1
                    place = np.uint64(multiply_high(draw, degree))
                    weight = value_of(bits[np.uint64(start) + place], width, table, real)
                    # The lower half of the product is as random as the upper, and independent of it.
                    accepted = (fraction(draw * np.uint64(degree)) * top < weight) & (taken[place] == 0)
                    edges[np.uint64(at)] = start + np.int64(place)
                    taken[place] |= accepted & (not replace)
                    at += accepted
                    last += accepted * patience
                if at < stop:
                    for j in range(degree):
                        weight = value_of(bits[np.uint64(start + j)], width, table, real)
                        tree[np.uint64(degree + j)] = 0.0 if taken[np.uint64(j)] else weight
                    _draw_from_tree(key, counter, replace, start, degree, tree, edges, at, stop)
                    counter += stop - at
                    at = stop
                for each in range(first, at):
                    taken[np.uint64(edges[np.uint64(each)] - start)] = 0
            for each in range(low, high):
                taken[banned[each] - start] = 0
        offsets[i + 1] = at
    return at


@helper
def _draw_from_tree(
    key: int,
    counter: int,
    replace: bool,
    start: int,
    degree: int,
    tree: Floats,
    edges: Int64s,
    first: int,
    stop: int,
) -> None:
    """Fill `edges[first:stop]`, given the weights in `tree[degree : 2 * degree]`."""
    one, leaves = np.uint64(1), np.uint64(degree)
    for back in range(1, degree):
        branch = leaves - np.uint64(back)
        tree[branch] = tree[branch + branch] + tree[branch + branch + one]
    for at in range(first, stop):
        target, branch = fraction(random_bits(key, counter + at - first)) * tree[1], one
        while branch < leaves:
            left = tree[branch + branch]
            # Without a jump, which would be mispredicted half the time.
            goes_right = (target >= left) & (tree[branch + branch + one] > 0)
            target -= left * goes_right
            branch += branch + np.uint64(goes_right)
        edges[np.uint64(at)] = start + np.int64(branch - leaves)
        if not replace:
            below = tree[branch] = 0.0
            while branch > one:
                below += tree[branch ^ one]
                branch >>= one
                tree[branch] = below
