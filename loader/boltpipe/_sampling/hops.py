"""One hop: pick edges into some of the nodes so far, and number the nodes that they come from."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from boltpipe._graph import ORIGINAL_EDGE_ID, FusedCSCSamplingGraph
from boltpipe._kernels import bans as ban_kernels
from boltpipe._kernels import compaction, picks
from boltpipe._kernels.small_layer import (
    FAIRLY_SMALL,
    SMALL,
    sample_small_layer,
    sample_small_typed_layer,
)
from boltpipe._sampling.pickers import CHANGED, INT64, NO_EDGES, Int64s, Picker, check_layer_size
from boltpipe._types import Relation, Types

Ids = NDArray[Any]

_NO_NAMES = np.empty(0, np.int64)
_NO_NAMES.flags.writeable = False


class Bans(NamedTuple):
    """The places in `indices` that may not be picked, and how many seeds of each type they can lead to."""

    edges: Int64s
    seeds: list[int]


class Group(NamedTuple):
    """Relations into one node type, side by side in its columns, that share a fanout."""

    relations: list[Relation]
    fanout: int


class Hop(NamedTuple):
    """Offsets, edge ids and sources by the number of the relation, and rows by that of the node type."""

    offsets: list[Int64s]
    edges: list[Int64s]
    sources: list[Ids]
    rows: list[Ids]


class Plan:
    """A hop's fanouts. One number counts a node's edges together; a sequence has one for each relation."""

    def __init__(self, types: Types, fanout: int | Sequence[int]) -> None:
        relations = types.relations.values()
        if isinstance(fanout, int) and fanout > 0:
            self.groups = [Group(incoming, fanout) for incoming in types.incoming if incoming]
        else:
            self.groups = [
                Group([each], fanout if isinstance(fanout, int) else fanout[each.number])
                for each in relations
            ]
        self.is_bounded = all(group.fanout >= 0 for group in self.groups)
        # The most edges that one node of each type can get.
        self.most = [0] * len(types.nodes)
        for group in self.groups:
            self.most[group.relations[0].target] += group.fanout
        # For the kernel of small layers, which says what the columns mean.
        starts = np.cumsum([0, *map(len, types.bounds)])
        self.table = np.array(
            [
                (
                    starts[lead.target] + lead.slot,
                    len(types.incoming[lead.target]),
                    1 + len(rest),
                    lead.target,
                    most,
                )
                for (lead, *rest), most in self.groups
            ],
            np.int64,
        )
        self.members = np.array([each.number for group in self.groups for each in group.relations], np.int64)
        self.readers = np.array(
            [(each, kind) for kind, out in enumerate(types.outgoing) for each in out], np.int64
        )
        self.type_offsets = np.array(types.offsets, np.int64)


def plain_arrays(graph: FusedCSCSamplingGraph) -> tuple[Int64s, Ids, Int64s]:
    """What `plain_hop` reads. Looking it up for each hop would show in the time of a small batch."""
    return graph._indptr.array(), graph._indices.array(), _edge_names(graph)


def plain_hop(
    picker: Picker,
    arrays: tuple[Int64s, Ids, Int64s],
    key: int,
    known: Ids,
    first: int,
    plan: Plan,
    bans: Bans | None = None,
) -> tuple[Ids, ...]:
    """`hop` for a graph without types: its one offsets, edges, sources and rows."""
    (fanout,), count = plan.most, len(known)
    if picker.is_plain and bans is None and fanout >= 0 and count + (count - first) * fanout <= SMALL:
        layer = sample_small_layer(key, *arrays, known, first, fanout)
        if layer[0]:  # otherwise the long way names the fault
            return layer[1:]
    return tuple(part[0] for part in _long_way(picker, key, [known], [first], plan, bans))


def hop(
    picker: Picker, key: int, known: list[Ids], firsts: list[int], plan: Plan, bans: Bans | None = None
) -> Hop:
    """Expand `known[t][firsts[t]:]` of each node type `t`. The rows begin with `known`.

    A small hop takes one call of a kernel, and is the same as it would be the long way.
    """
    if picker.is_plain and bans is None and plan.is_bounded:
        counts = [len(each) for each in known]
        room = sum(
            [(count - first) * most for count, first, most in zip(counts, firsts, plan.most, strict=True)]
        )
        if room + sum(counts) <= FAIRLY_SMALL:
            graph = picker.graph
            valid, cuts, offsets, edges, sources, rows = sample_small_typed_layer(
                key,
                graph._types().all_bounds,
                graph._indices.array(),
                _edge_names(graph),
                plan.table,
                plan.members,
                plan.readers,
                plan.type_offsets,
                np.concatenate(known),
                np.array([*counts, *firsts], np.int64),
                room,
            )
            if valid:
                spans, count = cuts.tolist(), len(plan.members)
                return Hop(
                    [offsets[start:stop] for start, stop in spans[:count]],
                    [edges[start:stop] for start, stop in spans[count : 2 * count]],
                    [sources[start:stop] for start, stop in spans[2 * count : 3 * count]],
                    [rows[start:stop] for start, stop in spans[3 * count :]],
                )
    return _long_way(picker, key, known, firsts, plan, bans)


def _edge_names(graph: FusedCSCSamplingGraph) -> Int64s:
    names = graph._attributes.get(ORIGINAL_EDGE_ID)
    return _NO_NAMES if names is None or graph._ids_are_places else names.array()


def _long_way(
    picker: Picker, key: int, known: list[Ids], firsts: list[int], plan: Plan, bans: Bans | None
) -> Hop:
    graph, pool = picker.graph, picker.pool
    types, indices = graph._types(), graph._indices.array()
    count = len(types.relations)
    result = Hop([NO_EDGES] * count, [NO_EDGES] * count, [NO_EDGES] * count, list(known))
    for group in plan.groups:
        target = group.relations[0].target
        _pick_group(picker, key, types, known[target][firsts[target] :], group, bans, result)
    check_layer_size(sum(map(len, result.edges)), sum(map(len, known)))

    names = _edge_names(graph)
    for source, outgoing in enumerate(types.outgoing):
        lowest, num_nodes = types.offsets[source], types.count(source)
        sources, at = pool.empty(sum(len(result.edges[each]) for each in outgoing), indices.dtype), 0
        for each in outgoing:
            edges = result.edges[each]
            part = result.sources[each] = sources[at : (at := at + len(edges))]
            if not compaction.read_sources(indices, lowest, num_nodes, edges, part):
                raise ValueError(CHANGED.format("indices"))
            if len(names):
                compaction.rename_edges(names, edges)
        if len(sources):
            # Whole neighbourhoods keep GraphBolt's order.
            result.rows[source] = compaction.compact(known[source], sources, num_nodes, pool, plan.is_bounded)
    return result


def _pick_group(
    picker: Picker, key: int, types: Types, nodes: Ids, group: Group, bans: Bans | None, result: Hop
) -> None:
    lead, width = group.relations[0], len(group.relations)
    bounds, stride = types.bounds[lead.target][lead.slot :], len(types.incoming[lead.target])
    banned = () if bans is None else (bans.edges, bans.seeds[lead.target])
    offsets, edges = picker.pick(key, lead.number, bounds, stride, width, nodes, group.fanout, *banned)
    if width == 1:
        result.offsets[lead.number], result.edges[lead.number] = offsets, edges
        return
    by_type, ordered, at = (
        np.zeros((width, len(nodes) + 1), np.int64),
        picker.pool.empty(len(edges), INT64),
        0,
    )
    picks.split_by_type(bounds, nodes, offsets, edges, by_type.reshape(-1), ordered)
    for each, own in zip(group.relations, by_type, strict=True):
        result.offsets[each.number], result.edges[each.number] = own, ordered[at : (at := at + int(own[-1]))]


def load_kernels(picker: Picker, plan: Plan, with_bans: bool) -> None:
    """Run what a batch may need, so that forked workers inherit it compiled."""
    graph = picker.graph
    indices, count = graph._indices.array(), len(plan.most)
    none = np.empty(0, indices.dtype)
    compaction.load_kernels(indices.dtype)
    _long_way(picker, 0, [none] * count, [0] * count, plan, None)
    if graph._typing is None:
        plain_hop(picker, plain_arrays(graph), 0, none, 0, plan)
    else:
        hop(picker, 0, [none] * count, [0] * count, plan)
    if with_bans:
        offsets = np.zeros(1, np.int64)
        ban_kernels.find_edges(indices, 0, NO_EDGES, NO_EDGES, NO_EDGES)
        ban_kernels.leave_out(NO_EDGES, 0, False, NO_EDGES, offsets)
        ban_kernels.step_over(NO_EDGES, 0, NO_EDGES, offsets, NO_EDGES)
