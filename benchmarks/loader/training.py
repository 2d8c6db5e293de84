"""Time epochs of one GraphSAGE model on the CPU, fed by PyG's loader and by ours, in interleaved rounds.

PYTHONPATH=loader PEERS/env_pyg/bin/python benchmarks/loader/training.py PEERS

All run in one process, and so with one torch and with glibc's malloc tuned alike.
"""

import argparse
import os
import statistics
import sys
import time
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import dataset
import torch
import torch_geometric
from side_by_side import TUNED_MALLOC
from torch_geometric.data import Data
from torch_geometric.nn import SAGEConv
from torch_geometric.utils import trim_to_layer

import boltpipe as bp
import boltpipe.pyg

SEEDS, BATCH, FANOUTS, HIDDEN, CLASSES = 2048, 512, [10, 10, 10], 128, 16
Forward = Callable[[Any, Any], tuple[torch.Tensor, torch.Tensor]]


def on_one_subgraph(structure: str, trim: bool = False) -> Forward:
    def forward(convs: Any, batch: Any) -> Any:
        x, edges = batch.x, batch[structure]
        for depth, conv in enumerate(convs):
            if trim:
                x, edges, _ = trim_to_layer(depth, batch.num_sampled_nodes, batch.num_sampled_edges, x, edges)
            x = conv(x.relu() if depth else x, edges)
        return x[: batch.batch_size], batch.y[: batch.batch_size]

    return forward


def on_layers(layout: torch.layout) -> Forward:
    def forward(convs: Any, batch: Any) -> Any:
        x = batch.node_features["x"]
        for depth, (conv, layer) in enumerate(zip(convs, batch.sampled_subgraphs, strict=True)):
            x = conv(*layer.to_pyg(x.relu() if depth else x, layout=layout))
        return x, batch.labels

    return forward


def scripts(folder: Path) -> dict[str, tuple[Any, Forward]]:
    indptr, indices, x = map(torch.from_numpy, dataset.load(dataset.prepare(folder)))
    y, seeds = torch.arange(len(x)) % CLASSES, torch.arange(SEEDS)
    data = Data(x, torch.stack([indices.long(), torch.repeat_interleave(indptr.diff())]), y=y)
    matrix = Data(x, y=y, adj_t=torch.sparse_csr_tensor(indptr, indices.long(), torch.ones(len(indices))))
    options = {"num_neighbors": FANOUTS, "input_nodes": seeds, "batch_size": BATCH, "shuffle": True}
    theirs = torch_geometric.loader.NeighborLoader(data, is_sorted=True, **options)
    pipe = (
        bp.ItemSampler(bp.ItemSet((seeds, y[seeds])), BATCH, shuffle=True)
        .sample_neighbor(bp.fused_csc_sampling_graph(indptr, indices), FANOUTS)
        .fetch_feature(bp.BasicFeatureStore({("node", None, "x"): x}), ["x"])
    )
    return {
        "PyG's usual script": (theirs, on_one_subgraph("edge_index")),
        "PyG with trim_to_layer": (theirs, on_one_subgraph("edge_index", trim=True)),
        "boltpipe.pyg, the usual script": (
            boltpipe.pyg.NeighborLoader(data, **options),
            on_one_subgraph("edge_index"),
        ),
        "boltpipe.pyg with adj_t": (boltpipe.pyg.NeighborLoader(matrix, **options), on_one_subgraph("adj_t")),
        "boltpipe, to_pyg": (pipe, on_layers(torch.strided)),
        "boltpipe, to_pyg as CSR": (pipe, on_layers(torch.sparse_csr)),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path, help="where the generated graph is kept")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--threads", type=int, default=2, help="torch's")
    options = parser.parse_args()
    if not TUNED_MALLOC.items() <= os.environ.items():
        os.execve(sys.executable, [sys.executable, *sys.argv], os.environ | TUNED_MALLOC)
    warnings.simplefilter("ignore")
    torch.set_num_threads(options.threads)
    convs = torch.nn.ModuleList(map(SAGEConv, (dataset.FEATURES, HIDDEN, HIDDEN), (HIDDEN, HIDDEN, CLASSES)))
    optimizer, ways = torch.optim.Adam(convs.parameters()), scripts(options.folder)
    seconds: dict[str, list[float]] = {name: [] for name in ways}
    for _ in range(options.rounds + 1):
        for name, (loader, forward) in ways.items():
            start = time.perf_counter()
            for batch in loader:
                optimizer.zero_grad()
                torch.nn.functional.cross_entropy(*forward(convs, batch)).backward()
                optimizer.step()
            seconds[name].append(time.perf_counter() - start)
    print("| script | seconds an epoch | speed over the first | over the second |\n|---|---|---|---|")
    for name, (_, *own) in seconds.items():
        cells = []
        for _, *other in list(seconds.values())[:2]:
            ratios = [a / b for a, b in zip(other, own, strict=True)]
            cells.append(f"{statistics.median(ratios):.2f} ({min(ratios):.2f}-{max(ratios):.2f})")
        print(f"| {name} | {statistics.median(own):.2f} | {' | '.join(cells)} |")


if __name__ == "__main__":
    main()
