import numpy as np
import pytest
import torch

import boltpipe as bp
from tests.loader.batches import edge_pairs, one_batch, sample


def test_negatives_follow_the_positives_and_share_their_sources(graph):
    (batch,) = one_batch([[1, 2], [3, 4]]).sample_uniform_negative(graph, 2)
    assert batch.seeds[:2].tolist() == [[1, 2], [3, 4]]
    assert batch.seeds[2:, 0].tolist() == [1, 1, 3, 3]
    assert batch.labels.tolist() == [1, 1, 0, 0, 0, 0]
    assert batch.indexes.tolist() == [0, 1, 0, 0, 1, 1]


def test_narrow_seeds_hold_negative_targets(graph):
    (batch,) = one_batch(np.array([[1, 2]], np.int32)).sample_uniform_negative(graph, 50)
    assert batch.seeds.dtype == torch.int32
    assert 0 <= batch.seeds.min() < 100 < batch.seeds.max() < 200


def test_compacted_pairs_point_into_the_last_layers_columns(graph):
    batch = sample(graph, [[9, 4], [4, 7], [9, 9]], [2, 2])
    assert batch.compacted_seeds.tolist() == [[0, 1], [1, 2], [0, 0]]
    assert batch.sampled_subgraphs[-1].original_column_node_ids.tolist() == [9, 4, 7]


@pytest.mark.parametrize("reverse", [False, True])
def test_exactly_the_seed_edges_leave_every_layer(reverse):
    src, dst = np.random.default_rng(0).integers(0, 12, (2, 150), np.int32)
    graph, pairs = bp.from_edges(src, dst), list(zip(src[:5].tolist(), dst[:5].tolist(), strict=True))
    banned = set(pairs) | ({pair[::-1] for pair in pairs} if reverse else set())
    (before,) = one_batch(pairs).sample_neighbor(graph, [-1, -1])
    (after,) = one_batch(pairs).sample_neighbor(graph, [-1, -1]).exclude_seed_edges(reverse)
    for whole, cut in zip(before.sampled_subgraphs, after.sampled_subgraphs, strict=True):
        assert set(pairs) <= set(edge_pairs(whole))
        assert edge_pairs(cut) == [pair for pair in edge_pairs(whole) if pair not in banned]
        assert [(src[edge], dst[edge]) for edge in cut.original_edge_ids.tolist()] == edge_pairs(cut)


def test_stages_in_the_wrong_order_say_so(graph, store):
    pairs = one_batch([[0, 1]])
    sampled = pairs.sample_neighbor(graph, [2])
    for pipe, message in [
        (one_batch([0]).sample_uniform_negative(graph, 1), r"shape \(N, 2\)"),
        (sampled.sample_uniform_negative(graph, 1), "before sample_neighbor"),
        (pairs.sample_uniform_negative(graph, 1).sample_uniform_negative(graph, 1), "overwrite"),
        (pairs.sample_uniform_negative(graph, 2**30), "number of seeds with negatives"),
        (pairs.exclude_seed_edges(), "after sample_neighbor"),
        (sampled.fetch_feature(store, None, ["e"]).exclude_seed_edges(), "before edge features"),
        (pairs.fetch_feature(store, ["x"]), "sample_neighbor before them"),
    ]:
        with pytest.raises(ValueError, match=message):
            list(pipe)
