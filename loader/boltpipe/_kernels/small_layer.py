"""A small layer in one call, because going through Python between its kernels costs more than they do."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from boltpipe._kernels.compaction import SORT_FROM, read_sources, rename_edges, renumber_by_hash
from boltpipe._kernels.draws import random_bits
from boltpipe._kernels.machine import helper, kernel
from boltpipe._kernels.picks import locate, pick_distinct, split_by_type
from boltpipe._kernels.transpose import write_edge_list

Ids = NDArray[Any]
Int64s = NDArray[np.int64]

# Past this many nodes and edges, the buffers are worth reusing.
SMALL = 8192
# Where one call saves several. From `SORT_FROM` on, the long way numbers the nodes differently.
FAIRLY_SMALL = SORT_FROM - 1
# Python's own constants would have each kernel compiled once more, for that very value.
_ONE: Any = np.int64(1)
_NO: Any = np.False_


@kernel
def sample_small_layer(
    key: int, indptr: Int64s, indices: Ids, names: Int64s, known: Ids, first: int, fanout: int
) -> tuple[bool, Ids, Ids, Ids, Ids]:
    """Uniform picks without replacement, for the nodes `known[first:]` of a graph without types.

    Returns whether the graph was valid, and the offsets, edges, sources and rows. `names` may be empty.
    """
    nodes = known[first:]
    spans, offsets = np.empty(2 * len(nodes), np.int64), np.empty(len(nodes) + 1, np.int64)
    total = locate(indptr, _ONE, _ONE, len(indices), nodes, fanout, _NO, spans, offsets)
    if total < 0:
        return False, offsets, spans, nodes, nodes
    edges, sources = np.empty(total, np.int64), np.empty(total, nodes.dtype)
    pick_distinct(key, spans, offsets, edges)
    if not read_sources(indices, _ONE - 1, len(indptr) - 1, edges, sources):
        return False, offsets, spans, nodes, nodes
    if len(names):
        rename_edges(names, edges)
    rows = np.empty(len(known) + total + 1, nodes.dtype)
    bits = _table_bits(len(rows))
    count = renumber_by_hash(known, sources, rows, np.empty(1 << bits, np.int64), bits)
    return True, offsets, edges, sources, rows[:count]


@kernel
def sample_small_subgraph(
    key: int, indptr: Int64s, indices: Ids, names: Int64s, seeds: Ids, fanouts: Int64s, room: int
) -> tuple[bool, Int64s, Int64s, Int64s, Int64s]:
    """Several layers, each of which expands only the new nodes, as one list of at most `room` edges.

    Returns whether the graph was valid, the nodes, the edge list, its ids, and the counts of each hop's nodes
    and then of its edges.
    """
    hops, nodes, first, total = len(fanouts), seeds, _ONE - 1, _ONE - 1
    ends, ids = np.empty((2, room), np.int64), np.empty(room, np.int64)
    counts = np.empty(2 * hops + 1, np.int64)
    counts[0] = len(seeds)
    for hop in range(hops):
        own_key: Any = np.int64(random_bits(key, hop + 1) >> np.uint64(1))  # as `derive` gives it
        valid, offsets, edges, sources, rows = sample_small_layer(
            own_key, indptr, indices, names, nodes, first, fanouts[hop]
        )
        if not valid:
            return False, counts, ends, ids, counts
        write_edge_list(offsets, sources, first, ends, total)
        for at in range(len(edges)):
            ids[total + at] = edges[at]
        counts[hop + 1], counts[hops + 1 + hop] = len(rows) - len(nodes), len(edges)
        nodes, first, total = rows, len(nodes), total + len(edges)
    wide, edge_list = np.empty(len(nodes), np.int64), np.empty((2, total), np.int64)
    for at in range(len(nodes)):
        wide[at] = nodes[at]
    for at in range(total):
        edge_list[0, at], edge_list[1, at] = ends[0, at], ends[1, at]
    return True, wide, edge_list, ids[:total], counts


@kernel
def sample_small_typed_layer(
    key: int,
    bounds: Int64s,
    indices: Ids,
    names: Int64s,
    groups: Int64s,
    members: Int64s,
    readers: Int64s,
    type_offsets: Int64s,
    known: Ids,
    sizes: Int64s,
    room: int,
) -> tuple[bool, Int64s, Int64s, Int64s, Ids, Ids]:
    """The same for a graph with types, with at most `room` picks.

    A row of `groups` is its first bound, stride, width, target type and fanout, and `members` are the
    groups' relations in turn. A row of `readers` is a relation and its source type. `known` holds the nodes
    type after type, and `sizes` their counts and then the first to expand of each. The second result cuts up
    the others: a start and a stop for each relation's offsets, then edges, then sources, and for each type's
    rows.
    """
    types, relations = len(type_offsets) - 1, len(members)
    starts, columns = np.empty(types + 1, np.int64), 0
    starts[0] = 0
    for kind in range(types):
        starts[kind + 1] = starts[kind] + sizes[kind]
    for group in range(len(groups)):
        columns += groups[group, 2] * (sizes[groups[group, 3]] - sizes[types + groups[group, 3]] + 1)
    cuts, offsets = np.empty((3 * relations + types, 2), np.int64), np.zeros(columns, np.int64)
    edges, sources = np.empty(room, np.int64), np.empty(room, known.dtype)
    rows = np.empty(len(known) + room + 1, known.dtype)
    spans, mixed = np.empty(2 * len(known), np.int64), np.empty(len(known) + 1 + room, np.int64)

    member = column = total = 0
    for group in range(len(groups)):
        base, stride, width, target = groups[group, 0], groups[group, 1], groups[group, 2], groups[group, 3]
        nodes = known[starts[target] + sizes[types + target] : starts[target + 1]]
        length = len(nodes) + 1
        own = offsets[column : column + width * length]
        laid = own if width == 1 else mixed[:length]
        count = locate(bounds[base:], stride, width, len(indices), nodes, groups[group, 4], _NO, spans, laid)
        if count < 0:
            return False, cuts, offsets, edges, sources, rows
        picked = edges[total : total + count] if width == 1 else mixed[length : length + count]
        pick_distinct(key ^ members[member], spans, laid, picked)
        if width > 1:
            split_by_type(bounds[base:], nodes, laid, picked, own, edges[total : total + count])
        for _ in range(width):
            number, count = members[member], offsets[column + length - 1]
            cuts[number, 0], cuts[number, 1] = column, column + length
            cuts[relations + number, 0], cuts[relations + number, 1] = total, total + count
            member, column, total = member + 1, column + length, total + count

    reader = read = filled = 0
    for kind in range(types):
        first, lowest = read, type_offsets[kind]
        while reader < relations and readers[reader, 1] == kind:
            number = readers[reader, 0]
            picked = edges[cuts[relations + number, 0] : cuts[relations + number, 1]]
            if not read_sources(indices, lowest, type_offsets[kind + 1] - lowest, picked, sources[read:]):
                return False, cuts, offsets, edges, sources, rows
            cuts[2 * relations + number, 0], cuts[2 * relations + number, 1] = read, read + len(picked)
            reader, read = reader + 1, read + len(picked)
        nodes = known[starts[kind] : starts[kind + 1]]
        bits = _table_bits(len(nodes) + read - first + 1)
        count = renumber_by_hash(
            nodes, sources[first:read], rows[filled:], np.empty(1 << bits, np.int64), bits
        )
        cuts[3 * relations + kind, 0], cuts[3 * relations + kind, 1] = filled, filled + count
        filled += count
    if len(names):
        rename_edges(names, edges[:total])
    return True, cuts, offsets, edges, sources, rows


@helper
def _table_bits(entries: int) -> Any:
    bits = np.int64(1)
    while 1 << bits < 2 * entries:
        bits += 1
    return bits
