"""The kernels against plain Python."""

import itertools

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

import boltpipe as bp
from boltpipe._buffers import BufferPool
from boltpipe._kernels import gather
from boltpipe._kernels.compaction import SORT_FROM, compact
from boltpipe._sampling import hops
from tests.loader.batches import assert_follows, columns, plain, sample

pytestmark = pytest.mark.slow
seeded = settings(settings.get_profile("loader"), max_examples=300)
id_types = st.sampled_from([np.int32, np.int64])


@st.composite
def edge_lists(draw):
    """Few nodes have edges, parallel ones and loops among them. Many idle nodes bring in the hash table."""
    num_nodes = draw(st.sampled_from([1, 5, 12, 100_000]))
    node = st.sampled_from(draw(st.lists(st.integers(0, num_nodes - 1), min_size=1, max_size=10)))
    edges = draw(st.lists(st.tuples(node, node, st.sampled_from([0, 1e-30, 1, 5])), max_size=80))
    return num_nodes, edges, draw(st.lists(node, min_size=1, max_size=6))


@seeded
@given(
    case=edge_lists(),
    fanouts=st.lists(st.sampled_from([-1, 0, 1, 2, 3, 40]), min_size=1, max_size=3),
    replace=st.booleans(),
    weighted=st.booleans(),
    dtypes=st.tuples(id_types, id_types, id_types),
    seed=st.integers(0, 2**64 - 1),
)
def test_layers_hold_real_edges_in_the_right_numbers(case, fanouts, replace, weighted, dtypes, seed):
    num_nodes, edges, seeds = case
    src, dst, weights = ([edge[part] for edge in edges] for part in range(3))
    attributes = {"w": np.array(weights, np.float32)}
    graph = bp.from_edges(
        np.array(src, dtypes[0]), np.array(dst, dtypes[1]), num_nodes, edge_attributes=attributes
    )
    options = {"replace": replace, "prob_name": "w" if weighted else None}
    batch = sample(graph, np.array(seeds, dtypes[2]), fanouts, seed, **options)

    nodes = seeds
    for layer, fanout in zip(batch.sampled_subgraphs[::-1], fanouts[::-1], strict=True):
        assert layer.original_column_node_ids.tolist() == nodes
        for node, picked in zip(nodes, columns(layer, layer.original_edge_ids), strict=True):
            offered = [i for i in range(len(edges)) if dst[i] == node and (weights[i] or not weighted)]
            assert set(picked) <= set(offered)
            if fanout == -1:
                assert picked == offered
            elif replace:
                assert len(picked) == (fanout if offered else 0)
            else:
                assert len(picked) == len(set(picked)) == min(fanout, len(offered))
        sources = [src[edge] for edge in layer.original_edge_ids.tolist()]
        nodes = nodes + [node for node in dict.fromkeys(sources) if node not in nodes]
        assert layer.original_row_node_ids.tolist() == nodes
        assert layer.sampled_csc.indices.tolist() == [nodes.index(source) for source in sources]
    assert batch.input_nodes.tolist() == nodes
    assert batch.input_nodes.numpy().dtype == dtypes[0]


@pytest.mark.parametrize("fanouts", [[0], [3, 2], [40, 1, 5]])
def test_small_and_large_layers_are_sampled_alike(graph, fanouts, monkeypatch):
    short_way = plain(sample(graph, [5, 9, 5, 100], fanouts))
    monkeypatch.setattr(hops, "SMALL", -1)
    assert plain(sample(graph, [5, 9, 5, 100], fanouts)) == short_way


@seeded
@given(st.data(), st.sampled_from([3, 300, 2**31 - 1]), id_types)
def test_compaction_is_reversible(data, num_nodes, dtype):
    known, ids = (data.draw(st.lists(st.integers(0, num_nodes - 1), max_size=size)) for size in (20, 200))
    ids += known[:3] + ids[:3]
    numbers = np.array(ids, dtype)
    nodes = compact(np.array(known, dtype), numbers, num_nodes, BufferPool()).tolist()
    assert nodes == known + [node for node in dict.fromkeys(ids) if node not in known]
    assert numbers.tolist() == [nodes.index(node) for node in ids]


@seeded
@given(st.data(), st.sampled_from([1, 63, 64, 65, 300]), id_types)
def test_a_large_layers_new_nodes_come_in_rising_order(data, num_nodes, dtype):
    nodes_of = st.integers(0, num_nodes - 1)
    known, ids = data.draw(st.lists(nodes_of, max_size=20)), data.draw(st.lists(nodes_of, max_size=200))
    ids += [*known[:3], num_nodes - 1]
    numbers = np.resize(np.array(ids, dtype), SORT_FROM)
    nodes = compact(np.array(known, dtype), numbers, num_nodes, BufferPool(), may_sort=True).tolist()
    assert nodes == known + sorted(set(ids) - set(known))
    assert np.array_equal(numbers, np.resize([nodes.index(node) for node in ids], SORT_FROM))


@seeded
@given(st.integers(0, 300), st.lists(st.integers(0, 6), max_size=50), st.booleans())
def test_gathering_writes_the_rows_and_nothing_around_them(width, ids, streamed):
    table = np.random.default_rng(width).integers(0, 255, (7, width), np.uint8)
    table.flags.writeable = False
    room = np.full(len(ids) * width + 256, 255, np.uint8)
    start = 64 + -room.ctypes.data % 64
    out = room[start : start + len(ids) * width]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(gather, "STREAM_FROM", 0 if streamed else 2**62)
        gather.gather_rows(table.reshape(-1), 7, np.array(ids, np.int32), out)
    assert out.tobytes() == table[ids].tobytes()
    assert (room != 255).sum() == len(out)


def test_a_large_read_is_right_and_still_checks_its_ids():
    table = torch.arange(101_000.0).reshape(1000, 101)
    ids = torch.arange(gather.STREAM_FROM // 400) * 7 % 1000
    assert torch.equal(bp.TorchBasedFeature(table).read(ids), table[ids])
    ids[-1] = 1000
    with pytest.raises(IndexError, match="id 1000"):
        bp.TorchBasedFeature(table).read(ids)


def star_picks(degree, fanout, weights=None, replace=False, draws=20_000):
    """Many samples of one node's edges."""
    attributes = {} if weights is None else {"w": np.array(weights, np.float64)}
    graph = bp.fused_csc_sampling_graph([0, degree], np.zeros(degree, np.int32), edge_attributes=attributes)
    options = {"replace": replace, "prob_name": next(iter(attributes), None)}
    (layer,) = sample(graph, [0] * draws, [fanout], **options).sampled_subgraphs
    return layer.original_edge_ids.numpy().reshape(draws, fanout)


@pytest.mark.parametrize(("degree", "fanout"), [(6, 3), (7, 1), (35, 33)])
def test_every_set_of_neighbours_is_equally_likely(degree, fanout):
    sets = list(itertools.combinations(range(degree), fanout))
    picks = map(tuple, np.sort(star_picks(degree, fanout)).tolist())
    assert_follows(picks, dict.fromkeys(sets, 1 / len(sets)))


@pytest.mark.parametrize(("degree", "fanout"), [(1000, 10), (1000, 100)])
def test_the_edges_of_a_hub_are_equally_likely(degree, fanout):
    assert_follows(star_picks(degree, fanout).ravel().tolist(), dict.fromkeys(range(degree), 1 / degree))


@pytest.mark.parametrize("replace", [False, True])
def test_picks_follow_their_weights(replace):
    weights = [1, 0, 2, 7, 0.5]
    total = sum(weights)
    chances = {
        (a, b): weights[a] / total * weights[b] / (total if replace else total - weights[a])
        for a, b in itertools.product([0, 2, 3, 4], repeat=2)
        if replace or a != b
    }
    assert_follows(map(tuple, star_picks(5, 2, weights, replace).tolist()), chances)


def test_picks_with_replacement_are_independent():
    pairs = list(itertools.product(range(5), repeat=2))
    assert_follows(map(tuple, star_picks(5, 2, replace=True).tolist()), dict.fromkeys(pairs, 1 / 25))


def test_layers_batches_and_epochs_draw_independently():
    graph = bp.fused_csc_sampling_graph([0, 2], np.zeros(2, np.int32))
    pipe = bp.ItemSampler(bp.ItemSet([0, 0]), 1, seed=0).sample_neighbor(graph, [1, 1])

    def two_epochs():
        return [int(batch.edge_ids(layer)) for _ in range(2) for batch in pipe for layer in range(2)]

    outcomes = list(itertools.product(range(2), repeat=8))
    assert_follows((tuple(two_epochs()) for _ in range(4000)), dict.fromkeys(outcomes, 1 / 256))


def test_negative_targets_are_uniform(graph):
    pipe = bp.ItemSampler(bp.ItemSet([[0, 1]]), 1, seed=0).sample_uniform_negative(
        graph, 20_000, allow_edges=True
    )
    assert_follows(next(iter(pipe)).seeds[1:, 1].tolist(), dict.fromkeys(range(200), 1 / 200))
