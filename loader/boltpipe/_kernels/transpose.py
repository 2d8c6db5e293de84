"""Between edge lists and compressed columns, and from columns to runs of one edge type."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from boltpipe._kernels.machine import kernel


@kernel
def order_by_target(targets: NDArray[Any], indptr: NDArray[np.int64], order: NDArray[np.int64]) -> None:
    """A stable counting sort. `indptr` comes zeroed, with two more entries than there are nodes."""
    for i in range(len(targets)):
        indptr[targets[i] + 2] += 1
    for node in range(2, len(indptr)):
        indptr[node] += indptr[node - 1]
    for i in range(len(targets)):
        order[indptr[targets[i] + 1]] = i
        indptr[targets[i] + 1] += 1


@kernel
def bound_types(
    indptr: NDArray[np.int64],
    indices: NDArray[Any],
    type_per_edge: NDArray[np.int32],
    expected: NDArray[np.int64],
    bounds: NDArray[np.int64],
) -> int:
    """Find where each edge type starts in each column of one node type.

    `expected` has a row for each edge type that may occur, by rising id: the id, and its sources' range.
    Returns the first edge that does not fit them, or -1.
    """
    at = 0
    for node in range(len(indptr) - 1):
        edge = indptr[node]
        for slot in range(len(expected)):
            bounds[at] = edge
            at += 1
            while edge < indptr[node + 1] and type_per_edge[edge] == expected[slot, 0]:
                if not expected[slot, 1] <= indices[edge] < expected[slot, 2]:
                    return int(edge)
                edge += 1
        if edge < indptr[node + 1]:
            return int(edge)
    bounds[at] = indptr[len(indptr) - 1]
    return -1


@kernel
def write_edge_list(
    offsets: NDArray[np.int64], sources: NDArray[Any], first: int, edge_list: NDArray[np.int64], at: int
) -> None:
    """Write the columns, the nodes from `first` on, to `edge_list[:, at:]`, sources above targets."""
    above, below = edge_list[0, at:], edge_list[1, at:]
    for edge in range(len(sources)):
        above[edge] = sources[edge]
    for column in range(len(offsets) - 1):
        for edge in range(offsets[column], offsets[column + 1]):
            below[np.uint64(edge)] = first + column
