"""Renumber node ids from 0, in the order in which they first appear."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from boltpipe._buffers import BufferPool
from boltpipe._kernels.machine import kernel, prefetch

Ids = NDArray[Any]

_AHEAD = 32
_SPREAD = 0x9E3779B97F4A7C15


@kernel
def read_sources(indices: Ids, num_nodes: int, edges: NDArray[np.int64], out: Ids) -> bool:
    """`out = indices[edges]`. Returns whether every edge, and every node that it names, exists."""
    last = len(edges) - 1
    for i in range(len(edges)):
        prefetch(indices, edges[np.uint64(min(i + 2 * _AHEAD, last))])
        edge = np.uint64(edges[i])
        if edge >= np.uint64(len(indices)):
            return False
        node = indices[edge]
        if np.uint64(node) >= np.uint64(num_nodes):
            return False
        out[i] = node
    return True


@kernel
def rename_edges(names: NDArray[np.int64], edges: NDArray[np.int64]) -> None:
    """`edges = names[edges]`, for edges that `read_sources` has accepted."""
    last = len(edges) - 1
    for i in range(len(edges)):
        prefetch(names, edges[np.uint64(min(i + 2 * _AHEAD, last))])
        edges[i] = names[np.uint64(edges[i])]


@kernel
def _renumber_by_table(known: int, nodes: Ids, ids: Ids, table: NDArray[np.int32]) -> int:
    for i in range(known - 1, -1, -1):
        table[np.uint64(nodes[np.uint64(i)])] = i
    count = known
    last = len(ids) - 1
    for i in range(len(ids)):
        prefetch(table, ids[np.uint64(min(i + _AHEAD, last))])
        node = ids[i]
        # About half of the ids are new, so a branch here would be mispredicted all the time.
        number = min(np.int64(np.uint32(table[np.uint64(node)])), np.int64(count))
        table[np.uint64(node)] = number
        nodes[np.uint64(count)] = node
        ids[i] = number
        count += int(number == count)
    return count


@kernel
def _renumber_by_hash(known: int, nodes: Ids, ids: Ids, slots: NDArray[np.int64], bits: int) -> int:
    """A slot holds a node in its upper half and the node's number in its lower half, or -1."""
    shift, mask = np.uint64(64 - bits), np.uint64(len(slots) - 1)
    count = known
    for i in range(-known, len(ids)):
        if 0 <= i + _AHEAD < len(ids):
            prefetch(slots, (np.uint64(ids[i + _AHEAD]) * np.uint64(_SPREAD)) >> shift)
        node = np.int64(nodes[known + i] if i < 0 else ids[i])
        at = (np.uint64(node) * np.uint64(_SPREAD)) >> shift
        while slots[at] >= 0 and slots[at] >> 32 != node:
            at = (at + np.uint64(1)) & mask
        if slots[at] < 0:
            slots[at] = (node << 32) | (known + i if i < 0 else count)
            if i >= 0:
                nodes[count] = node
                count += 1
        if i >= 0:
            ids[i] = slots[at] & 0xFFFFFFFF
    return count


def compact(known: Ids, ids: Ids, num_nodes: int, pool: BufferPool) -> Ids:
    """Return `known` followed by the other nodes of `ids`, and turn `ids` into places in that array.

    Both hold ids below `num_nodes`. Repeats in `known` stay, and `ids` points to the first of them.
    """
    most = len(known) + min(len(ids), num_nodes)
    nodes = pool.empty(most + 1, ids.dtype)
    nodes[: len(known)] = known
    bits = max(2 * most, 2).bit_length()
    # Whichever table is smaller, so that the cost follows the batch and not the graph.
    if num_nodes <= 2 << bits:
        table = pool.empty(num_nodes, np.dtype(np.int32))
        table.fill(-1)
        return nodes[: _renumber_by_table(len(known), nodes, ids, table)]
    slots = pool.empty(1 << bits, np.dtype(np.int64))
    slots.fill(-1)
    return nodes[: _renumber_by_hash(len(known), nodes, ids, slots, bits)]


def load_kernels(dtype: np.dtype[Any]) -> None:
    """Run both ways of compacting, so that forked workers inherit them compiled."""
    for num_nodes in (1, 1000):
        compact(np.empty(0, dtype), np.empty(0, dtype), num_nodes, BufferPool())
