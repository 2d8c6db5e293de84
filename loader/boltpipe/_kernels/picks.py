"""Choose incoming edges for each node of a layer.

A column is one node's edges. `locate` finds the columns in the graph and lays out `offsets` for their
picks, and a `pick_*` kernel writes edge ids there.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from boltpipe._kernels.draws import random_bits
from boltpipe._kernels.machine import kernel, multiply_high, prefetch

Int64s = NDArray[np.int64]

_AHEAD = 24


@kernel
def locate(
    indptr: Int64s,
    num_edges: int,
    nodes: NDArray[Any],
    fanout: int,
    replace: bool,
    spans: Int64s,
    offsets: Int64s,
) -> int:
    """Write each node's first edge and degree to `spans`, and lay out `offsets` for uniform picks.

    Returns the number of picks, or -1 if a node or its column is out of range.
    """
    total = 0
    offsets[0] = 0
    last = len(nodes) - 1
    for i in range(len(nodes)):
        prefetch(indptr, nodes[min(i + _AHEAD, last)])
        node = nodes[i]
        if node < 0 or node >= len(indptr) - 1:
            return -1
        start, stop = indptr[node], indptr[node + 1]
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
def count_weighted(weights: NDArray[Any], fanout: int, replace: bool, spans: Int64s, offsets: Int64s) -> int:
    """Lay out `offsets` again, counting only edges of positive weight. Returns the number of picks."""
    total = 0
    for i in range(len(offsets) - 1):
        degree = 0
        for edge in range(spans[2 * i], spans[2 * i] + spans[2 * i + 1]):
            degree += weights[np.uint64(edge)] > 0
        total += degree if fanout < 0 or degree == 0 else fanout if replace else min(degree, fanout)
        offsets[i + 1] = total
    return total


@kernel
def pick_weighted(
    key: int,
    weights: NDArray[Any],
    replace: bool,
    spans: Int64s,
    offsets: Int64s,
    tree: NDArray[np.float64],
    edges: Int64s,
) -> None:
    """Draw edges one after another, in proportion to their weights.

    `tree` is room for a tree of sums, twice the largest degree. It takes only additions and one product,
    which round alike everywhere; the usual race of logarithms depends on the platform's maths library.
    """
    for i in range(len(offsets) - 1):
        start, degree = spans[2 * i], spans[2 * i + 1]
        first, stop = offsets[i], offsets[i + 1]
        if first == stop:
            continue
        positive = 0
        for j in range(degree):
            weight = weights[start + j]
            tree[degree + j] = weight if weight > 0 else 0.0
            positive += weight > 0
        if not replace and positive == stop - first:
            for j in range(degree):
                if tree[degree + j] > 0:
                    edges[first] = start + j
                    first += 1
            continue
        for branch in range(degree - 1, 0, -1):
            tree[branch] = tree[2 * branch] + tree[2 * branch + 1]
        for at in range(first, stop):
            target = multiply_high(random_bits(key, at), 1 << 53) * 2.0**-53 * tree[1]
            branch = 1
            while branch < degree:
                branch *= 2
                if target >= tree[branch] and tree[branch + 1] > 0:
                    target -= tree[branch]
                    branch += 1
            edges[at] = start + branch - degree
            if not replace:
                tree[branch] = 0.0
                while branch > 1:
                    branch >>= 1
                    tree[branch] = tree[2 * branch] + tree[2 * branch + 1]
