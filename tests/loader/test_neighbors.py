import numpy as np
import pytest
import torch

import boltpipe as bp
from tests.loader.batches import columns, edge_pairs, one_batch, plain, sample


def small_graph():
    """0 <- 1, 2;  1 <- 2, 3;  2 <- 0;  3 and 4 have no incoming edges."""
    return bp.fused_csc_sampling_graph([0, 2, 4, 5, 5, 5], np.array([1, 2, 2, 3, 0], np.int32))


def test_layers_run_from_the_inputs_to_the_seeds():
    batch = sample(small_graph(), [1], [-1, -1])
    assert plain(batch.sampled_subgraphs) == [
        {
            "sampled_csc": {"indptr": [0, 2, 3, 3], "indices": [1, 2, 3]},
            "original_column_node_ids": [1, 2, 3],
            "original_row_node_ids": [1, 2, 3, 0],
            "original_edge_ids": [2, 3, 4],
        },
        {
            "sampled_csc": {"indptr": [0, 2], "indices": [1, 2]},
            "original_column_node_ids": [1],
            "original_row_node_ids": [1, 2, 3],
            "original_edge_ids": [2, 3],
        },
    ]
    assert batch.node_ids().tolist() == [1, 2, 3, 0]
    assert (batch.num_layers(), batch.edge_ids(1).tolist()) == (2, [2, 3])


def test_the_last_fanout_applies_to_the_seeds():
    outer, inner = sample(small_graph(), [0], [torch.LongTensor([0]), 1]).sampled_subgraphs
    assert (len(outer.original_edge_ids), len(inner.original_edge_ids)) == (0, 1)


def test_repeated_seeds_keep_their_columns():
    (layer,) = sample(small_graph(), [2, 0, 2], [-1]).sampled_subgraphs
    assert layer.original_row_node_ids.tolist() == [2, 0, 2, 1]
    assert columns(layer, layer.sampled_csc.indices) == [[1], [3, 0], [1]]


def test_to_pyg_gives_sources_above_targets():
    (layer,) = sample(small_graph(), [1, 2], [-1]).sampled_subgraphs
    x = layer.original_row_node_ids * 10
    (rows, targets), edge_index, size = layer.to_pyg(x)
    assert (rows.tolist(), targets.tolist(), size) == ([10, 20, 30, 0], [10, 20], (4, 2))
    assert edge_index.dtype == torch.int64
    assert edge_index.tolist() == [[1, 2, 3], [0, 0, 1]]
    with pytest.raises(ValueError, match="x has 2 rows"):
        layer.to_pyg(targets)


def test_an_edge_list_keeps_its_edge_ids_and_attributes():
    src, dst = np.array([[3, 0, 1, 2], [1, 1, 0, 1]], np.int32)
    graph = bp.from_edges(src, dst, num_nodes=6, edge_attributes={"w": [0.5, 1.5, 2.5, 3.5]})
    assert (graph.num_nodes, graph.num_edges) == (6, 4)
    assert graph.edge_attributes["w"].tolist() == [2.5, 0.5, 1.5, 3.5]
    (layer,) = sample(graph, [1, 0, 5], [-1]).sampled_subgraphs
    assert edge_pairs(layer) == [(3, 1), (0, 1), (2, 1), (1, 0)]
    assert layer.original_edge_ids.tolist() == [0, 1, 3, 2]


@pytest.mark.parametrize("seed", [5, -1, 2**32, 2**32 + 1, -(2**63)])
def test_a_seed_out_of_range_is_named(seed):
    with pytest.raises(IndexError, match=f"id {seed}, which is out of range for 5 nodes"):
        sample(small_graph(), [0, seed], [2])


@pytest.mark.parametrize(
    ("indptr", "indices", "error", "message"),
    [
        ([], [], ValueError, "csc_indptr is empty"),
        ([1, 1], [0], ValueError, "runs from 1 to 1"),
        ([0, 2], [0], ValueError, "runs from 0 to 2"),
        ([0, 2, 1, 2], [0, 0], ValueError, "does after entry 1"),
        ([0, 1], [1], IndexError, "indices holds id 1"),
        ([0, 1], [-1], IndexError, "indices holds id -1"),
        ([0.0, 1.0], [0], TypeError, "csc_indptr must be an int32 or int64"),
        ([0, 1], [[0]], ValueError, "indices must have one dimension"),
    ],
)
def test_a_malformed_graph_is_refused(indptr, indices, error, message):
    with pytest.raises(error, match=message):
        bp.fused_csc_sampling_graph(indptr, indices)


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        (([0], [0, 1]), ValueError, "src has 1 entries, but dst has 2"),
        (([0], [3], 3), IndexError, "dst holds id 3"),
        (([-1], [0]), IndexError, "src holds id -1"),
        (([2**40], [0]), ValueError, "number of nodes must be between 0 and 2147483647"),
    ],
)
def test_a_malformed_edge_list_is_refused(arguments, error, message):
    with pytest.raises(error, match=message):
        bp.from_edges(*arguments)


@pytest.mark.parametrize("value", [-7, 10**9])
@pytest.mark.parametrize("part", ["csc_indptr", "indices"])
def test_a_graph_spoiled_later_is_an_error_and_not_a_crash(part, value):
    graph = small_graph()
    getattr(graph, part)[1] = value
    with pytest.raises(ValueError, match=f"{part} was changed"):
        sample(graph, [0], [-1])


def test_a_graph_without_edges_may_come_as_a_float_tensor():
    assert bp.fused_csc_sampling_graph([0, 0], torch.tensor([])).num_edges == 0


def test_a_graph_survives_the_move_of_its_tensor_to_shared_memory():
    indices = torch.tensor([1, 0], dtype=torch.int32)
    graph = bp.fused_csc_sampling_graph([0, 1, 2], indices)
    assert sample(graph, [0], [1]).input_nodes.tolist() == [0, 1]
    indices.share_memory_()[0] = 0
    assert sample(graph, [0], [1]).input_nodes.tolist() == [0]


@pytest.mark.parametrize(
    ("fanouts", "error", "message"),
    [
        (5, TypeError, "a number for each layer"),
        ([], ValueError, "number of fanouts"),
        ([1] * 65, ValueError, "between 1 and 64"),
        ([-2], ValueError, "a fanout must be between -1"),
        ([1.5], TypeError, "a fanout must be an integer"),
    ],
)
def test_bad_fanouts_are_refused_when_the_pipe_is_built(fanouts, error, message):
    with pytest.raises(error, match=message):
        one_batch([0]).sample_neighbor(small_graph(), fanouts)


def test_a_layer_past_the_limit_is_refused_before_it_is_allocated():
    with pytest.raises(ValueError, match="lower the batch size or the fanouts"):
        sample(small_graph(), [0] * 1000, [2**30], replace=True)


@pytest.mark.parametrize("weight", [-1.0, float("nan"), float("inf")])
def test_bad_weights_are_refused(weight):
    graph = small_graph()
    graph.add_edge_attribute("w", torch.tensor([1, 1, weight, 1, 1]))
    with pytest.raises(ValueError, match="'w' must hold weights from 0"):
        one_batch([0]).sample_neighbor(graph, [1], prob_name="w")
    with pytest.raises(KeyError, match=r"no edge attribute 'v'; it has \['w'\]"):
        one_batch([0]).sample_neighbor(graph, [1], prob_name="v")
    with pytest.raises(ValueError, match="has 1 values, but the graph has 5 edges"):
        graph.add_edge_attribute("short", [weight])
