"""Graphs from lists of edges."""

import itertools
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from boltpipe import _checks
from boltpipe._graph import ORIGINAL_EDGE_ID, FusedCSCSamplingGraph, id_vector
from boltpipe._kernels.transpose import order_by_target
from boltpipe._types import by_edge_type

Ends = tuple[NDArray[Any], NDArray[Any]]


def from_edges(
    src: Any, dst: Any = None, num_nodes: Any = None, *, edge_attributes: Mapping[str, Any] | None = None
) -> FusedCSCSamplingGraph:
    """Build a graph with an edge from each `src[i]` to `dst[i]`, whose id is `i`.

    Give `num_nodes` if the highest nodes may have no edges. Attributes are in the order of the list.
    For a graph with types, `src` is `{edge type: (src, dst)}`, `num_nodes` is a dict by node type, and each
    attribute is a dict by edge type. Ids then count from 0 within each type.
    """
    if isinstance(src, Mapping):
        if dst is not None:
            raise TypeError("with edges by type, give the numbers of nodes as num_nodes={...}, and no dst")
        graph = _with_types(by_edge_type("the edges", src), {} if num_nodes is None else num_nodes)
    else:
        graph = _without_types(_ends("", src, dst), num_nodes)
    graph._listed = True
    for name, values in (edge_attributes or {}).items():
        graph.add_edge_attribute(name, values)
    return graph


def _without_types(ends: Ends, num_nodes: Any) -> FusedCSCSamplingGraph:
    num_nodes = max(map(_count, ends)) if num_nodes is None else num_nodes
    num_nodes = _checks.integer("the number of nodes", num_nodes, 0, _checks.MAX_NODES)
    _checks.ids_below("src", ends[0], num_nodes)
    _checks.ids_below("dst", ends[1], num_nodes)
    indptr, order = _columns(ends[1], num_nodes)
    graph = FusedCSCSamplingGraph(indptr, ends[0][order], edge_attributes={ORIGINAL_EDGE_ID: order})
    graph._ids_are_places = bool((ends[1][1:] >= ends[1][:-1]).all())
    return graph


def _with_types(given: dict[str, Any], num_nodes: Mapping[str, int]) -> FusedCSCSamplingGraph:
    _checks.instance("num_nodes", num_nodes, Mapping)
    _checks.integer("the number of edge types", len(given), 1, _checks.MAX_TYPES)
    edges, counts = {}, dict(num_nodes)
    for name, pair in given.items():
        if not hasattr(pair, "__len__") or len(pair) != 2:
            raise ValueError(f"the edges of {name!r} must be a pair (src, dst)")
        edges[name] = _ends(f" of {name!r}", *pair)
        for node_type, ids in zip(name.split(":")[::2], edges[name], strict=True):
            if node_type not in num_nodes:
                counts[node_type] = max(counts.get(node_type, 0), _count(ids))
    sizes = [
        _checks.integer(f"the number of {name!r} nodes", n, 0, _checks.MAX_NODES)
        for name, n in counts.items()
    ]
    offsets = [0, *itertools.accumulate(sizes)]
    _checks.integer("the number of nodes", offsets[-1], 0, _checks.MAX_NODES)
    lowest = dict(zip(counts, offsets, strict=False))

    starts = np.cumsum([0, *(len(sources) for sources, _ in edges.values())])
    dtype = np.result_type(np.int32, *(sources.dtype for sources, _ in edges.values() if len(sources)))
    joined = np.empty((2, starts[-1]), dtype)
    for start, (name, ends) in zip(starts, edges.items(), strict=False):
        for row, node_type in enumerate(name.split(":")[::2]):
            _checks.ids_below(f"{('src', 'dst')[row]} of {name!r}", ends[row], counts[node_type])
            joined[row, start : start + len(ends[row])] = np.add(ends[row], lowest[node_type], dtype=np.int64)
    # The sort is stable, so each column keeps the order of the types.
    indptr, order = _columns(joined[1], offsets[-1])
    kinds: Any = np.arange(len(edges), dtype=np.uint8 if len(edges) <= 256 else np.int32).repeat(
        np.diff(starts)
    )[order]
    return FusedCSCSamplingGraph(
        indptr,
        joined[0][order],
        edge_attributes={ORIGINAL_EDGE_ID: order - starts[kinds]},
        node_type_offset=offsets,
        type_per_edge=kinds,
        node_type_to_id={name: number for number, name in enumerate(counts)},
        edge_type_to_id={name: number for number, name in enumerate(edges)},
    )


def _ends(where: str, src: Any, dst: Any) -> Ends:
    sources, targets = id_vector(f"src{where}", src).numpy(), id_vector(f"dst{where}", dst).numpy()
    if len(sources) != len(targets):
        raise ValueError(f"src{where} has {len(sources)} entries, but dst has {len(targets)}")
    return sources, targets


def _count(ids: NDArray[Any]) -> int:
    return max(int(ids.max()), 0) + 1 if len(ids) else 0


def _columns(targets: NDArray[Any], num_nodes: int) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    indptr, order = np.zeros(num_nodes + 2, np.int64), np.empty(len(targets), np.int64)
    order_by_target(targets, indptr, order)
    return indptr[:-1], order
