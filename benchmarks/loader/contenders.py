"""One loader in a process of its own, timed on request.

`side_by_side.py` starts this file with each contender's Python. A request is a line of JSON on stdin,
and so is the answer on stdout.
"""

import functools
import json
import sys
import time
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import dataset
import numpy as np
import torch
import typed_contenders

# Given batch size, fanouts and whether to fetch: a loader, or a function that starts an epoch; and a function
# that gives a batch's input nodes, its numbers of nodes and of edges, and those nodes' features or None.
Epochs = Callable[[int, list[int], bool], tuple[Any, Callable[[Any], tuple[Any, int, int, Any]]]]


def datapipes(library: Any, indptr: Any, indices: Any, x: Any, **options: int) -> Epochs:
    """boltpipe and GraphBolt take the very same calls."""
    graph = library.fused_csc_sampling_graph(indptr.int(), indices)
    store = library.BasicFeatureStore({("node", None, "x"): library.TorchBasedFeature(x)})
    items = library.ItemSet(torch.arange(len(x), dtype=torch.int32), names="seeds")

    def build(size: int, fanouts: list[int], fetch: bool) -> Any:
        pipe = library.ItemSampler(items, size, shuffle=True, drop_last=True).sample_neighbor(graph, fanouts)
        loader = library.DataLoader(pipe.fetch_feature(store, ["x"]) if fetch else pipe, **options)
        return loader, lambda batch: (
            batch.input_nodes,
            len(batch.input_nodes),
            sum(len(layer.sampled_csc.indices) for layer in batch.sampled_subgraphs),
            batch.node_features["x"] if fetch else None,
        )

    return build


def boltpipe(threads: int, *arrays: Any) -> tuple[str, Epochs]:
    import boltpipe

    return "this checkout", datapipes(boltpipe, *arrays, num_threads=threads)


def graphbolt(threads: int, *arrays: Any) -> tuple[str, Epochs]:
    import dgl.graphbolt

    return dgl.__version__, datapipes(dgl.graphbolt, *arrays)


def dgl_dataloading(threads: int, indptr: Any, indices: Any, x: Any) -> tuple[str, Epochs]:
    import dgl

    # With int32 ids on several threads, this loader's batches shrink from one to the next.
    dtype = torch.int32 if threads == 1 else torch.int64
    graph = dgl.graph(("csc", (indptr.to(dtype), indices.to(dtype), torch.empty(0, dtype=dtype)))).formats(
        "csc"
    )

    def build(size: int, fanouts: list[int], fetch: bool) -> Any:
        sampler = dgl.dataloading.NeighborSampler(fanouts)
        seeds = torch.arange(len(x), dtype=dtype)
        loader = dgl.dataloading.DataLoader(
            graph, seeds, sampler, batch_size=size, shuffle=True, drop_last=True
        )
        return (
            lambda: (
                (nodes, blocks, x.index_select(0, nodes) if fetch else None) for nodes, _, blocks in loader
            ),
            lambda batch: (batch[0], len(batch[0]), sum(block.num_edges() for block in batch[1]), batch[2]),
        )

    return dgl.__version__, build


def pyg_loaders(loader_class: Any, indptr: Any, indices: Any, x: Any, **options: Any) -> Epochs:
    """boltpipe.pyg and PyG take the very same calls."""
    from torch_geometric.data import Data

    edges = torch.stack([indices.long(), torch.repeat_interleave(indptr.diff())])
    if loader_class.__name__ == "LinkNeighborLoader":
        options |= {"edge_label_index": edges[:, ::20].contiguous(), "neg_sampling_ratio": 1.0}

    def build(size: int, fanouts: list[int], fetch: bool) -> Any:
        data = Data(x=x if fetch else None, edge_index=edges, num_nodes=len(x))
        loader = loader_class(
            data, fanouts, batch_size=size, shuffle=True, drop_last=True, is_sorted=True, **options
        )
        return loader, lambda batch: (batch.n_id, len(batch.n_id), batch.edge_index.shape[1], batch.x)

    return build


def pyg(threads: int, *arrays: Any, loader: str = "NeighborLoader") -> tuple[str, Epochs]:
    import torch_geometric.loader

    return torch_geometric.__version__, pyg_loaders(getattr(torch_geometric.loader, loader), *arrays)


def boltpipe_pyg(threads: int, *arrays: Any, loader: str = "NeighborLoader") -> tuple[str, Epochs]:
    import boltpipe.pyg

    workers = 0 if threads == 1 else threads
    return "this checkout", pyg_loaders(getattr(boltpipe.pyg, loader), *arrays, num_workers=workers)


def plain_copy(threads: int, indptr: Any, indices: Any, x: Any) -> tuple[str, Epochs]:
    """No loader: one contiguous copy, into a warm buffer, of as many bytes as a batch's features."""
    _, real = boltpipe(1, indptr, indices, x)

    def build(size: int, fanouts: list[int], fetch: bool) -> Any:
        sample = iter(real(size, fanouts, False)[0])
        rows = round(np.mean([len(next(sample).input_nodes) for _ in range(20)]))
        out, ids = torch.from_numpy(np.zeros((rows, x.shape[1]), np.float32)), torch.arange(len(x))

        def epoch() -> Any:
            for start in range(0, len(x) - rows, rows):
                np.copyto(out.numpy(), x.numpy()[start : start + rows])
                yield ids[start : start + rows], rows, 0, out

        return epoch, tuple

    return f"NumPy {np.__version__}", build


def endless(loader: Any) -> Iterator[Any]:
    while True:
        yield from loader if hasattr(loader, "__iter__") else loader()


def measure(batches: Iterator[Any], describe: Any, seconds: float, ahead: int, x: Any) -> dict[str, float]:
    # A loader that works ahead has done so while the others ran: those batches must not count.
    warm = time.perf_counter() + seconds / 10
    for _ in range(ahead):
        next(batches)
    sizes = []
    while time.perf_counter() < warm or not sizes:
        ids, *counts, rows = describe(next(batches))
        sizes.append(counts)
    if rows is not None and not torch.equal(rows[::97], x[ids[::97].long()]):
        raise AssertionError("the features do not belong to the batch's nodes")
    del ids, rows
    count, start = 0, time.perf_counter()
    while (elapsed := time.perf_counter() - start) < seconds or count < 2:
        _held = next(batches)  # as a training loop holds one batch while it asks for the next
        count += 1
    time.sleep(0.02 + ahead * elapsed / count)  # work ahead ends before the next turn
    nodes, edges = np.mean(sizes, axis=0)
    return {"rate": count / elapsed, "nodes": nodes, "edges": edges}


def main() -> None:
    """Arguments: the contender's function, its threads, the batches to skip, the data, the workload."""
    warnings.simplefilter("ignore")
    answers, sys.stdout = sys.stdout, sys.stderr
    name, threads, ahead, folder, workload = sys.argv[1:]
    torch.set_num_threads(int(threads))
    if workload == "typed":
        data = [
            {key: torch.from_numpy(each) for key, each in part.items()}
            for part in dataset.load_typed(Path(folder))
        ]
        start, x = getattr(typed_contenders, name), data[1]["paper"]
    else:
        data = [torch.from_numpy(array) for array in dataset.load(Path(folder))]
        start, x = globals()[name], data[2]
        start = functools.partial(start, loader="LinkNeighborLoader") if workload == "links" else start
    version, build = start(int(threads), *data)
    if name == "pyg" and not sys.modules["torch_geometric"].typing.WITH_PYG_LIB:
        raise RuntimeError("PyG's fast sampler, pyg-lib, is missing")
    print(json.dumps({"version": version, "torch": torch.__version__}), file=answers, flush=True)
    cases, streams = dataset.CASES if workload == "nodes" else dataset.TWO_HOP_CASES, {}
    for line in sys.stdin:
        case, fetch, seconds = json.loads(line)
        if (case, fetch) not in streams:
            loader, describe = build(*cases[case], fetch)
            streams = {(case, fetch): endless(loader)}
            next(streams[case, fetch])
        result = measure(streams[case, fetch], describe, seconds, int(ahead), x)
        print(json.dumps(result), file=answers, flush=True)


if __name__ == "__main__":
    main()
