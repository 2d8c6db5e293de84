"""Check that with fanout -1 boltpipe's batches equal GraphBolt's, tensor for tensor.

PYTHONPATH=loader PEERS/env_dgl/bin/python benchmarks/loader/equal_to_graphbolt.py
"""

from collections.abc import Iterator
from typing import Any

import dataset
import dgl.graphbolt
import torch

import boltpipe

NODES = 20_000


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


if __name__ == "__main__":
    main()
