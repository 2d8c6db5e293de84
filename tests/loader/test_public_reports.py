"""Faults that were reported against other loaders. Each test names its report."""

import gc
import itertools
import json
import multiprocessing
import os
import subprocess
import sys
import threading
import tracemalloc
from functools import partial

import numpy as np
import psutil
import pytest
import torch

import boltpipe as bp
from tests.loader.batches import plain, sample, seeds_of, wait_until

slow = pytest.mark.slow


def items(count=100, batch_size=8, **options):
    return bp.ItemSampler(bp.ItemSet(count), batch_size, seed=0, **options)


def flat(pipe):
    return list(itertools.chain(*seeds_of(pipe)))


def ring(num_nodes, degree=4):
    indices = np.arange(num_nodes * degree, dtype=np.int32) % num_nodes
    return bp.fused_csc_sampling_graph(np.arange(num_nodes + 1) * degree, indices)


def python(program, *arguments, **env):
    command = [sys.executable, "-c", program, *map(str, arguments)]
    return subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=os.environ | env)


def output_of(process):
    try:
        output, _ = process.communicate(timeout=120)
    finally:
        process.kill()
    assert process.returncode == 0
    return json.loads(output.splitlines()[-1])


def allocated_by(work):
    work()  # compiles
    tracemalloc.start()
    try:
        work()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@slow
def test_the_shuffle_covers_the_whole_set_with_workers():
    """https://github.com/dmlc/dgl/issues/6947"""
    for batch in seeds_of(bp.DataLoader(items(400, 100, shuffle=True), 2)):
        assert {seed // 100 for seed in batch} == {0, 1, 2, 3}


@slow
@pytest.mark.parametrize("workers", [0, 1, 3])
def test_unshuffled_order_is_the_same_for_any_number_of_workers(workers):
    """https://github.com/dmlc/dgl/issues/5068"""
    assert flat(bp.DataLoader(items(), workers)) == list(range(100))


@slow
def test_each_item_comes_once_with_two_workers():
    """https://github.com/meta-pytorch/data/issues/352"""
    assert sorted(flat(bp.DataLoader(items(shuffle=True), 2))) == list(range(100))


@slow
@pytest.mark.parametrize("workers", [1, 2, 3])
def test_batches_and_drop_last_do_not_depend_on_workers(make_pipe, workers):
    """https://github.com/meta-pytorch/data/issues/1180"""
    batches = plain(bp.DataLoader(make_pipe(drop_last=True), workers))
    assert batches == plain(make_pipe(drop_last=True))
    assert [len(batch["seeds"]) for batch in batches] == [8] * 6


SAMPLING = """
import json, numpy as np, boltpipe as bp
graph = bp.fused_csc_sampling_graph(np.arange(51) * 10, np.arange(500, dtype=np.int32) % 50)
pipe = bp.ItemSampler(bp.ItemSet(50), 20, shuffle=True, seed=5).sample_neighbor(graph, [2, 2])
edges = [batch.edge_ids(0).tolist() for batch in pipe]
print(json.dumps(edges))
"""


@slow
def test_one_seed_gives_the_same_subgraphs_in_separate_runs():
    """https://github.com/pyg-team/pyg-lib/issues/527"""
    here = {}
    exec(SAMPLING, here)
    assert output_of(python(SAMPLING, PYTHONHASHSEED="random")) == here["edges"]


@slow
def test_a_running_prefetcher_shuts_down_without_its_source():
    """https://github.com/meta-pytorch/data/issues/1176"""
    stuck, release, threads = threading.Event(), threading.Event(), []

    def stick(batch):
        if batch.seeds[0] > 0:
            threads.append(threading.current_thread())
            stuck.set()
            release.wait(60)
        return batch

    batches = iter(items().transform(stick).prefetch(4))
    next(batches)
    assert stuck.wait(30)
    batches.close()
    assert threads[0].is_alive()
    release.set()
    wait_until(lambda: not threads[0].is_alive())
    assert len(threads) == 1


@pytest.mark.parametrize("drop_last", [False, True])
def test_ranks_can_get_equal_batch_counts(drop_last):
    """https://github.com/dmlc/dgl/pull/6353"""
    options = {"drop_last": drop_last, "drop_uneven_inputs": True, "shuffle": True, "seed": 0}
    for count, world in itertools.product(range(40), (2, 3, 4)):
        ranks = [
            bp.DistributedItemSampler(bp.ItemSet(count), 3, rank=rank, world_size=world, **options)
            for rank in range(world)
        ]
        batches = [seeds_of(rank) for rank in ranks]
        assert {len(each) for each in batches} == {len(ranks[0])}
        seen = list(itertools.chain(*itertools.chain(*batches)))
        assert count - 3 * world < len(seen) == len(set(seen))


@pytest.mark.parametrize(
    "exclude",
    [
        bp.Pipe.exclude_seed_edges,
        lambda pipe: pipe.transform(bp.exclude_seed_edges),
        lambda pipe: pipe.map(lambda batch: batch).transform(
            partial(bp.exclude_seed_edges, include_reverse_edges=True)
        ),
    ],
)
@pytest.mark.parametrize("replace", [False, True])
def test_an_excluded_edge_does_not_use_up_the_fanout(exclude, replace):
    """https://github.com/dmlc/dgl/issues/4778"""
    graph = bp.from_edges(np.array([1, 2, 3], np.int32), [0, 0, 0])
    pipe = bp.ItemSampler(bp.ItemSet([[2, 0]] * 100), 1, seed=0).sample_neighbor(graph, [2], replace)
    found = {tuple(sorted(batch.edge_ids(0).tolist())) for batch in exclude(pipe)}
    assert found == ({(0, 0), (0, 2), (2, 2)} if replace else {(0, 2)})


def test_a_negative_is_no_edge_no_seed_pair_and_no_loop():
    """https://github.com/dmlc/dgl/issues/1458"""
    graph = bp.from_edges(np.array([0, 3], np.int32), [2, 0], 5)
    (batch,) = bp.ItemSampler(bp.ItemSet([[0, 1]]), 1, seed=0).sample_uniform_negative(graph, 400)
    assert set(batch.seeds[1:, 1].tolist()) == {3, 4}


RANK = """
import json, sys, torch, boltpipe as bp
rank = int(sys.argv[1])
torch.distributed.init_process_group("gloo", init_method=sys.argv[2], rank=rank, world_size=2)
torch.manual_seed(rank)
seen = []
for batch in bp.DistributedItemSampler(bp.ItemSet(50), 10, shuffle=True, drop_uneven_inputs=True):
    torch.distributed.barrier()
    seen += batch.seeds.tolist()
torch.distributed.destroy_process_group()
print(json.dumps(seen))
"""


@slow
@pytest.mark.skipif(sys.platform != "linux", reason="binds gloo to Linux's loopback interface")
def test_two_real_ranks_agree_on_a_seed_and_never_block(tmp_path):
    """https://github.com/dmlc/dgl/pull/6353"""
    ranks = [python(RANK, rank, (tmp_path / "meet").as_uri(), GLOO_SOCKET_IFNAME="lo") for rank in range(2)]
    try:
        first, second = map(output_of, ranks)
    finally:
        ranks[1].kill()
    assert (len(first), len(second), len({*first, *second})) == (20, 20, 40)


@slow
def test_the_pipeline_runs_under_spawn(make_pipe):
    """https://github.com/pyg-team/pytorch_geometric/issues/366"""
    assert plain(bp.DataLoader(make_pipe(), 2, multiprocessing_context="spawn")) == plain(make_pipe())


def test_an_isolated_seed_above_every_edge_has_no_neighbours():
    """https://github.com/pyg-team/pytorch_geometric/issues/1917"""
    ends = np.array([[0, 1], [1, 0]], np.int32)
    batch = sample(bp.from_edges(*ends, num_nodes=10), [9], [5, -1])
    assert batch.input_nodes.tolist() == [9]
    assert [layer.sampled_csc.indptr.tolist() for layer in batch.sampled_subgraphs] == [[0, 0], [0, 0]]
    with pytest.raises(IndexError, match="id 9, which is out of range for 2 nodes"):
        sample(bp.from_edges(*ends), [9], [5])


@pytest.mark.parametrize("seeds", [torch.int32, torch.int64])
@pytest.mark.parametrize("indices", [torch.int32, pytest.param(torch.int64, marks=slow)])
def test_int32_and_int64_mix(graph, seeds, indices):
    """https://github.com/awslabs/multi-table-benchmark/issues/3"""
    mixed = bp.fused_csc_sampling_graph(graph.csc_indptr.int(), graph.indices.to(indices))
    assert plain(sample(mixed, torch.arange(9, dtype=seeds), [3, 3])) == plain(
        sample(graph, range(9), [3, 3])
    )


@slow
def test_memory_is_flat_over_50_epochs_with_workers():
    """https://github.com/pyg-team/pytorch_geometric/issues/3198"""
    store = bp.BasicFeatureStore({("node", None, "x"): torch.ones(100_000, 16)})
    pipe = (
        items(16_000, 4000, shuffle=True).sample_neighbor(ring(100_000), [4, 4]).fetch_feature(store, ["x"])
    )
    gc.collect()
    loader, footprints = bp.DataLoader(pipe, 2, num_threads=2), []
    for epoch in range(55):
        moved = sum(batch.node_features["x"].nbytes for batch in loader)
        if epoch in (4, 54):
            processes = [
                psutil.Process(),
                *(psutil.Process(each.pid) for each in multiprocessing.active_children()),
            ]
            footprints.append(sum(process.memory_info().rss for process in processes))
    # Keeping even the ids of each batch would add several times this.
    assert footprints[1] - footprints[0] < 2 * moved


def test_start_up_does_not_touch_the_data_that_a_pipe_holds():
    """https://github.com/pytorch/pytorch/issues/119542"""
    graph, seeds = ring(500_000), bp.ItemSet(torch.arange(500_000))
    store = bp.BasicFeatureStore({("node", None, "x"): torch.ones(500_000, 2)})

    def start():
        pipe = bp.ItemSampler(seeds, 8, shuffle=True).sample_neighbor(graph, [4]).fetch_feature(store, ["x"])
        torch.utils.data.graph.traverse_dps(bp.DataLoader(pipe, num_workers=2))
        next(iter(bp.DataLoader(pipe)))

    assert allocated_by(start) < graph.num_nodes


def test_a_batch_takes_no_more_memory_on_a_graph_ten_times_larger():
    small, large = ring(50_000), ring(500_000)
    cost = [allocated_by(lambda graph=graph: sample(graph, range(32), [4, 4])) for graph in (small, large)]
    assert cost[1] < 1.5 * cost[0]


IMPORT = """
import json, sys, warnings
import numba, torch
from torch.utils.data import IterDataPipe, functional_datapipe
sys.modules["torchdata"] = None
torch.__version__ = type(torch.__version__)("2.99.1")

def register(name):
    functional_datapipe(name)(type("Other", (IterDataPipe,), {}))

register("copy_to")
before = set(IterDataPipe.functions)
warnings.simplefilter("error")
import boltpipe as bp
added = set(IterDataPipe.functions) - before
register("transform")
pipe = bp.ItemSampler(bp.ItemSet(2), 2).transform(lambda batch: batch.seeds).copy_to("cpu")
print(json.dumps([sorted(added), [seeds.tolist() for seeds in pipe]]))
"""


@slow
def test_the_import_needs_no_torch_version_no_torchdata_and_no_global_name():
    """https://github.com/dmlc/dgl/issues/7822"""
    assert output_of(python(IMPORT)) == [[], [[0, 1]]]
