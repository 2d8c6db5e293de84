"""Data that changes after a pipe was built, and what a pipe's helpers must know of their caller."""

import time

import numpy as np
import pytest
import torch

import boltpipe as bp
from boltpipe import _threads
from tests.loader.batches import one_batch, seeds_of

slow = pytest.mark.slow
X = ("node", None, "x")


def picked(pipe):
    return sorted(next(iter(pipe)).edge_ids(0).tolist())


@pytest.mark.parametrize("options", [{}, {"num_threads": 2}, pytest.param({"num_workers": 1}, marks=slow)])
def test_a_replaced_or_updated_feature_is_seen(options):
    store = bp.BasicFeatureStore({X: torch.zeros(2, 1)})
    loader = bp.DataLoader(one_batch([1, 0]).fetch_feature(store, ["x"]), **options)
    for change, rows in [
        (lambda: None, [[0], [0]]),
        (lambda: store.__setitem__(X, torch.ones(2, 1)), [[1], [1]]),
        (lambda: store.update(*X, torch.tensor([[2, 3], [4, 5]])), [[4, 5], [2, 3]]),
        (lambda: store.update(*X, [[6, 7]], torch.tensor([1])), [[6, 7], [2, 3]]),
    ]:
        change()
        assert next(iter(loader)).node_features["x"].tolist() == rows


def test_an_update_that_does_not_fit_changes_nothing(tmp_path):
    feature = bp.TorchBasedFeature(torch.zeros(2, 3))
    with pytest.raises(IndexError, match="id 2"):
        feature.update(torch.ones(2, 3), torch.tensor([0, 2]))
    with pytest.raises(ValueError, match=r"the shape \(2, 3\), not \(1, 3\)"):
        feature.update(torch.ones(1, 3), torch.tensor([0, 1]))
    assert not feature.read().any()
    np.save(tmp_path / "x.npy", np.zeros(2))
    for mapped in (
        bp.DiskBasedFeature(tmp_path / "x.npy"),
        bp.TorchBasedFeature(np.load(tmp_path / "x.npy", "r")),
    ):
        with pytest.raises(ValueError, match=r"never written to|read-only"):
            mapped.update([1.0], torch.tensor([0]))


@slow
def test_weights_added_later_are_in_the_order_in_which_the_edges_were_given():
    listed = bp.from_edges(np.array([2, 3, 4, 5], np.int32), [1, 1, 0, 0])
    as_columns = bp.fused_csc_sampling_graph(
        listed.csc_indptr, listed.indices, edge_attributes=listed.edge_attributes
    )
    for graph, edges in ((listed, [0, 3]), (as_columns, [1, 2])):
        graph.add_edge_attribute("w", [1.0, 0, 0, 1])
        assert picked(one_batch([0, 1]).sample_neighbor(graph, [1], prob_name="w")) == edges


def test_what_is_computed_from_an_attribute_never_passes_for_the_order_of_the_list():
    graph = bp.from_edges([2, 3, 4, 5], [1, 1, 0, 0], edge_attributes={"w": torch.arange(1.0, 5)})
    squared = graph.edge_attributes["w"] ** 2
    for values in (squared, (graph.indices == 2).float()):
        with pytest.raises(ValueError, match="must be in the order of the edge list"):
            graph.add_edge_attribute("p", values)
    graph.edge_attributes["w"].copy_(squared)
    assert repr(graph.edge_attributes["w"]) == "tensor([ 9., 16.,  1.,  4.])"

    in_order = bp.from_edges(graph.indices, [0, 0, 1, 1], edge_attributes={"p": squared})
    assert in_order.edge_attributes["p"].tolist() == [9, 16, 1, 4]
    in_order.add_edge_attribute("q", own := torch.ones(4))
    own[0] = 0
    assert in_order.edge_attributes["q"].tolist() == [0, 1, 1, 1]


def test_edge_attributes_cannot_be_assigned_to(graph):
    with pytest.raises(TypeError, match=r"use graph.add_edge_attribute\('weight'"):
        graph.edge_attributes["weight"] = torch.ones(graph.num_edges)
    with pytest.raises((TypeError, AttributeError)):
        del graph.edge_attributes["weight"]


@slow
@pytest.mark.parametrize(
    ("mask", "options"),
    [
        *((torch.tensor([1, 0]).to(dtype), {}) for dtype in (torch.float32, torch.bool, torch.float16)),
        (np.array([True, False]), {"num_workers": 1}),
    ],
)
def test_weights_that_are_changed_or_replaced_are_seen(mask, options):
    graph = bp.fused_csc_sampling_graph([0, 2, 2, 2], np.array([1, 2], np.int32), edge_attributes={"m": mask})
    loader = bp.DataLoader(one_batch([0]).sample_neighbor(graph, [2], prob_name="m"), **options)
    assert picked(loader) == [0]
    mask[0], mask[1] = 0, 1
    assert picked(loader) == [1]
    graph.add_edge_attribute("m", torch.ones(2))
    assert picked(loader) == [0, 1]
    for bad in (-1.0, float("nan")):
        graph.edge_attributes["m"][1] = bad
        with pytest.raises(ValueError, match=f"'m' must hold weights from 0 .* but holds {bad}"):
            picked(loader)


@slow
def test_spawned_workers_see_items_that_changed_between_epochs():
    seeds = torch.tensor([1, 2])
    loader = bp.DataLoader(one_batch(seeds), 1, multiprocessing_context="spawn")
    assert seeds_of(loader) == [[1, 2]]
    seeds += 5
    assert seeds_of(loader) == [[6, 7]]


def modes(batch):
    time.sleep(0.001)
    product = torch.ones(1, 1, requires_grad=True) @ torch.ones(1, 1)
    return product.requires_grad, product.is_inference(), product.dtype


@pytest.mark.parametrize(
    "ahead",
    [
        lambda pipe: pipe.prefetch(),
        lambda pipe: bp.DataLoader(pipe, num_threads=2).map(tuple).prefetch(),
        pytest.param(lambda pipe: bp.DataLoader(pipe, 2), marks=slow),
    ],
    ids=["prefetch", "threads", "workers"],
)
def test_a_transformer_runs_in_the_modes_of_the_loop(ahead, monkeypatch):
    monkeypatch.setattr(_threads, "_WORTH_THREADS_SECONDS", 0)
    pipe = ahead(bp.ItemSampler(bp.ItemSet(6), 1).transform(modes))
    for mode in (torch.autocast("cpu"), torch.no_grad(), torch.inference_mode(), torch.enable_grad()):
        with mode:
            assert list(pipe) == [modes(None)] * 6


def test_a_helper_thread_has_the_loops_default_device():
    pipe = one_batch([0]).transform(lambda batch: torch.ones(1).device.type).prefetch()
    with torch.device("meta"):
        assert list(pipe) == ["meta"]
