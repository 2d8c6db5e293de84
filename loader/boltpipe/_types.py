"""The types of a graph's nodes and edges, and where the edges of each type lie in its columns."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from boltpipe import _checks
from boltpipe._kernels.transpose import bound_types


def edge_type_name(edge_type: Any) -> str:
    """`"src:relation:dst"`, from that or from a tuple of the three."""
    parts = edge_type.split(":") if isinstance(edge_type, str) else edge_type
    if not (isinstance(parts, list | tuple) and len(parts) == 3 and all(map(is_type_name, parts))):
        raise ValueError(f'an edge type is written "src:relation:dst", not {edge_type!r}')
    return ":".join(parts)


def is_type_name(name: Any) -> bool:
    return isinstance(name, str) and bool(name) and ":" not in name


def by_edge_type(label: str, values: Any) -> dict[str, Any]:
    _checks.instance(label, values, Mapping)
    named = {edge_type_name(edge_type): value for edge_type, value in values.items()}
    if len(named) != len(values):
        raise ValueError(f"{label} names an edge type twice")
    return named


@dataclass(frozen=True)
class Relation:
    """An edge type, between node types by their numbers. It is the `slot`th type in a target's column."""

    name: str
    number: int
    source: int
    target: int
    slot: int


@dataclass(frozen=True)
class Types:
    """The nodes of type `t` run from `offsets[t]` to `offsets[t + 1]`. `incoming[t]` lead into them.

    Node `v` of that type has its edges of slot `s` from `bounds[t][v * len(incoming[t]) + s]` to the next
    bound. `outgoing[t]` are the numbers of the relations from type `t`, as the user ordered them.
    """

    nodes: list[str]
    offsets: list[int]
    relations: dict[str, Relation]
    incoming: list[list[Relation]]
    outgoing: list[list[int]]
    bounds: list[NDArray[np.int64]]
    all_bounds: NDArray[np.int64]  # of which `bounds` are the parts

    def count(self, node_type: int) -> int:
        return self.offsets[node_type + 1] - self.offsets[node_type]

    def node_type(self, name: Any) -> int:
        if name not in self.nodes:
            raise KeyError(f"the graph has no node type {name!r}; it has {self.nodes}")
        return self.nodes.index(name)

    def relation(self, name: Any) -> Relation:
        if name not in self.relations:
            raise KeyError(f"the graph has no edge type {name!r}; it has {list(self.relations)}")
        return self.relations[name]


def one_type(indptr: NDArray[np.int64]) -> Types:
    """A graph without types, as one with a type of each kind."""
    relation = Relation("", 0, 0, 0, 0)
    return Types([""], [0, len(indptr) - 1], {"": relation}, [[relation]], [[0]], [indptr], indptr)


def read_types(
    indptr: NDArray[np.int64],
    indices: NDArray[Any],
    offsets: list[int],
    type_per_edge: NDArray[np.int32],
    node_type_to_id: Mapping[str, int],
    edge_type_to_id: Mapping[str, int],
) -> Types:
    """Check GraphBolt's description of a graph's types against its columns."""
    nodes = _in_order_of_ids("node_type_to_id", node_type_to_id)
    if bad := [name for name in nodes if not is_type_name(name)]:
        raise ValueError(f"a node type is a name without a colon, not {bad[0]!r}")
    if (
        len(offsets) != len(nodes) + 1
        or offsets != sorted(offsets)
        or offsets[0]
        or offsets[-1] != len(indptr) - 1
    ):
        raise ValueError(
            f"node_type_offset must rise from 0 to {len(indptr) - 1} in {len(nodes) + 1} entries, "
            f"but is {offsets}"
        )
    edge_type_to_id = by_edge_type("edge_type_to_id", edge_type_to_id)
    names, relations = _in_order_of_ids("edge_type_to_id", edge_type_to_id), {}
    sizes = dict(zip(nodes, np.diff(offsets).tolist(), strict=True))
    room = sum(sizes.get(name.split(":")[2], 0) for name in names) + len(nodes)
    _checks.integer("the number of nodes times the edge types into each", room, 0, _checks.MAX_TYPED_COLUMNS)
    types = Types(nodes, offsets, {}, [[] for _ in nodes], [[] for _ in nodes], [], np.empty(room, np.int64))
    for number, name in enumerate(names):
        source, target = map(types.node_type, name.split(":")[::2])
        relations[name] = Relation(name, number, source, target, len(types.incoming[target]))
        types.incoming[target].append(relations[name])
    for name in edge_type_to_id:
        types.relations[name] = relations[name]
        types.outgoing[relations[name].source].append(relations[name].number)

    at = 0
    for target, incoming in enumerate(types.incoming):
        expected = np.array(
            [(each.number, *offsets[each.source : each.source + 2]) for each in incoming], np.int64
        )
        bounds = types.all_bounds[at : (at := at + types.count(target) * len(incoming) + 1)]
        columns = indptr[offsets[target] : offsets[target + 1] + 1]
        if (edge := bound_types(columns, indices, type_per_edge, expected.reshape(-1, 3), bounds)) >= 0:
            source = np.searchsorted(offsets, indices[edge], "right") - 1
            raise ValueError(
                f"edge {edge} runs from a node of type {nodes[source]!r} to one of type {nodes[target]!r}, "
                f"and has the type {names[type_per_edge[edge]]!r}: type_per_edge must fit each edge's ends, "
                "and must not decrease within a column"
            )
        bounds.flags.writeable = False
        types.bounds.append(bounds)
    types.all_bounds.flags.writeable = False
    return types


def _in_order_of_ids(label: str, ids: Mapping[str, int]) -> list[str]:
    _checks.instance(label, ids, Mapping)
    _checks.integer(f"the number of types in {label}", len(ids), 1, _checks.MAX_TYPES)
    if set(ids.values()) != set(range(len(ids))):
        raise ValueError(
            f"{label} must give each of the ids 0 to {len(ids) - 1} to one type, but is {dict(ids)}"
        )
    return sorted(ids, key=ids.__getitem__)
