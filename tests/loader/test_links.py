import numpy as np
import pytest
import torch

import boltpipe as bp
from tests.loader.batches import edge_pairs, one_batch, plain, sample


def by_hand(batch):
    return bp.exclude_seed_edges(batch)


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
        (sampled.fetch_feature(store, None, ["e"]).transform(by_hand), "before edge features"),
        (pairs.fetch_feature(store, ["x"]), "sample_neighbor before them"),
    ]:
        with pytest.raises(ValueError, match=message):
            list(pipe)


def test_a_batch_that_is_already_made_loses_the_same_edges(graph, store):
    targets = [node for node in range(20) if graph.csc_indptr[node] < graph.csc_indptr[node + 1]]
    pairs = one_batch([[int(graph.indices[graph.csc_indptr[node]]), node] for node in targets])
    whole = pairs.sample_neighbor(graph, [-1, -1])
    assert plain(whole.transform(by_hand)) == plain(whole.exclude_seed_edges()) != plain(whole)
    late = whole.fetch_feature(store, ["x"], ["e"]).exclude_seed_edges()
    assert plain(late) == plain(whole.exclude_seed_edges().fetch_feature(store, ["x"], ["e"]))


def test_a_negative_is_found_for_a_node_that_is_joined_to_nearly_all():
    targets = np.delete(np.arange(20_000, dtype=np.int32), 77)
    graph = bp.from_edges(targets * 0, targets)
    (batch,) = one_batch([[0, 1]]).sample_uniform_negative(graph, 5)
    assert batch.seeds[1:].tolist() == [[0, 77]] * 5
    with pytest.raises(ValueError, match="node 0 is joined to every possible target"):
        list(one_batch([[0, 77]]).sample_uniform_negative(graph, 1))


def test_only_the_negatives_that_were_edges_are_drawn_again(graph):
    pairs = [[node, node + 1] for node in range(100)]
    (strict,), (loose,) = (
        one_batch(pairs).sample_uniform_negative(graph, 5, allow_edges=x) for x in (False, True)
    )
    edges = {*edge_pairs(sample(graph, range(200), [-1]).sampled_subgraphs[0]), *map(tuple, pairs)}
    bad = [a == b or (a, b) in edges for a, b in loose.seeds[100:].tolist()]
    assert (strict.seeds != loose.seeds)[100:, 1].tolist() == bad
    assert any(bad)
