"""The loaders of `contenders.py` on the graph with types. The seeds are papers."""

from typing import Any

import torch

Edges = dict[tuple[str, str, str], torch.Tensor]


def as_columns(edges: Edges, x: dict[str, Any]) -> Any:
    import boltpipe

    narrow = {name: ends.int() for name, ends in edges.items()}
    return boltpipe.from_edges(narrow, num_nodes={name: len(rows) for name, rows in x.items()})


def datapipes(library: Any, items_by_type: Any, edges: Edges, x: dict[str, Any], **options: int) -> Any:
    ours = as_columns(edges, x)
    graph = library.fused_csc_sampling_graph(
        ours.csc_indptr.int(),
        ours.indices,
        node_type_offset=ours.node_type_offset.int(),
        type_per_edge=ours.type_per_edge,
        node_type_to_id=ours.node_type_to_id,
        edge_type_to_id=ours.edge_type_to_id,
    )
    store = library.BasicFeatureStore({("node", name, "x"): library.TorchBasedFeature(x[name]) for name in x})
    items = items_by_type(
        {"paper": library.ItemSet(torch.arange(len(x["paper"]), dtype=torch.int32), names="seeds")}
    )

    def build(size: int, fanouts: list[int], fetch: bool) -> Any:
        by_type = [torch.full((len(edges),), each) for each in fanouts]
        pipe = library.ItemSampler(items, size, shuffle=True, drop_last=True).sample_neighbor(graph, by_type)
        loader = library.DataLoader(
            pipe.fetch_feature(store, {name: ["x"] for name in x}) if fetch else pipe, **options
        )
        return loader, lambda batch: (
            batch.input_nodes["paper"],
            sum(map(len, batch.input_nodes.values())),
            sum(len(csc.indices) for layer in batch.sampled_subgraphs for csc in layer.sampled_csc.values()),
            batch.node_features["paper", "x"] if fetch else None,
        )

    return build


def boltpipe(threads: int, *data: Any) -> Any:
    import boltpipe

    return "this checkout", datapipes(boltpipe, boltpipe.HeteroItemSet, *data, num_threads=threads)


def graphbolt(threads: int, *data: Any) -> Any:
    import dgl.graphbolt

    return dgl.__version__, datapipes(dgl.graphbolt, dgl.graphbolt.ItemSetDict, *data)


def dgl_dataloading(threads: int, edges: Edges, x: dict[str, Any]) -> Any:
    import dgl

    dtype = torch.int32 if threads == 1 else torch.int64
    counts = {name: len(rows) for name, rows in x.items()}
    graph = dgl.heterograph({name: tuple(ends) for name, ends in edges.items()}, counts, dtype).formats("csc")

    def build(size: int, fanouts: list[int], fetch: bool) -> Any:
        sampler, seeds = (
            dgl.dataloading.NeighborSampler(fanouts),
            {"paper": torch.arange(counts["paper"], dtype=dtype)},
        )
        loader = dgl.dataloading.DataLoader(
            graph, seeds, sampler, batch_size=size, shuffle=True, drop_last=True
        )

        def batches() -> Any:
            for nodes, _, blocks in loader:
                yield (
                    nodes,
                    blocks,
                    {name: x[name].index_select(0, ids) for name, ids in nodes.items() if fetch},
                )

        return batches, lambda batch: (
            batch[0]["paper"],
            sum(map(len, batch[0].values())),
            sum(block.num_edges() for block in batch[1]),
            batch[2].get("paper"),
        )

    return dgl.__version__, build


def pyg_loaders(library: Any, edges: Edges, x: dict[str, Any], **options: int) -> Any:
    from torch_geometric.data import HeteroData

    def build(size: int, fanouts: list[int], fetch: bool) -> Any:
        data = HeteroData()
        for name, rows in x.items():
            data[name].update({"x": rows} if fetch else {"num_nodes": len(rows)})
        for name, ends in edges.items():
            data[name].edge_index = ends
        loader = library.NeighborLoader(
            data, fanouts, "paper", batch_size=size, shuffle=True, drop_last=True, is_sorted=True, **options
        )
        return loader, lambda batch: (
            batch["paper"].n_id,
            batch.num_nodes,
            batch.num_edges,
            batch["paper"].get("x"),
        )

    return build


def pyg(threads: int, *data: Any) -> Any:
    import torch_geometric.loader

    return torch_geometric.__version__, pyg_loaders(torch_geometric.loader, *data)


def boltpipe_pyg(threads: int, *data: Any) -> Any:
    import boltpipe.pyg

    return "this checkout", pyg_loaders(boltpipe.pyg, *data, num_workers=0 if threads == 1 else threads)
