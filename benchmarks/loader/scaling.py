"""How boltpipe's cost follows the size of the graph, the number of epochs, and its options.

python benchmarks/loader/scaling.py FOLDER
"""

import argparse
import statistics
import time
from pathlib import Path
from typing import Any

import dataset
import numpy as np
import psutil
import torch

import boltpipe as bp

ROUNDS = 7


def build(
    graph: Any, case: str, count: int | None = None, method: str = "sample_neighbor", **options: Any
) -> Any:
    size, fanouts = dataset.CASES[case]
    items = bp.ItemSampler(bp.ItemSet(count or graph.num_nodes), size, shuffle=True, seed=0)
    return getattr(items, method)(graph, fanouts, **options)


def compare(title: str, pipes: dict[str, Any], batches: int) -> None:
    """Interleaved rounds; each pipe's cost is given over the first one's in the same round."""
    seconds: dict[str, list[float]] = {name: [] for name in pipes}
    nodes: dict[str, list[int]] = {name: [] for name in pipes}
    for _ in range(ROUNDS):
        for name, pipe in pipes.items():
            stream = iter(pipe)
            for _ in range(5):
                nodes[name].append(len(next(stream).input_nodes))
            start = time.perf_counter()
            for _ in range(batches):
                next(stream)
            seconds[name].append((time.perf_counter() - start) / batches)
            stream.close()
    print(f"\n{title}; load average {psutil.getloadavg()[0]:.1f}")
    first = next(iter(seconds.values()))
    for name, own in seconds.items():
        ratio = statistics.median(a / b for a, b in zip(own, first, strict=True))
        size = statistics.mean(nodes[name])
        print(f"  {name}: {statistics.median(own) * 1e3:.3f} ms, {ratio:.2f} times; {size:.0f} nodes")


def memory(pipe: Any, **options: int) -> None:
    loader, sizes = bp.DataLoader(pipe, **options), []
    for _ in range(50):
        for _ in loader:
            pass
        family = [psutil.Process(), *psutil.Process().children()]
        sizes.append(sum(process.memory_full_info().pss for process in family) >> 20)
    print(f"  {options}: {[sizes[epoch - 1] for epoch in (5, 10, 25, 50)]} MiB after epochs 5, 10, 25 and 50")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path, help="where the generated graphs are kept")
    folder = parser.parse_args().folder
    torch.set_num_threads(1)
    indptr, indices, x = dataset.load(dataset.prepare(folder))
    rng, count = np.random.default_rng(0), len(indices)
    weights = {
        "even": rng.random(count, np.float32),
        "mask": rng.random(count) < 0.8,
        "log-normal": rng.lognormal(size=count).astype(np.float32),
        "Pareto": 1 / (1 - rng.random(count, np.float32)),
    }
    graph = bp.fused_csc_sampling_graph(indptr, indices, edge_attributes=weights)
    store = bp.BasicFeatureStore({("node", None, "x"): x})

    larger = bp.fused_csc_sampling_graph(*dataset.load(dataset.prepare(folder, 10 * dataset.NODES, 0))[:2])
    for case, batches in (("large", 15), ("small", 2000)):
        compare(
            f"{case} batches, sampled", {"1M nodes": build(graph, case), "10M": build(larger, case)}, batches
        )
    del larger

    labor = {"method": "sample_layer_neighbor"}
    variants: dict[str, Any] = {"uniform": {}, "replace": {"replace": True}}
    variants |= {f"weights: {name}": {"prob_name": name} for name in weights}
    variants |= {
        "LABOR": labor,
        "LABOR, dependent layers": labor | {"layer_dependency": True},
        "LABOR, even weights": labor | {"prob_name": "even"},
    }
    compare("large batches, sampled", {name: build(graph, "large", **v) for name, v in variants.items()}, 3)
    for case, batches in (("large", 15), ("small", 1000)):
        pipe = build(graph, case).fetch_feature(store, ["x"])
        ways = {"plain": pipe, "copy_to": pipe.copy_to("cpu"), "2 workers": bp.DataLoader(pipe, 2)}
        compare(f"{case} batches with features", ways, batches)
        ways["2 workers"].close()

    print("\nmemory of all processes, with 6 large batches an epoch")
    for options in ({}, {"num_threads": 2}, {"num_workers": 2}):
        memory(build(graph, "large", 6 * 1024).fetch_feature(store, ["x"]), **options)


if __name__ == "__main__":
    main()
