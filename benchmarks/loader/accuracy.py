"""Train models that are written for PyG on its loaders and on boltpipe.pyg's, and compare their accuracy.

PYTHONPATH=loader PEERS/env_pyg/bin/python benchmarks/loader/accuracy.py

The graphs are generated, and noisy enough that no model gets everything right.
"""

import argparse
import statistics
from collections.abc import Callable
from typing import Any

import torch
import torch_geometric
from torch.nn import functional
from torch_geometric.data import Data, HeteroData
from torch_geometric.nn import GraphSAGE, RGCNConv, Sequential, to_hetero
from torch_geometric.transforms import RandomLinkSplit, ToUndirected

import boltpipe.pyg

NODES, CLASSES, FEATURES, EPOCHS = 4000, 8, 16, 3
LABELS = torch.arange(NODES) % CLASSES


def features(signal: float) -> torch.Tensor:
    return signal * torch.randn(CLASSES, FEATURES)[LABELS] + torch.randn(NODES, FEATURES)


def edges(degree: int, faithful: float, shift: int = 0) -> torch.Tensor:
    """A share of the edges comes from the class that is `shift` above the target's. The rest is noise."""
    src, dst = torch.randint(NODES, (2, NODES * degree))
    related = src - LABELS[src] + (LABELS[dst] + shift) % CLASSES
    return torch.stack([torch.where(torch.rand(len(src)) < faithful, related, src), dst])


def fit(model: Any, train: Any, test: Any, predict: Callable[[Any], tuple[Any, Any]]) -> float:
    """`predict` gives a batch's scores for each class, and its labels."""
    optimizer = torch.optim.Adam(model.parameters(), lr=0.01)
    for _ in range(EPOCHS):
        for batch in train:
            optimizer.zero_grad()
            functional.cross_entropy(*predict(batch)).backward()
            optimizer.step()
    with torch.no_grad():
        return float(
            torch.cat([scores.argmax(1) == labels for scores, labels in map(predict, test)]).float().mean()
        )


def node_loaders(loaders: Any, data: Any, node_type: str | None = None) -> list[Any]:
    parts = torch.arange(NODES).tensor_split(2)
    return [
        loaders.NeighborLoader(
            data, [8, 8], (node_type, part) if node_type else part, batch_size=128, shuffle=True
        )
        for part in parts
    ]


def graphsage(loaders: Any) -> float:
    data, model = Data(features(0.25), edges(12, 0.5), y=LABELS), GraphSAGE(FEATURES, 32, 2, CLASSES)

    def predict(batch: Any) -> Any:
        return model(batch.x, batch.edge_index)[: batch.batch_size], batch.y[: batch.batch_size]

    return fit(model, *node_loaders(loaders, data), predict)


def rgcn(loaders: Any) -> float:
    """Each relation points at another class, so the model must tell them apart."""
    parts = [edges(4, 0.8, shift) for shift in range(3)]
    kinds = torch.arange(3).repeat_interleave(4 * NODES)
    data = Data(features(0.3), torch.cat(parts, 1), y=LABELS, edge_type=kinds)
    layers = [
        (RGCNConv(FEATURES, 32, 3), "x, e, t -> x"),
        torch.nn.ReLU(),
        (RGCNConv(32, CLASSES, 3), "x, e, t -> x"),
    ]
    model = Sequential("x, e, t", layers)

    def predict(batch: Any) -> Any:
        return model(batch.x, batch.edge_index, batch.edge_type)[: batch.batch_size], batch.y[
            : batch.batch_size
        ]

    return fit(model, *node_loaders(loaders, data), predict)


def typed_data() -> HeteroData:
    data = HeteroData({"paper": {"x": features(0.15), "y": LABELS}, "author": {"x": features(0.4)}})
    data["author", "writes", "paper"].edge_index = edges(8, 0.8, 1)
    data["paper", "cites", "paper"].edge_index = edges(4, 0.4)
    return ToUndirected()(data)


def rgcn_on_hetero_data(loaders: Any) -> float:
    data = typed_data()
    model = to_hetero(GraphSAGE(FEATURES, 32, 2, CLASSES), data.metadata())

    def predict(batch: Any) -> Any:
        count = batch["paper"].batch_size
        return model(batch.x_dict, batch.edge_index_dict)["paper"][:count], batch["paper"].y[:count]

    return fit(model, *node_loaders(loaders, data, "paper"), predict)


def link_prediction(loaders: Any) -> float:
    writes = "author", "writes", "paper"
    split = RandomLinkSplit(
        0,
        0.2,
        disjoint_train_ratio=0.3,
        add_negative_train_samples=False,
        edge_types=writes,
        rev_edge_types=("paper", "rev_writes", "author"),
    )
    train, _, test = split(typed_data())
    model = to_hetero(GraphSAGE(FEATURES, 32, 2), train.metadata())

    def loader(data: Any, **options: Any) -> Any:
        seeds = data[writes]
        return loaders.LinkNeighborLoader(
            data, [8, 8], (writes, seeds.edge_label_index), seeds.edge_label, batch_size=128, **options
        )

    def predict(batch: Any) -> Any:
        h, (authors, papers) = model(batch.x_dict, batch.edge_index_dict), batch[writes].edge_label_index
        scores = (h["author"][authors] * h["paper"][papers]).sum(1)
        return torch.stack([torch.zeros_like(scores), scores], 1), batch[writes].edge_label.long()

    return fit(model, loader(train, neg_sampling_ratio=1.0, shuffle=True), loader(test), predict)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument(
        "--seeds", type=int, default=8, help="each gives both loaders the same graph and model"
    )
    seeds = range(parser.parse_args().seeds)
    torch.set_num_threads(1)
    print("| model | PyG | boltpipe.pyg | difference, with its standard error |\n|---|---|---|---|")
    for task in (graphsage, rgcn, rgcn_on_hetero_data, link_prediction):
        scores = []
        for seed in seeds:
            for loaders in (torch_geometric.loader, boltpipe.pyg):
                torch_geometric.seed_everything(seed)
                scores.append(100 * task(loaders))
        theirs, ours = scores[::2], scores[1::2]
        gaps = [a - b for a, b in zip(ours, theirs, strict=True)]
        gap = f"{statistics.mean(gaps):+.1f} ± {statistics.stdev(gaps) / len(gaps) ** 0.5:.1f}"
        print(
            f"| {task.__name__} | {statistics.mean(theirs):.1f}% | {statistics.mean(ours):.1f}% | {gap} |",
            flush=True,
        )


if __name__ == "__main__":
    main()
