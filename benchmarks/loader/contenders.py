"""One loader in a process of its own, timed on request.

`side_by_side.py` starts this file with each contender's Python. A request is a line of JSON on stdin,
and so is the answer on stdout.
"""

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

# Given batch size, fanouts and whether to fetch: epochs of (input nodes, number of edges, features or None).
Epochs = Callable[[int, list[int], bool], Callable[[], Iterator[tuple[Any, int, Any]]]]


def datapipes(library: Any, indptr: Any, indices: Any, x: Any, **options: int) -> Epochs:
    """boltpipe and GraphBolt take the very same calls."""
    graph = library.fused_csc_sampling_graph(indptr.int(), indices)
    store = library.BasicFeatureStore({("node", None, "x"): library.TorchBasedFeature(x)})
    items = library.ItemSet(torch.arange(len(x), dtype=torch.int32), names="seeds")

    def build(size: int, fanouts: list[int], fetch: bool) -> Any:
        pipe = library.ItemSampler(items, size, shuffle=True, drop_last=True).sample_neighbor(graph, fanouts)
        loader = library.DataLoader(pipe.fetch_feature(store, ["x"]) if fetch else pipe, **options)
        return lambda: (
            (
                batch.input_nodes,
                sum(len(layer.sampled_csc.indices) for layer in batch.sampled_subgraphs),
                batch.node_features["x"] if fetch else None,
            )
            for batch in loader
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
        return lambda: (
            (nodes, sum(block.num_edges() for block in blocks), x.index_select(0, nodes) if fetch else None)
            for nodes, _, blocks in loader
        )

    return dgl.__version__, build


def pyg(threads: int, indptr: Any, indices: Any, x: Any) -> tuple[str, Epochs]:
    import torch_geometric
    from torch_geometric.data import Data
    from torch_geometric.loader import NeighborLoader

    if not torch_geometric.typing.WITH_PYG_LIB:
        raise RuntimeError("PyG's fast sampler, pyg-lib, is missing")
    edges = torch.stack([indices.long(), torch.repeat_interleave(indptr.diff())])

    def build(size: int, fanouts: list[int], fetch: bool) -> Any:
        data = Data(x=x if fetch else None, edge_index=edges, num_nodes=len(x))
        loader = NeighborLoader(data, fanouts, batch_size=size, shuffle=True, drop_last=True, is_sorted=True)
        return lambda: ((batch.n_id, batch.edge_index.shape[1], batch.x) for batch in loader)

    return torch_geometric.__version__, build


def plain_copy(threads: int, indptr: Any, indices: Any, x: Any) -> tuple[str, Epochs]:
    """No loader: one contiguous copy, into a warm buffer, of as many bytes as a batch's features."""
    _, real = boltpipe(1, indptr, indices, x)

    def build(size: int, fanouts: list[int], fetch: bool) -> Any:
        sample = real(size, fanouts, False)()
        rows = round(np.mean([len(next(sample)[0]) for _ in range(20)]))
        out, ids = torch.from_numpy(np.zeros((rows, x.shape[1]), np.float32)), torch.arange(len(x))

        def epoch() -> Any:
            for start in range(0, len(x) - rows, rows):
                np.copyto(out.numpy(), x.numpy()[start : start + rows])
                yield ids[start : start + rows], 0, out

        return epoch

    return f"NumPy {np.__version__}", build


def endless(epoch: Callable[[], Iterator[Any]]) -> Iterator[Any]:
    while True:
        yield from epoch()


def measure(batches: Iterator[Any], seconds: float, ahead: int, x: Any) -> dict[str, float]:
    # A loader that works ahead has done so while the others ran: those batches must not count.
    warm = time.perf_counter() + seconds / 10
    for _ in range(ahead):
        next(batches)
    while time.perf_counter() < warm:
        next(batches)
    count = nodes = edges = 0
    start = time.perf_counter()
    while (elapsed := time.perf_counter() - start) < seconds or count < 2:
        ids, num_edges, rows = next(batches)
        count, nodes, edges = count + 1, nodes + len(ids), edges + num_edges
    if rows is not None and not torch.equal(rows[::97], x[ids[::97].long()]):
        raise AssertionError("the features do not belong to the batch's nodes")
    time.sleep(0.02 + ahead * elapsed / count)  # work ahead ends before the next turn
    return {"rate": count / elapsed, "nodes": nodes / count, "edges": edges / count}


def main() -> None:
    """Arguments: the contender's function, its threads, the batches to skip, and the data's folder."""
    warnings.simplefilter("ignore")
    answers, sys.stdout = sys.stdout, sys.stderr
    threads = int(sys.argv[2])
    torch.set_num_threads(threads)
    arrays = [torch.from_numpy(array) for array in dataset.load(Path(sys.argv[4]))]
    version, build = globals()[sys.argv[1]](threads, *arrays)
    print(json.dumps({"version": version, "torch": torch.__version__}), file=answers, flush=True)
    streams = {}
    for line in sys.stdin:
        case, fetch, seconds = json.loads(line)
        if (case, fetch) not in streams:
            streams = {(case, fetch): endless(build(*dataset.CASES[case], fetch))}
            next(streams[case, fetch])
        result = measure(streams[case, fetch], seconds, int(sys.argv[3]), arrays[2])
        print(json.dumps(result), file=answers, flush=True)


if __name__ == "__main__":
    main()
