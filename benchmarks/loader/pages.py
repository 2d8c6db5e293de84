"""What huge pages save in a gather from a table that torch allocated.

python benchmarks/loader/pages.py
"""

import statistics
import time

import dataset
import torch

import boltpipe as bp


def seconds(feature: bp.TorchBasedFeature, batches: list[torch.Tensor]) -> float:
    start = time.perf_counter()
    for ids in batches:
        feature.read(ids)
    return time.perf_counter() - start


def main() -> None:
    torch.set_num_threads(1)
    small, huge = (bp.TorchBasedFeature(torch.ones(dataset.NODES, dataset.FEATURES)) for _ in range(2))
    small._stored._has_huge_pages = True  # so that it is left as it is
    seconds(small, [torch.arange(1)])
    print(f"The move took {seconds(huge, [torch.arange(1)]):.2f} s.")
    for rows, count in ((900, 200), (30_000, 8), (395_000, 1)):
        ratios = []
        for _ in range(9):
            batches = [torch.randint(dataset.NODES, (rows,)) for _ in range(count)]
            batches = [batches[0].sort().values] if count == 1 else batches  # as a large layer has them
            ratios.append(seconds(small, batches) / seconds(huge, batches))
        print(f"{rows} rows: {statistics.median(ratios):.2f} times as fast")


if __name__ == "__main__":
    main()
