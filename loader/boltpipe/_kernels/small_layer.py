"""A small layer in one call, because going through Python between its kernels costs more than they do."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from boltpipe._kernels.compaction import read_sources, renumber_by_hash
from boltpipe._kernels.machine import kernel
from boltpipe._kernels.picks import locate, pick_distinct

Ids = NDArray[Any]

# Past this many nodes and edges, the buffers are worth reusing.
SMALL = 8192


@kernel
def sample_small_layer(
    key: int, indptr: NDArray[np.int64], indices: Ids, nodes: Ids, fanout: int
) -> tuple[bool, Ids, Ids, Ids, Ids]:
    """Uniform picks without replacement: whether the graph was valid, offsets, edges, sources and rows."""
    spans, offsets = np.empty(2 * len(nodes), np.int64), np.empty(len(nodes) + 1, np.int64)
    replace: Any = np.bool_(False)  # a literal would compile `locate` once more
    total = locate(indptr, len(indices), nodes, fanout, replace, spans, offsets)
    if total < 0:
        return False, offsets, spans, nodes, nodes
    edges, sources = np.empty(total, np.int64), np.empty(total, nodes.dtype)
    pick_distinct(key, spans, offsets, edges)
    if not read_sources(indices, len(indptr) - 1, edges, sources):
        return False, offsets, spans, nodes, nodes
    rows = np.empty(len(nodes) + total + 1, nodes.dtype)
    bits: Any = np.int64(1)
    while 1 << bits < 2 * len(rows):
        bits += 1
    count = renumber_by_hash(nodes, sources, rows, np.empty(1 << bits, np.int64), bits)
    return True, offsets, edges, sources, rows[:count]
