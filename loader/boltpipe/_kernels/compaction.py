"""Renumber node ids from 0: in the order in which they first appear, or for a large layer by id."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from boltpipe._buffers import BufferPool
from boltpipe._kernels.machine import helper, kernel, lowest_bit, prefetch

Ids = NDArray[Any]

_AHEAD = 32
_SPREAD = 0x9E3779B97F4A7C15
_UNSEEN = 2**32 - 1
_UINT32, _UINT64, _INT64 = np.dtype(np.uint32), np.dtype(np.uint64), np.dtype(np.int64)
# These two decide the order of a layer's nodes, and so the batches that a seed gives. They must never change.
SORT_FROM = 1 << 15
_SPARSEST_SORTED = 32


@kernel
def copy_below(ids: Ids, bound: int, out: Ids) -> int:
    """Copy `ids`, perhaps to a narrower dtype. Returns the place of the first outside [0, bound), or -1."""
    for i in range(len(ids)):
        node = ids[i]
        if node < 0 or node >= bound:
            return i
        out[i] = node
    return -1


@kernel
def read_sources(indices: Ids, lowest: int, num_nodes: int, edges: NDArray[np.int64], out: Ids) -> bool:
    """`out = indices[edges] - lowest`. Returns whether every edge, and every node that it names, exists."""
    last = len(edges) - 1
    for i in range(len(edges)):
        prefetch(indices, edges[np.uint64(min(i + 2 * _AHEAD, last))])
        edge = np.uint64(edges[i])
        if edge >= np.uint64(len(indices)):
            return False
        node = indices[edge] - lowest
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
def _renumber_by_table(known: Ids, ids: Ids, nodes: Ids, table: NDArray[np.uint32]) -> int:
    for entry in range(len(table)):
        table[entry] = _UNSEEN
    count = len(known)
    for back in range(count):
        i = np.uint64(count - 1 - back)  # backwards, so that the first of a repeated node wins
        nodes[i] = known[i]
        table[np.uint64(known[i])] = i
    last = len(ids) - 1
    for at in range(len(ids)):
        prefetch(table, ids[np.uint64(min(at + _AHEAD, last))])
        node = ids[at]
        # About half of the ids are new, so a branch here would be mispredicted all the time.
        number = min(int(table[np.uint64(node)]), count)
        table[np.uint64(node)] = number
        nodes[np.uint64(count)] = node
        ids[at] = number
        count += int(number == count)
    return count


@kernel
def _renumber_by_id(
    known: Ids, ids: Ids, nodes: Ids, table: NDArray[np.uint32], present: NDArray[np.uint64]
) -> int:
    """`present` has a bit for each node. Only the entries of `table` that are written here are read."""
    one, low, high = np.uint64(1), np.uint64(63), np.uint64(6)
    for place in range(len(present)):
        present[place] = 0
    for at in range(len(ids)):
        node = np.uint64(ids[at])
        present[node >> high] |= one << (node & low)
    count = len(known)
    for back in range(count):
        i = np.uint64(count - 1 - back)  # backwards, so that the first of a repeated node wins
        nodes[i] = known[i]
        node = np.uint64(known[i])
        table[node] = i
        present[node >> high] &= ~(one << (node & low))
    for place in range(len(present)):
        word = present[place]
        while word:
            node = np.uint64(64 * place + lowest_bit(word))
            nodes[np.uint64(count)], table[node] = node, count
            count += 1
            word &= word - one
    last = len(ids) - 1
    for at in range(len(ids)):
        prefetch(table, ids[np.uint64(min(at + _AHEAD, last))])
        ids[at] = table[np.uint64(ids[at])]
    return count


@helper
def _home(node: int, bits: int) -> Any:
    return (np.uint64(node) * np.uint64(_SPREAD)) >> np.uint64(64 - bits)


@helper
def _find(slots: NDArray[np.int64], bits: int, node: int) -> Any:
    """The slot that holds `node`, or the empty one where it belongs."""
    at = _home(node, bits)
    while (slots[at] >= 0) & (slots[at] >> 32 != node):
        at = (at + np.uint64(1)) & np.uint64(len(slots) - 1)
    return at


@kernel
def renumber_by_hash(known: Ids, ids: Ids, nodes: Ids, slots: NDArray[np.int64], bits: int) -> int:
    """A slot holds a node in its upper half and the node's number in its lower half, or -1."""
    for i in range(len(slots)):
        slots[i] = -1
    count = len(known)
    for i in range(count - 1, -1, -1):
        node = nodes[i] = known[i]
        slots[_find(slots, bits, node)] = (node << 32) | i
    last = len(ids) - 1
    for i in range(len(ids)):
        prefetch(slots, _home(ids[np.uint64(min(i + _AHEAD, last))], bits))
        node = ids[i]
        at = _find(slots, bits, node)
        number = min(slots[at] & _UNSEEN, count)
        slots[at] = (node << 32) | number
        nodes[np.uint64(count)] = node
        ids[i] = number
        count += int(number == count)
    return count


@kernel
def renumber_in_order(ids: Ids, order: Ids, nodes: Ids) -> int:
    """Number the distinct `ids` in the `order` that sorts them. Returns how many there are."""
    count = 0
    for at in order:
        if count == 0 or nodes[count - 1] != ids[at]:
            nodes[count] = ids[at]
            count += 1
        ids[at] = count - 1
    return count


def compact(known: Ids, ids: Ids, num_nodes: int, pool: BufferPool, may_sort: bool = False) -> Ids:
    """Return `known` followed by the other nodes of `ids`, and turn `ids` into places in that array.

    Both hold ids below `num_nodes`. Repeats in `known` stay, and `ids` points to the first of them.
    """
    most = len(known) + min(len(ids), num_nodes)
    nodes = pool.empty(most + 1, ids.dtype)
    if may_sort and len(ids) >= max(SORT_FROM, num_nodes // _SPARSEST_SORTED):
        # The next layer and the features are then read in rising order, which memory and disks serve faster.
        table, present = pool.empty(num_nodes, _UINT32), pool.empty(num_nodes // 64 + 1, _UINT64)
        return nodes[: _renumber_by_id(known, ids, nodes, table, present)]
    # A table of every node is the quicker way, until clearing it costs more than the batch does.
    if num_nodes <= 24 * (most + 1):
        return nodes[: _renumber_by_table(known, ids, nodes, pool.empty(num_nodes, _UINT32))]
    bits = (2 * most + 1).bit_length()
    return nodes[: renumber_by_hash(known, ids, nodes, pool.empty(1 << bits, _INT64), bits)]


def load_kernels(dtype: np.dtype[Any]) -> None:
    """Run what a batch may need, so that forked workers inherit it compiled."""
    for num_nodes in (1, 1000):
        compact(np.empty(0, dtype), np.empty(0, dtype), num_nodes, BufferPool())
    compact(np.empty(0, dtype), np.zeros(SORT_FROM, dtype), 1, BufferPool(), may_sort=True)
    for seeds in (np.int32, np.int64):
        copy_below(np.empty(0, seeds), 0, np.empty(0, dtype))
