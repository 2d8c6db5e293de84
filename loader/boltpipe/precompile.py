"""Compile every kernel now, so that no program waits for that: for instance while an image is built.

python -m boltpipe.precompile
"""

import argparse
import itertools
import time

import numpy as np
import torch

import boltpipe as bp
from boltpipe._kernels import gather
from boltpipe._kernels.compaction import renumber_in_order
from boltpipe._kernels.machine import cache_folder
from boltpipe._kernels.small_layer import sample_small_subgraph
from boltpipe._pipe import split_steps
from boltpipe._sampling.hops import plain_arrays

_ID_DTYPES = (torch.int32, torch.int64)
# The kernels know weights only by their width.
_WEIGHT_DTYPES = (torch.bool, torch.float16, torch.float32, torch.float64)


def _run(pipe: bp.Pipe) -> None:
    for step in split_steps(pipe)[1]:
        step.load_kernels()
    list(pipe)


def _compile_sampling(dtype: torch.dtype) -> None:
    src, dst = torch.tensor([[0, 1], [1, 2]], dtype=dtype)
    pairs = bp.ItemSet([[0, 1]])
    weights = {str(each): torch.ones(2, dtype=each) for each in _WEIGHT_DTYPES}
    graph = bp.from_edges(src, dst, 4, edge_attributes=weights)
    links = bp.ItemSampler(pairs, 1, shuffle=True, seed=0).sample_uniform_negative(graph, 1)
    for name, replace in itertools.product([None, *weights], (False, True)):
        _run(links.sample_neighbor(graph, [1], replace, name).exclude_seed_edges())
        _run(links.sample_layer_neighbor(graph, [1], replace, name))
    typed = bp.from_edges({"a:one:a": (src, dst), "a:two:a": (dst, src)})
    _run(bp.ItemSampler(bp.HeteroItemSet({"a:one:a": pairs}), 1, seed=0).sample_neighbor(typed, [1]))


def _compile_gathers(dtype: torch.dtype) -> None:
    feature = bp.TorchBasedFeature(torch.zeros(1, 1024, dtype=torch.uint8))
    for count in (1, gather.STREAM_FROM // 1024):
        feature.read(torch.zeros(count, dtype=dtype))


def _compile_for_pyg() -> None:
    """Without importing it, so that it may be installed later."""
    graph, none = bp.from_edges(*np.zeros((2, 1), np.int32)), np.empty(0, np.int64)
    nodes = np.empty(0, np.int32)
    sample_small_subgraph(0, *plain_arrays(graph), nodes, none, 0)
    renumber_in_order(none, none.argsort(), nodes)


def main(arguments: list[str] | None = None) -> None:
    argparse.ArgumentParser(description="Compile boltpipe's kernels, and keep them on disk.").parse_args(
        arguments
    )
    if (folder := cache_folder(renumber_in_order)) is None:
        raise SystemExit(
            "No folder for the kernels is writable: run this as the user who installed boltpipe."
        )
    start = time.perf_counter()
    for dtype in _ID_DTYPES:
        _compile_sampling(dtype)
        _compile_gathers(dtype)
    _compile_for_pyg()
    print(f"The kernels are in {folder}, after {time.perf_counter() - start:.0f} s.")


if __name__ == "__main__":
    main()
