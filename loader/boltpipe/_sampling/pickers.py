"""The ways to choose among the edges of columns: uniformly, by weight, or by LABOR."""

from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray

from boltpipe import _checks
from boltpipe._buffers import BufferPool
from boltpipe._graph import FusedCSCSamplingGraph
from boltpipe._kernels import bans, labor, picks, weighted
from boltpipe._sampling.weights import NO_WEIGHTS, Weights, as_weights, check_weights, stored_weights
from boltpipe._storage import Stored

Int64s = NDArray[np.int64]

INT64 = np.dtype(np.int64)
_FLOAT64 = np.dtype(np.float64)
NO_EDGES = np.empty(0, np.int64)
CHANGED = "the graph's {} was changed after the graph was built, and is no longer valid"


class Columns(NamedTuple):
    """The edges to choose among. Only the first `watched` columns have any that are `banned`."""

    spans: Int64s
    offsets: Int64s
    banned: Int64s
    watched: int


class Picker:
    """Picks uniformly, or in proportion to the edge attribute `prob_name`."""

    def __init__(self, graph: FusedCSCSamplingGraph, replace: bool, prob_name: str | None) -> None:
        _checks.instance("graph", graph, FusedCSCSamplingGraph)
        self.graph, self.pool = graph, BufferPool()
        self._replace, self._prob_name = bool(replace), prob_name
        self.is_plain = not replace and prob_name is None
        if prob_name is not None:
            check_weights(graph, prob_name)
        for stored in (graph._indptr, graph._indices, *graph._attributes.values()):
            stored.use_huge_pages()

    def checksum(self) -> int:
        return 0 if self._prob_name is None else stored_weights(self.graph, self._prob_name).checksum()

    def pick(
        self,
        key: int,
        salt: int,
        bounds: Int64s,
        stride: int,
        width: int,
        nodes: NDArray[Any],
        fanout: int,
        banned: Int64s = NO_EDGES,
        watched: int = 0,
    ) -> tuple[Int64s, Int64s]:
        """The offsets of each node's picks, and their places in `indices`. `salt` differs within a layer."""
        replace = self._replace and fanout >= 0
        spans, offsets = self.pool.empty(2 * len(nodes), INT64), self.pool.empty(len(nodes) + 1, INT64)
        num_edges = self.graph.total_num_edges
        total = picks.locate(bounds, stride, width, num_edges, nodes, fanout, replace, spans, offsets)
        if total < 0:
            raise ValueError(CHANGED.format("csc_indptr"))
        check_layer_size(total, len(nodes))
        edges = self.pool.empty(total, INT64)
        total = self._choose(key, salt, replace, Columns(spans, offsets, banned, watched), edges)
        if total < 0:
            assert self._prob_name is not None
            check_weights(self.graph, self._prob_name)
            raise ValueError(f"edge attribute {self._prob_name!r} holds a weight that is out of range")
        return offsets, edges[:total]

    def _choose(self, key: int, salt: int, replace: bool, columns: Columns, edges: Int64s) -> int:
        spans, offsets, banned, watched = columns
        if self._prob_name is not None:
            longest = int(spans[1::2].max(initial=0))
            taken, tree = np.zeros(longest, np.uint8), self.pool.empty(2 * longest, _FLOAT64)
            arguments: Any = *self._weights(), replace, *columns, taken, tree, edges
            return weighted.pick_weighted(key ^ salt, *arguments)
        total = bans.leave_out(banned, watched, replace, spans, offsets) if watched else len(edges)
        (picks.pick_with_replacement if replace else picks.pick_distinct)(key ^ salt, spans, offsets, edges)
        if watched:
            bans.step_over(banned, watched, spans, offsets, edges)
        return total

    def _weights(self) -> Weights:
        return (
            NO_WEIGHTS if self._prob_name is None else as_weights(stored_weights(self.graph, self._prob_name))
        )


class LaborPicker(Picker):
    def __init__(self, graph: FusedCSCSamplingGraph, replace: bool, prob_name: str | None) -> None:
        super().__init__(graph, replace, prob_name)
        self.is_plain = False
        repeats, last_seen = (
            np.zeros(graph.total_num_edges, np.uint8),
            np.zeros(graph.total_num_nodes, np.int32),
        )
        labor.mark_repeats(graph._indptr.array(), graph._indices.array(), last_seen, repeats)
        self._repeats = Stored(torch.from_numpy(repeats), fixed=True)

    def _choose(self, key: int, salt: int, replace: bool, columns: Columns, edges: Int64s) -> int:
        # Without the salt, so that the edge types of a layer agree on their sources too.
        longest = int(columns.spans[1::2].max(initial=0))
        ranks, places = self.pool.empty(longest, _FLOAT64), self.pool.empty(longest, INT64)
        arguments: Any = (
            *self._weights(),
            replace,
            *columns,
            np.zeros(longest, np.uint8),
            ranks,
            places,
            edges,
        )
        return labor.pick_shared(key, self.graph._indices.array(), self._repeats.array(), *arguments)


def check_layer_size(edges: int, nodes: int) -> None:
    if edges + nodes > _checks.MAX_BATCH:
        raise ValueError(
            f"a layer would hold {edges} edges into {nodes} nodes, past the limit of "
            f"{_checks.MAX_BATCH} together: lower the batch size or the fanouts"
        )
