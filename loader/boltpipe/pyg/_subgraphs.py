"""PyG's kind of batch: one subgraph for all layers, in which each node is expanded once."""

import itertools
import operator
from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from torch_geometric.data import Data, HeteroData
from torch_geometric.sampler import NumNeighbors

from boltpipe import _checks
from boltpipe._edge_lists import from_edges
from boltpipe._kernels.draws import derive
from boltpipe._kernels.small_layer import FAIRLY_SMALL, sample_small_subgraph
from boltpipe._kernels.transpose import write_edge_list
from boltpipe._sampling import hops
from boltpipe._sampling.pickers import INT64, Int64s, Picker
from boltpipe._sampling.seeds import Ids
from boltpipe.pyg._stores import Attributes, edge_list, put_edges, shallow_copy

# Narrow ids halve the memory that sampling reads. A batch has PyG's int64 all the same.
NODE_DTYPE = np.dtype(np.int32)
NO_NODES = np.empty(0, NODE_DTYPE)

Held = dict[str, Any]
# For each node type its nodes, for each edge type its edge list and ids, and how many of them each hop added.
Sampled = tuple[list[tuple[Int64s, list[int]]], list[tuple[Int64s, Int64s, list[int]]]]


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
        fanouts = self._fanouts(num_neighbors)
        self._plans = [hops.Plan(types, each) for each in fanouts]
        self._attributes = [Attributes() for _ in node_stores + edge_stores]
        # The most that a seed can have, or 0 where no one call can sample it.
        self._edges_of_a_seed, self._plain_fanouts = 0, np.array([each[0] for each in fanouts], np.int64)
        if self._picker.is_plain and not self.is_typed and (self._plain_fanouts >= 0).all():
            self._edges_of_a_seed = sum(itertools.accumulate(self._plain_fanouts.tolist(), operator.mul))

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
                weights[own] = weights[own][:, 0] if np.shape(weights[own])[1:] == (1,) else weights[own]
        if weight_attr is not None and not any(weight_attr in store for store in stores):
            raise ValueError(f"weight_attr is {weight_attr!r}, but no edges have that attribute")
        attributes = {weight_attr: weights} if weight_attr is not None else {}
        if self.is_typed:
            counts = {str(number): count for number, count in enumerate(self.counts)}
            return from_edges(edges, num_nodes=counts, edge_attributes=attributes)
        sources, targets = edges["0:0:0"]
        return from_edges(
            sources,
            targets,
            self.counts[0],
            edge_attributes={name: each["0:0:0"] for name, each in attributes.items()},
        )

    def _fanouts(self, given: Any) -> list[list[int]]:
        """For each hop from the seeds outwards, a number for each edge type."""
        given = given.tolist() if isinstance(given, np.ndarray | torch.Tensor) else given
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

    def sample(self, data: Any, key: int, seeds: list[Ids]) -> tuple[Any, list[Held], list[Held]]:
        """A copy of `data` with the neighbourhood of `seeds`, and its attributes by node and by edge type."""
        nodes, edges = self._in_one_call(key, seeds[0]) or self._hop_by_hop(key, seeds)
        batch = shallow_copy(data)
        mappings = [store._mapping for store in self._stores(batch)]
        of_nodes, of_edges = mappings[: len(nodes)], mappings[len(nodes) :]
        for held, (ids, counts) in zip(of_nodes, nodes, strict=True):
            held["n_id"], held["num_sampled_nodes"] = torch.from_numpy(ids), counts
            if "num_nodes" in held:
                held["num_nodes"] = len(ids)
        for held, relation, (ends, ids, counts) in zip(of_edges, self.relations, edges, strict=True):
            held["e_id"], held["num_sampled_edges"] = torch.from_numpy(ids), counts
            put_edges(held, ends, ids, (len(nodes[relation.target][0]), len(nodes[relation.source][0])))

        # Last, because the data's own `n_id` and `e_id` win over ours, as in PyG.
        if self.is_typed:
            stores = self._stores(data)
            chosen = [ids for ids, _ in nodes] + [ids for _, ids, _ in edges]
            for attributes, store, ids, held in zip(
                self._attributes, stores, chosen, of_nodes + of_edges, strict=True
            ):
                attributes.select(store, ids, ids, self._pinned, held)
        else:
            self._attributes[0].select(data._store, nodes[0][0], edges[0][1], self._pinned, of_nodes[0])
            of_nodes[0].pop("batch", None)
        return batch, of_nodes, of_edges

    def _stores(self, data: Any) -> list[Any]:
        """By name, since a store that is deleted and set again moves to the end."""
        if not self.is_typed:
            return [data._store] * 2
        known = data._node_store_dict | data._edge_store_dict
        own = [known.pop(name, None) for name in self.node_types + self.edge_types]
        if any(store is None for store in own) or any(map(len, known.values())):
            raise ValueError("the data has other node or edge types than it had when the loader was made")
        return own

    def _in_one_call(self, key: int, seeds: Ids) -> Sampled | None:
        """The same as `_hop_by_hop`, if the batch is small and plain."""
        room = len(seeds) * self._edges_of_a_seed
        if not 0 < room <= FAIRLY_SMALL:
            return None
        arrays = hops.plain_arrays(self.graph)
        valid, nodes, ends, ids, counts = sample_small_subgraph(
            key, *arrays, seeds, self._plain_fanouts, room
        )
        sizes, split = counts.tolist(), len(self._plans) + 1
        return ([(nodes, sizes[:split])], [(ends, ids, sizes[split:])]) if valid else None

    def _hop_by_hop(self, key: int, seeds: list[Ids]) -> Sampled:
        picker, nodes, steps = self._picker, seeds, []
        sizes = [[0] * len(seeds), [len(each) for each in seeds]]
        for depth, plan in enumerate(self._plans):
            if self.is_typed:
                hop = hops.hop(picker, derive(key, depth), nodes, sizes[-2], plan)
            else:
                parts = hops.plain_hop(
                    picker, hops.plain_arrays(self.graph), derive(key, depth), nodes[0], sizes[-2][0], plan
                )
                hop = hops.Hop(*([part] for part in parts))
            nodes = hop.rows
            steps.append(hop)
            sizes.append([len(each) for each in nodes])

        sampled: Sampled = [], []
        for kind, narrow in enumerate(nodes):
            wide = picker.pool.empty(len(narrow), INT64)
            wide[:] = narrow
            sampled[0].append(
                (wide, [after[kind] - before[kind] for before, after in itertools.pairwise(sizes)])
            )
        for relation in self.relations:
            number, at = relation.number, 0
            counts = [len(hop.edges[number]) for hop in steps]
            ids = picker.pool.empty(sum(counts), INT64)
            ends = picker.pool.empty(2 * len(ids), INT64).reshape(2, len(ids))
            for hop, firsts, count in zip(steps, sizes, counts, strict=False):
                if count:
                    write_edge_list(
                        hop.offsets[number], hop.sources[number], firsts[relation.target], ends, at
                    )
                    ids[at : (at := at + count)] = hop.edges[number]
            sampled[1].append((ends, ids, counts))
        return sampled


def _count(name: Any, store: Any) -> int:
    if name is not None and store.num_nodes is None and not len(store):
        return 0
    if store.num_nodes is None:
        raise ValueError(
            f"the number of nodes is unknown: set {f'data[{name!r}]' if name else 'data'}.num_nodes"
        )
    return _checks.integer("the number of nodes", store.num_nodes, 0, _checks.MAX_NODES)
