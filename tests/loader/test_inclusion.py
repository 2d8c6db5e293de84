"""How likely each edge is to be picked, by weight and by LABOR."""

import itertools
import math

import numpy as np
import pytest
import torch
from scipy import stats

import boltpipe as bp
from tests.loader.batches import assert_follows, columns, one_batch

pytestmark = pytest.mark.slow
METHODS = pytest.mark.parametrize("method", ["sample_neighbor", "sample_layer_neighbor"])
STARS = 20_000


def stars(method, weights, fanout, *, sources=None, excluded=(), replace=False, count=STARS):
    """The picks, by place in the column, of many nodes with equal weights and no neighbour in common."""
    sources = np.arange(len(weights)) if sources is None else np.array(sources)
    degree, width = len(sources), sources.max() + 1
    first = count + np.arange(count)[:, None] * width
    attributes = {} if weights is None else {"w": np.tile(np.array(weights, np.float32), count)}
    src, dst = (first + sources).ravel().astype(np.int32), np.arange(count).repeat(degree)
    graph, centres = bp.from_edges(src, dst, edge_attributes=attributes), np.arange(count)
    pairs = [np.stack([first[:, 0] + each, centres], 1) for each in excluded]
    pipe = one_batch(np.concatenate(pairs) if excluded else centres)
    pipe = getattr(pipe, method)(graph, [fanout], replace, next(iter(attributes), None))
    (batch,) = pipe.exclude_seed_edges() if excluded else pipe
    return batch.edge_ids(0).numpy().reshape(count, fanout) % degree


def chances_of_sets(weights, fanout):
    """Draw one edge after another, each in proportion to its weight among those that are left."""
    chances = {}
    for order in itertools.permutations(np.flatnonzero(weights).tolist(), fanout):
        left = [sum(w for at, w in enumerate(weights) if at not in order[:turn]) for turn in range(fanout)]
        chance = math.prod(weights[edge] / total for edge, total in zip(order, left, strict=True))
        chances[tuple(sorted(order))] = chances.get(tuple(sorted(order)), 0) + chance
    return {edges: chance for edges, chance in chances.items() if chance > 1e-8}


def assert_sets_follow(picks, weights):
    assert_follows(map(tuple, np.sort(picks).tolist()), chances_of_sets(weights, picks.shape[1]))


@METHODS
@pytest.mark.parametrize(
    ("weights", "fanout"),
    [
        ([1, 0, 2, 7, 0.5, 3], 3),
        ([1e12, 1, 2, 3, 0, 4], 3),
        ([40, 1, 1, 2, 1, 3, 1, 1, 9, 1, 1, 2], 2),
        ([3, -0.0, 1], 1),
    ],
    ids=["mild", "one dwarfs the rest", "skewed", "minus zero"],
)
def test_sets_of_edges_follow_their_weights(method, weights, fanout):
    assert_sets_follow(stars(method, weights, fanout), weights)


@METHODS
def test_picks_with_replacement_follow_their_weights(method):
    weights = [30, 0, 3, 5] + [0] * 30
    chances = {(a, b): weights[a] * weights[b] / 38**2 for a, b in itertools.product([0, 2, 3], repeat=2)}
    assert_follows(map(tuple, stars(method, weights, 2, replace=True).tolist()), chances)


@METHODS
@pytest.mark.parametrize("weighted", [False, True])
def test_the_other_edges_take_the_place_of_excluded_ones(method, weighted):
    weights = [1, 50, 2, 3, 1, 2, 4] if weighted else None
    picks = stars(method, weights, 2, sources=[0, 1, 2, 1, 3, 4, 5], excluded=[1, 5])
    assert_sets_follow(picks, [1, 0, 2, 0, 1, 2, 0] if weighted else [1, 0, 1, 0, 1, 1, 0])


@pytest.mark.parametrize("sources", [range(6), [0, 0, 0, 1, 2, 2]], ids=["distinct", "parallel"])
def test_labor_makes_every_set_of_edges_equally_likely(sources):
    assert_sets_follow(stars("sample_layer_neighbor", None, 2, sources=sources), [1] * 6)


@pytest.mark.parametrize(("degree", "fanout"), [(300, 1), (300, 10), (300, 200)])
def test_labor_takes_each_edge_of_a_hub_with_fanout_over_degree(degree, fanout):
    picks = stars("sample_layer_neighbor", None, fanout, sources=range(degree), count=4000)
    assert (np.diff(np.sort(picks)) > 0).all()
    chance = fanout / degree
    scores = (np.bincount(picks.ravel(), minlength=degree) - 4000 * chance) ** 2 / (
        4000 * chance * (1 - chance)
    )
    assert 0.001 < stats.chi2.sf(scores.sum(), degree - 1) < 0.999


def test_labors_nodes_agree_within_a_layer_and_only_there():
    src, dst = np.array(list(itertools.product(range(40), repeat=2)), np.int32).T
    graph = bp.from_edges(src, dst)

    def choices(**options):
        (batch,) = one_batch([0, 1, 2], **options.pop("seed", {})).sample_layer_neighbor(
            graph, [4, 4], **options
        )
        return [
            {
                frozenset(each)
                for each in columns(layer, layer.original_row_node_ids[layer.sampled_csc.indices])
            }
            for layer in batch.sampled_subgraphs
        ]

    outer, inner = choices()
    assert len(outer) == len(inner) == 1
    assert outer != inner != choices(seed={"seed": 1})[1]
    assert choices(layer_dependency=True) == [inner, inner]


def test_labor_shares_sources_between_edge_types():
    src = np.arange(40, dtype=np.int32)
    graph = bp.from_edges({"a:x:b": (src, src * 0), "a:y:c": (src, src * 0)})
    items = bp.HeteroItemSet({"b": bp.ItemSet(1), "c": bp.ItemSet(1)})
    (batch,) = bp.ItemSampler(items, 2, seed=0).sample_layer_neighbor(graph, [4])
    assert len(batch.input_nodes["a"]) == 4


@pytest.mark.parametrize(
    "dtype", [torch.uint8, torch.int8, torch.float16, torch.bfloat16, torch.int32, torch.int64, torch.float64]
)
def test_weights_of_any_dtype_give_the_same_picks(graph, dtype):
    attributes = {"other": graph.edge_attributes["weight"].to(dtype), **graph.edge_attributes}
    twin = bp.fused_csc_sampling_graph(graph.csc_indptr, graph.indices, edge_attributes=attributes)
    (first,), (second,) = (
        one_batch(range(200)).sample_neighbor(twin, [3], prob_name=name) for name in ("weight", "other")
    )
    assert torch.equal(first.edge_ids(0), second.edge_ids(0))
