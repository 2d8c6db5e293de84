"""Check that with fanout -1 boltpipe's batches equal GraphBolt's, tensor for tensor.

PYTHONPATH=loader:. PEERS/env_dgl/bin/python benchmarks/loader/equal_to_graphbolt.py
"""

from collections.abc import Iterator
from typing import Any

import dataset
import dgl.graphbolt
import numpy as np
import torch

import boltpipe
from tests.loader.batches import random_typed_graph

NODES, TYPED_GRAPHS = 20_000, 500


def tensors(library: Any, indptr: Any, indices: Any, seeds: Any, exclude: bool) -> Iterator[tuple[str, Any]]:
    names = {"_ORIGINAL_EDGE_ID": torch.arange(len(indices))}  # GraphBolt reports edge ids only with these
    graph = library.fused_csc_sampling_graph(indptr, indices, edge_attributes=names)
    pipe = library.ItemSampler(library.ItemSet(seeds, names="seeds"), 16).sample_neighbor(graph, [-1, -1])
    for batch in pipe.transform(library.exclude_seed_edges) if exclude else pipe:
        yield "input_nodes", batch.input_nodes
        if seeds.ndim == 2:
            yield "compacted_seeds", batch.compacted_seeds
        for layer in batch.sampled_subgraphs:
            yield "indptr", layer.sampled_csc.indptr
            yield "indices", layer.sampled_csc.indices
            for name in ("original_row_node_ids", "original_column_node_ids", "original_edge_ids"):
                yield name, getattr(layer, name)


def typed_tensors(library: Any, graph: Any, seeds: dict[str, Any], exclude: bool) -> dict[Any, list[Any]]:
    """Without the empty ones, which GraphBolt leaves out at times."""
    described = ("node_type_offset", "type_per_edge", "node_type_to_id", "edge_type_to_id", "edge_attributes")
    given = {name: getattr(graph, name) for name in described} | {
        "edge_attributes": dict(graph.edge_attributes)
    }
    graph = library.fused_csc_sampling_graph(graph.csc_indptr, graph.indices.long(), **given)
    by_type = boltpipe.HeteroItemSet if library is boltpipe else library.ItemSetDict
    items = by_type({name: library.ItemSet(each, names="seeds") for name, each in seeds.items()})
    # By type, because with one number for all GraphBolt 2.3.0 can give edges that the graph lacks.
    pipe = library.ItemSampler(items, 100).sample_neighbor(
        graph, [torch.full((len(graph.edge_type_to_id),), -1)] * 2
    )
    (batch,) = list(iter(pipe.transform(library.exclude_seed_edges) if exclude else pipe))
    found = {"input_nodes": batch.input_nodes, "compacted_seeds": batch.compacted_seeds or {}}
    for depth, layer in enumerate(batch.sampled_subgraphs):
        found[f"indptr {depth}"] = {name: csc.indptr[1:] for name, csc in layer.sampled_csc.items()}
        found[f"indices {depth}"] = {name: csc.indices for name, csc in layer.sampled_csc.items()}
        for name in ("original_row_node_ids", "original_column_node_ids", "original_edge_ids"):
            found[f"{name} {depth}"] = getattr(layer, name)
    return {
        (label, name): part.tolist()
        for label, parts in found.items()
        for name, part in parts.items()
        if len(part)
    }


def compare_typed() -> None:
    compared = 0
    for seed in range(TYPED_GRAPHS):
        rng = np.random.default_rng(seed)
        counts, edges = random_typed_graph(rng)
        # GraphBolt forgets the seeds of a type that is no edge type's source.
        edges |= {f"{name}:none:a": np.empty((2, 0), np.int32) for name in counts}
        graph = boltpipe.from_edges(edges, num_nodes=counts)
        nodes = {
            name: torch.from_numpy(rng.permutation(count)[:3]) for name, count in counts.items() if count
        }
        pairs = {name: torch.from_numpy(ends.T[:3]).long() for name, ends in edges.items() if ends.size}
        for seeds, exclude in [(nodes, False), (pairs, False), (pairs, True)][: 3 if pairs else 1]:
            ours, theirs = (
                typed_tensors(library, graph, seeds, exclude) for library in (boltpipe, dgl.graphbolt)
            )
            if differing := [key for key in ours | theirs if ours.get(key) != theirs.get(key)]:
                key = differing[0]
                raise SystemExit(f"graph {seed}: {key} differs:\n{ours.get(key)}\n{theirs.get(key)}")
            compared += sum(map(len, ours.values()))
    print(f"{TYPED_GRAPHS} graphs with types: {compared:,} values equal those of GraphBolt {dgl.__version__}")


def main() -> None:
    torch.set_num_threads(1)  # on several threads GraphBolt numbers the nodes in no fixed order
    torch.manual_seed(0)
    indptr, indices = (torch.from_numpy(array).long() for array in dataset.chung_lu(NODES))
    edges = torch.stack([indices, torch.repeat_interleave(indptr.diff())], 1)
    pairs = edges[torch.randperm(len(edges))[:160]]
    for label, seeds, exclude in [
        ("nodes", torch.randperm(NODES)[:800], False),
        ("pairs", pairs, False),
        ("pairs without their edges", pairs, True),
    ]:
        ours, theirs = (
            tensors(library, indptr, indices, seeds, exclude) for library in (boltpipe, dgl.graphbolt)
        )
        compared = 0
        for (name, a), (_, b) in zip(ours, theirs, strict=True):
            if not torch.equal(a.long(), b.long()):
                raise SystemExit(f"{label}: {name} differs:\n{a}\n{b}")
            compared += a.numel()
        print(f"{label}: {compared:,} values equal those of GraphBolt {dgl.__version__}")
    compare_typed()


if __name__ == "__main__":
    main()
