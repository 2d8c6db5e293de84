"""PyG's kind of batch: one subgraph for all layers, in which each node is expanded once."""

import copy
from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from torch_geometric.data import Data, HeteroData
from torch_geometric.sampler import NumNeighbors

from boltpipe import _checks
from boltpipe._edge_lists import from_edges
from boltpipe._kernels.draws import derive
from boltpipe._kernels.transpose import write_edge_list
from boltpipe._sampling import hops
from boltpipe._sampling.pickers import INT64, NO_EDGES, Picker
from boltpipe._sampling.seeds import Ids
from boltpipe._storage import as_tensor
from boltpipe._types import Relation
from boltpipe.pyg._attributes import Attributes

# Narrow ids halve the memory that sampling reads. A batch has PyG's int64 all the same.
NODE_DTYPE = np.dtype(np.int32)
NO_NODES = np.empty(0, NODE_DTYPE)


class Subgraphs:
    """Samples from a `Data` or a `HeteroData`. A `Data` has one node type and one edge type, both None."""

    def __init__(
        self, data: Any, num_neighbors: Any, replace: bool, weight_attr: str | None, pinned: bool
    ) -> None:
        if not isinstance(data, Data | HeteroData):
            raise TypeError(f"data must be a Data or a HeteroData, not {type(data).__name__}")
        self.is_typed, self._pinned = isinstance(data, HeteroData), pinned
        self.node_types: list[Any] = data.node_types if self.is_typed else [None]
        self.edge_types: list[Any] = data.edge_types if self.is_typed else [None]
        node_stores, edge_stores = data.node_stores, data.edge_stores
        self.counts = [_count(name, store) for name, store in zip(self.node_types, node_stores, strict=True)]
        self.graph = self._build(edge_stores, weight_attr)
        self._picker = Picker(self.graph, replace, weight_attr)
        types = self.graph._types()
        self.relations = list(types.relations.values())
        self._plans = [hops.Plan(types, each) for each in self._fanouts(num_neighbors)]
        self._of_nodes = [Attributes(store) for store in node_stores]
        self._of_edges = [Attributes(store) for store in edge_stores] if self.is_typed else []

    def node_type(self, name: Any) -> int:
        if name not in self.node_types:
            raise KeyError(f"the data has no node type {name!r}; it has {self.node_types}")
        return self.node_types.index(name)

    def _build(self, stores: list[Any], weight_attr: str | None) -> Any:
        edges, weights = {}, {}
        for number, (name, store) in enumerate(zip(self.edge_types, stores, strict=True)):
            # By number, since PyG's names may hold a colon.
            source, target = (self.node_type(name[0]), self.node_type(name[-1])) if name else (0, 0)
            own, ends = f"{source}:{number}:{target}", edge_list(store).numpy()
            label = f"the edge_index of {name}" if name else "edge_index"
            _checks.ids_below(label, ends[0], self.counts[source])
            _checks.ids_below(label, ends[1], self.counts[target])
            edges[own] = ends.astype(NODE_DTYPE)
            if weight_attr is not None:
                weights[own] = store[weight_attr] if weight_attr in store else torch.ones(ends.shape[1])
        if weight_attr is not None and not any(weight_attr in store for store in stores):
            raise ValueError(f"weight_attr is {weight_attr!r}, but no edges have that attribute")
        if self.is_typed:
            attributes = {weight_attr: weights} if weight_attr is not None else {}
            counts = {str(number): count for number, count in enumerate(self.counts)}
            return from_edges(edges, num_nodes=counts, edge_attributes=attributes)
        attributes = {weight_attr: weights["0:0:0"]} if weight_attr is not None else {}
        return from_edges(*edges["0:0:0"], self.counts[0], edge_attributes=attributes)

    def _fanouts(self, given: Any) -> list[list[int]]:
        """For each hop from the seeds outwards, a number for each edge type."""
        if not isinstance(given, NumNeighbors):
            if not isinstance(given, list | tuple | Mapping):
                raise TypeError(f"num_neighbors must be a list with a number for each hop, not {given!r}")
            given = NumNeighbors(given)
        if not self.is_typed and isinstance(given.values, Mapping):
            raise TypeError("num_neighbors must be a list for a Data, which has no edge types")
        # A copy, because it remembers its answer.
        given = NumNeighbors(given.values, given.default)
        by_type = given.get_values(self.edge_types) if self.is_typed else {None: given.values}
        lists = [by_type[name] for name in self.edge_types]
        _checks.integer("the number of hops", len(lists[0]), 0, _checks.MAX_LAYERS)
        return [
            [_checks.integer("an entry of num_neighbors", each, -1, _checks.MAX_BATCH) for each in hop]
            for hop in zip(*lists, strict=True)
        ]

    def sample(self, data: Any, key: int, seeds: list[Ids]) -> Any:
        """A shallow copy of `data` that holds the neighbourhood of `seeds`, which are by node type."""
        nodes, firsts, steps = seeds, [0] * len(seeds), []
        for depth, plan in enumerate(self._plans):
            if self.is_typed:
                hop = hops.hop(self._picker, derive(key, depth), nodes, firsts, plan)
            else:
                offsets, edges, sources, rows = hops.plain_hop(
                    self._picker, derive(key, depth), nodes[0], firsts[0], plan
                )
                hop = hops.Hop([offsets], [edges], [sources], [rows])
            steps.append((firsts, hop))
            nodes, firsts = hop.rows, [len(each) for each in nodes]

        batch = copy.copy(data)
        of_nodes = [self._nodes(kind, seeds[kind], nodes[kind], steps) for kind in range(len(nodes))]
        of_edges = [
            self._edges(relation, store, nodes, steps)
            for relation, store in zip(self.relations, data.edge_stores, strict=True)
        ]
        if not self.is_typed:
            self._fill(self._of_nodes[0], data.stores[0], batch.stores[0], of_nodes[0] | of_edges[0])
            return batch
        stores = data.node_stores + data.edge_stores, batch.node_stores + batch.edge_stores
        for parts in zip(self._of_nodes + self._of_edges, *stores, of_nodes + of_edges, strict=True):
            self._fill(*parts)
        return batch

    def _nodes(
        self, kind: int, seeds: Ids, nodes: Ids, steps: list[tuple[list[int], hops.Hop]]
    ) -> dict[str, Any]:
        ids, counts, before = self._picker.pool.empty(len(nodes), INT64), [len(seeds)], len(seeds)
        ids[:] = nodes
        for _, hop in steps:
            counts.append(len(hop.rows[kind]) - before)
            before += counts[-1]
        return {"n_id": torch.from_numpy(ids), "num_sampled_nodes": counts}

    def _edges(
        self, relation: Relation, store: Any, nodes: list[Ids], steps: list[tuple[list[int], hops.Hop]]
    ) -> dict[str, Any]:
        number, pool = relation.number, self._picker.pool
        parts = [hop.edges[number] for _, hop in steps]
        counts = [len(each) for each in parts]
        total, at = sum(counts), 0
        ids = torch.from_numpy(np.concatenate(parts or [NO_EDGES], out=pool.empty(total, INT64)))
        ends = pool.empty(2 * total, INT64).reshape(2, total)
        for (firsts, hop), count in zip(steps, counts, strict=True):
            if count:
                write_edge_list(hop.offsets[number], hop.sources[number], firsts[relation.target], ends, at)
                at += count
        made, held = {"e_id": ids, "num_sampled_edges": counts}, store._mapping
        if "edge_index" in held or "adj_t" not in held:
            device = held["edge_index"].device if "edge_index" in held else None
            made["edge_index"] = (
                torch.from_numpy(ends) if device in (None, _CPU) else torch.from_numpy(ends).to(device)
            )
        if "adj_t" in held:
            size = len(nodes[relation.target]), len(nodes[relation.source])
            indptr = np.append(0, np.bincount(ends[1], minlength=size[0]).cumsum())
            values = held["adj_t"].values()
            structure = (torch.from_numpy(each).to(values.device) for each in (indptr, ends[0]))
            values = values.index_select(0, ids.to(values.device))
            made["adj_t"] = torch.sparse_csr_tensor(
                *structure, values, size + values.shape[1:], check_invariants=False
            )
        return made

    def _fill(self, attributes: Attributes, source: Any, store: Any, made: dict[str, Any]) -> None:
        nodes, edges, held = made.get("n_id"), made.get("e_id"), store._mapping
        # As in PyG, the data's own `n_id` and `e_id` win over ours.
        held.update(made | attributes.select(source, nodes, edges, self._pinned))
        for name, ids in (("num_nodes", nodes), ("num_edges", edges)):
            if name in held and ids is not None:
                held[name] = len(ids)
        if not self.is_typed:
            held.pop("batch", None)


_CPU = torch.device("cpu")


def _count(name: Any, store: Any) -> int:
    if store.num_nodes is None:
        raise ValueError(
            f"the number of nodes is unknown: set {f'data[{name!r}]' if name else 'data'}.num_nodes"
        )
    return _checks.integer("the number of nodes", store.num_nodes, 0, _checks.MAX_NODES)


def edge_list(store: Any) -> torch.Tensor:
    """A store's edges as sources above targets, in the order of their ids."""
    if "adj" in store:
        raise ValueError("boltpipe.pyg does not support data.adj: give edge_index or adj_t")
    if "adj_t" in store:
        matrix = store["adj_t"]
        if not isinstance(matrix, torch.Tensor) or matrix.layout != torch.sparse_csr or "edge_index" in store:
            raise ValueError(
                "adj_t must be a CSR tensor of torch's, in place of edge_index: "
                "use ToSparseTensor(layout=torch.sparse_csr)"
            )
        targets = torch.repeat_interleave(matrix.crow_indices().diff().cpu())
        return torch.stack([matrix.col_indices().cpu(), targets])
    return pairs_of(
        "edge_index", store["edge_index"] if "edge_index" in store else torch.empty(2, 0, dtype=torch.int64)
    )


def pairs_of(label: str, given: Any) -> torch.Tensor:
    tensor = given.as_tensor() if hasattr(given, "as_tensor") else given  # PyG's EdgeIndex
    tensor = as_tensor(label, tensor).cpu()
    if tensor.ndim != 2 or len(tensor) != 2:
        raise ValueError(f"{label} must have the shape (2, N), not {tuple(tensor.shape)}")
    return torch.from_numpy(_checks.id_array(label, tensor))
