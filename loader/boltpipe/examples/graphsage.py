"""Train GraphSAGE to find the communities of a generated graph.

    python -m boltpipe.examples.graphsage

A node's own features say little about its community, so the model must learn from sampled neighbours.
"""

import argparse
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import torch
from rich.progress import Progress
from torch import nn
from torch.nn import functional

import boltpipe as bp

COMMUNITIES, FEATURES, DEGREE = 10, 32, 15


@dataclass
class Dataset:
    graph: bp.FusedCSCSamplingGraph
    features: bp.BasicFeatureStore
    train: bp.ItemSet
    test: bp.ItemSet


def generate(num_nodes: int) -> Dataset:
    """Node `v` is in community `v % COMMUNITIES`, and four of five edges stay within a community."""
    rng = torch.Generator().manual_seed(0)
    num_nodes -= num_nodes % COMMUNITIES
    labels = torch.arange(num_nodes) % COMMUNITIES
    src, dst = torch.randint(num_nodes, (2, num_nodes * DEGREE), generator=rng)
    within = torch.rand(len(src), generator=rng) < 0.8
    src = torch.where(within, src - labels[src] + labels[dst], src)
    centres = 0.15 * torch.randn(COMMUNITIES, FEATURES, generator=rng)
    x = centres[labels] + torch.randn(num_nodes, FEATURES, generator=rng)
    train, test = torch.randperm(num_nodes, generator=rng).tensor_split([num_nodes * 4 // 5])
    return Dataset(
        bp.from_edges(src.int(), dst.int(), num_nodes),
        bp.BasicFeatureStore({("node", None, "x"): bp.TorchBasedFeature(x)}),
        bp.ItemSet((train, labels[train]), names=("seeds", "labels")),
        bp.ItemSet((test, labels[test]), names=("seeds", "labels")),
    )


def make_loader(data: Dataset, items: bp.ItemSet, device: str, fanout: int = 10) -> bp.DataLoader:
    return bp.DataLoader(
        bp.ItemSampler(items, batch_size=256, shuffle=True, seed=0)
        .sample_neighbor(data.graph, [fanout, fanout])
        .fetch_feature(data.features, node_feature_keys=["x"])
        .copy_to(device)
    )


class SAGELayer(nn.Module):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.own, self.around = nn.Linear(inputs, outputs), nn.Linear(inputs, outputs, bias=False)

    def forward(self, subgraph: bp.SampledSubgraph, x: torch.Tensor) -> Any:
        csc = subgraph.sampled_csc
        mean = functional.embedding_bag(csc.indices.long(), x, csc.indptr[:-1], mode="mean")
        return self.own(x[: len(mean)]) + self.around(mean)


class GraphSAGE(nn.Module):
    def __init__(self, hidden: int = 64) -> None:
        super().__init__()
        self.first, self.second = SAGELayer(FEATURES, hidden), SAGELayer(hidden, COMMUNITIES)

    def forward(self, batch: Any) -> Any:
        outer, inner = batch.sampled_subgraphs
        return self.second(inner, self.first(outer, batch.node_features["x"]).relu())


def train_epoch(model: GraphSAGE, optimizer: torch.optim.Optimizer, batches: Iterable[Any]) -> float:
    """Returns the mean loss."""
    losses = []
    for batch in batches:
        loss: Any = functional.cross_entropy(model(batch), batch.labels)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        losses.append(loss.detach())
    return float(torch.stack(losses).mean())


def accuracy(model: GraphSAGE, batches: Iterable[Any]) -> float:
    with torch.no_grad():
        return float(torch.cat([model(batch).argmax(1) == batch.labels for batch in batches]).float().mean())


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description="Train GraphSAGE on a generated graph with communities.")
    parser.add_argument("--nodes", type=int, default=20_000, help="from 100 to 100,000,000")
    parser.add_argument("--epochs", type=int, default=3)
    parser.add_argument("--fanout", type=int, default=10, help="0 hides the graph from the model")
    parser.add_argument("--device", default="cuda" if torch.cuda.is_available() else "cpu")
    parser.add_argument("--min-accuracy", type=float, default=0.8, help="fail below this")
    options = parser.parse_args(arguments)
    if not 100 <= options.nodes <= 10**8:
        parser.error("--nodes must be from 100 to 100,000,000")

    torch.manual_seed(0)
    data = generate(options.nodes)
    train, test = (
        make_loader(data, items, options.device, options.fanout) for items in (data.train, data.test)
    )
    model = GraphSAGE().to(options.device)
    optimizer = torch.optim.Adam(model.parameters(), lr=0.01)
    with Progress() as progress:
        for epoch in range(1, options.epochs + 1):
            loss = train_epoch(model, optimizer, progress.track(train, description=f"Epoch {epoch}"))
            progress.console.print(f"Epoch {epoch}: loss {loss:.3f}")
    score = accuracy(model, test)
    print(f"Test accuracy {score:.1%} (chance is {1 / COMMUNITIES:.0%})")
    if score < options.min_accuracy:
        raise SystemExit(f"That is below the required {options.min_accuracy:.0%}.")


if __name__ == "__main__":
    main()
