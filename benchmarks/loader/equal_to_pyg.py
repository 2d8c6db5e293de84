"""Check that with fanout -1 the batches of boltpipe.pyg equal PyG's, attribute for attribute.

PYTHONPATH=loader:. PEERS/env_pyg/bin/python benchmarks/loader/equal_to_pyg.py

PyG's sort leaves a node's edges in no fixed order. So batches are compared as they are where the edges come
sorted, and else with their nodes and edges put in the order of their ids.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
import torch_geometric
from torch_geometric.data import HeteroData

import boltpipe.pyg
from tests.loader.batches import random_typed_graph

GRAPHS = 500


def generate(rng: np.random.Generator) -> HeteroData:
    counts, edges = random_typed_graph(rng)
    # pyg-lib 0.4.0 can lose nodes, or give ids out of range, if the seeds' type is no edge type's target.
    edges |= {f"a:none:{name}": np.empty((2, 0), np.int32) for name in counts}
    data = HeteroData()
    for name, count in counts.items():
        data[name].x, data[name].y = torch.randn(count, 3), torch.arange(count)
    for name, ends in edges.items():
        store = data[tuple(name.split(":"))]
        store.edge_index, store.edge_attr = torch.from_numpy(ends).long(), torch.randn(ends.shape[1], 2)
    return data


def cases(data: HeteroData, is_sorted: bool) -> Iterator[tuple[str, tuple[Any, ...]]]:
    flat = data.to_homogeneous()
    for store in (*data.edge_stores, *flat.edge_stores) if is_sorted else ():
        order = store.edge_index[1].argsort(stable=True)
        store.update(
            {name: store[name].index_select(int(name == "edge_index"), order) for name in store.edge_attrs()}
        )
    yield "NeighborLoader", (flat, [-1, -1, -1], torch.rand(flat.num_nodes) < 0.5)
    yield "LinkNeighborLoader", (flat, [-1, -1], None, torch.randn(flat.num_edges))
    for name in {edge_type[2] for edge_type in data.edge_types}:
        yield "NeighborLoader", (data, [-1, -1, -1], (name, torch.randperm(data[name].num_nodes)))
    hops = {name: [-1, -(at % 2), -1] for at, name in enumerate(data.edge_types)}
    yield "LinkNeighborLoader", (data, hops, data.edge_types[0])


def put_in_order(batch: Any) -> None:
    for store in batch.edge_stores:
        ends = [batch[name].n_id for name in store._key[::2]] if store._key else [batch.n_id] * 2
        for name in {"edge_index", "edge_label_index"} & set(store):
            store[name] = torch.stack([ids[row] for ids, row in zip(ends, store[name], strict=True)])
        order = store.e_id.argsort()
        store.edge_index = store.edge_index[:, order]
        store.update({name: store[name][order] for name in {"e_id", "edge_attr", "edge_type"} & set(store)})
    for store in batch.node_stores:
        order = store.n_id.argsort()
        store.update({name: store[name][order] for name in {"n_id", "x", "y", "node_type"} & set(store)})


def contents(batch: Any, is_sorted: bool) -> dict[Any, Any]:
    if not is_sorted:
        put_in_order(batch)
    return {
        (store._key, name): (value.dtype, value.shape, value.tolist()) if torch.is_tensor(value) else value
        for store in batch.stores
        for name, value in store.items()
    }


def main() -> None:
    torch.set_num_threads(1)
    torch.manual_seed(0)
    batches = 0
    for seed in range(GRAPHS):
        is_sorted = seed % 2 == 0
        for name, arguments in cases(generate(np.random.default_rng(seed)), is_sorted):
            loaders = (
                getattr(each, name)(*arguments, batch_size=4, is_sorted=is_sorted)
                for each in (boltpipe.pyg, torch_geometric.loader)
            )
            for pair in zip(*loaders, strict=True):
                ours, theirs = (contents(batch, is_sorted) for batch in pair)
                if differing := [key for key in ours | theirs if ours.get(key) != theirs.get(key)]:
                    key = differing[0]
                    raise SystemExit(
                        f"graph {seed}, {name}: {key} differs:\n{ours.get(key)}\n{theirs.get(key)}"
                    )
                batches += 1
    print(f"{GRAPHS} graphs: {batches:,} batches equal those of PyG {torch_geometric.__version__}")


if __name__ == "__main__":
    main()
