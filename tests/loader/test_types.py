"""Graphs with types of nodes and edges."""

import functools
import pickle
from collections import Counter

import numpy as np
import pytest
import torch

import boltpipe as bp
from boltpipe import _threads
from boltpipe._sampling import hops
from tests.loader.batches import plain, random_typed_graph

pytestmark = pytest.mark.slow
BUYS, BOUGHT, KNOWS = "user:buys:item", "item:bought_by:user", "user:knows:user"


def by_type(seeds, size=1000, seed=0, **options):
    items = bp.HeteroItemSet({name: bp.ItemSet(each) for name, each in seeds.items()})
    return bp.ItemSampler(items, size, seed=seed, **options)


def picks(layer, name):
    """The edge ids of each column."""
    ids, indptr = layer.original_edge_ids[name].tolist(), layer.sampled_csc[name].indptr.tolist()
    return [ids[indptr[at] : indptr[at + 1]] for at in range(len(indptr) - 1)]


@pytest.fixture(scope="module")
def lists():
    rng = np.random.default_rng(0)
    buys = np.stack([rng.integers(0, 30, 150), rng.integers(0, 20, 150)]).astype(np.int32)
    return {BUYS: buys, BOUGHT: buys[::-1], KNOWS: rng.integers(0, 30, (2, 100), np.int32)}


@pytest.fixture(scope="module")
def shop(lists):
    return bp.from_edges(lists, num_nodes={"user": 30, "item": 20})


@pytest.mark.parametrize("method", ["sample_neighbor", "sample_layer_neighbor"])
def test_layers_hold_real_edges_in_the_right_numbers(method, monkeypatch):
    for seed in range(150):
        rng = np.random.default_rng(seed)
        counts, edges = random_typed_graph(rng)
        weights = {name: rng.integers(0, 3, ends.shape[1]).astype(np.float32) for name, ends in edges.items()}
        graph = bp.from_edges(edges, num_nodes=counts, edge_attributes={"w": weights})
        nodes = {name: rng.integers(0, count, 3).tolist() for name, count in counts.items() if count}
        fanouts = [{name: int(rng.integers(-1, 4)) for name in edges}, int(rng.integers(-1, 4)), 2]
        replace, weighted = rng.random(2) < 0.3
        build = functools.partial(getattr(bp.Pipe, method), graph=graph, fanouts=fanouts, replace=replace)
        (batch,) = build(by_type(nodes, seed=seed), prob_name="w" if weighted else None)
        with monkeypatch.context() as patch:
            patch.setattr(hops, "FAIRLY_SMALL", -1)
            assert plain(build(by_type(nodes, seed=seed), prob_name="w" if weighted else None)) == [
                plain(batch)
            ]

        nodes = {name: nodes.get(name, []) for name in counts}
        for layer, fanout in zip(batch.sampled_subgraphs[::-1], fanouts[::-1], strict=True):
            assert plain(layer.original_column_node_ids) == nodes
            rows, offers, takes = {name: list(each) for name, each in nodes.items()}, Counter(), Counter()
            for name, (src, dst) in edges.items():
                source, _, target = name.split(":")
                for column, (node, picked) in enumerate(zip(nodes[target], picks(layer, name), strict=True)):
                    offered = np.flatnonzero((dst == node) & ((weights[name] > 0) | ~weighted)).tolist()
                    own = fanout[name] if isinstance(fanout, dict) else fanout
                    assert picked == offered if own < 0 else set(picked) <= set(offered)
                    assert replace or len(set(picked)) == len(picked)
                    shared = (name if isinstance(fanout, dict) else target, column, own)
                    offers[shared] += len(offered)
                    takes[shared] += len(picked)
                sources = src[layer.original_edge_ids[name].numpy()].tolist()
                rows[source] += [node for node in dict.fromkeys(sources) if node not in rows[source]]
                assert layer.sampled_csc[name].indices.tolist() == [
                    rows[source].index(each) for each in sources
                ]
            for (*_, own), offered, taken in zip(offers, offers.values(), takes.values(), strict=True):
                assert taken == (offered if own < 0 else own if replace and offered else min(own, offered))
            assert plain(layer.original_row_node_ids) == rows
            nodes = rows
        assert plain(batch.input_nodes) == nodes


def columns_of_two_types(**changes):
    """a0 <- a1;  b0 <- a0, a1, b1;  b1 <- nothing."""
    given = {
        "node_type_offset": [0, 2, 4],
        "type_per_edge": [1, 0, 0, 2],
        "node_type_to_id": {"b": 1, "a": 0},
        "edge_type_to_id": {"b:z:b": 2, "a:x:b": 0, "a:y:a": 1},
    }
    return bp.fused_csc_sampling_graph([0, 1, 1, 4, 4], np.array([1, 0, 1, 3], np.int32), **given | changes)


def test_columns_in_graphbolts_form_name_edges_by_their_place():
    graph = columns_of_two_types()
    assert (graph.num_nodes, graph.num_edges) == ({"a": 2, "b": 2}, {"b:z:b": 1, "a:x:b": 2, "a:y:a": 1})
    (batch,) = by_type({"b": [0]}).sample_neighbor(graph, [torch.tensor([0, 5, 0]), [5, 5, 0]])
    assert plain([batch.edge_ids(1), batch.edge_ids(0), batch.input_nodes]) == [
        {"a:x:b": [1, 2], "a:y:a": [], "b:z:b": []},
        {"a:x:b": [], "a:y:a": [0], "b:z:b": []},
        {"a": [0, 1], "b": [0]},
    ]
    graph.add_edge_attribute("w", {"a:y:a": [7], "b:z:b": [8], "a:x:b": [5, 6]})
    assert graph.edge_attributes["w"].tolist() == [7, 5, 6, 8]


@pytest.mark.parametrize(
    ("changes", "error", "message"),
    [
        ({"type_per_edge": None}, ValueError, "also needs type_per_edge"),
        ({"type_per_edge": [1, 0, 0, 3]}, IndexError, "there are 3 edge types"),
        (
            {"type_per_edge": [1, 0, 2, 2]},
            ValueError,
            "edge 2 runs from a node of type 'a' to one of type 'b'",
        ),
        ({"type_per_edge": [0, 0, 0, 2]}, ValueError, "edge 0 .* has the type 'a:x:b'"),
        ({"type_per_edge": [1.0, 0, 0, 2]}, TypeError, "one integer for each edge"),
        ({"node_type_offset": [0, 5, 4]}, ValueError, "must rise from 0 to 4 in 3 entries"),
        ({"node_type_to_id": {"a": 0, "b": 0}}, ValueError, "each of the ids 0 to 1"),
        ({"node_type_to_id": {"a": 0, "c": 1}}, KeyError, "no node type 'b'"),
        ({"edge_type_to_id": {"x": 0}}, ValueError, "src:relation:dst"),
    ],
)
def test_types_that_do_not_fit_the_columns_are_refused(changes, error, message):
    with pytest.raises(error, match=message):
        columns_of_two_types(**changes)


def test_edge_types_may_be_tuples_and_counts_are_inferred():
    graph = bp.from_edges({("a", "r", "b"): torch.tensor([[4], [1]], dtype=torch.int32)}, num_nodes={"c": 3})
    assert (graph.num_nodes, graph.num_edges) == ({"c": 3, "a": 5, "b": 2}, {"a:r:b": 1})
    store = bp.BasicFeatureStore({("edge", ("a", "r", "b"), "e"): [9]})
    pipe = by_type({("a", "r", "b"): [[4, 1]]}).sample_neighbor(graph, [{("a", "r", "b"): 1}])
    (batch,) = pipe.fetch_feature(store, None, {("a", "r", "b"): "e"})
    assert plain(batch.edge_features) == [{("a:r:b", "e"): [9]}]


def test_mistakes_with_types_are_named(shop, graph):
    users, pairs = by_type({"user": [0]}), by_type({BUYS: [[0, 0]]}).sample_neighbor(shop, [1])
    store = bp.BasicFeatureStore({("node", None, "x"): [1]})
    for build, error, message in [
        (
            lambda: bp.from_edges({BUYS: ([0], [3])}, num_nodes={"item": 3}),
            IndexError,
            "dst of 'user:buys:item'",
        ),
        (lambda: bp.from_edges({BUYS: ([0], [0])}, {"item": 3}), TypeError, "num_nodes="),
        (lambda: bp.from_edges({BUYS: [0]}), ValueError, "must be a pair"),
        (lambda: bp.from_edges({BUYS: ([2**30], [2**30])}), ValueError, "number of nodes must be between"),
        (lambda: shop.add_edge_attribute("w", torch.ones(400)), TypeError, "'w' must be of type Mapping"),
        (lambda: shop.add_edge_attribute("w", {BUYS: torch.ones(150)}), ValueError, "lacks the edge types"),
        (lambda: users.sample_neighbor(shop, [{BUYS: 1}]), ValueError, "lacks the edge types"),
        (lambda: users.sample_neighbor(shop, [[1, 1]]), ValueError, "has 3 edge types"),
        (lambda: users.sample_neighbor(graph, [[1, 1]]), TypeError, "graph without types"),
        (lambda: users.sample_neighbor(graph, [1]), TypeError, "the graph has none"),
        (
            lambda: bp.ItemSampler(bp.ItemSet(1), 1).sample_neighbor(shop, [1]),
            TypeError,
            "use a HeteroItemSet",
        ),
        (lambda: by_type({"usr": [0]}).sample_neighbor(shop, [1]), KeyError, "no node type 'usr'"),
        (lambda: by_type({"item": [20]}).sample_neighbor(shop, [1]), IndexError, "id 20, .* for 20 nodes"),
        (lambda: by_type({BUYS: [[0, 20]]}).sample_uniform_negative(shop, 1), IndexError, "id 20"),
        (lambda: users.fetch_feature(store, ["x"]), ValueError, "must be a dict by type"),
        (lambda: pairs.exclude_seed_edges(True), ValueError, "needs reverse_etypes_mapping"),
        (lambda: pairs.exclude_seed_edges(False, {BUYS: BOUGHT}), ValueError, "has no effect"),
        (lambda: pairs.exclude_seed_edges(True, {BUYS: KNOWS}), ValueError, "cannot be the reverse"),
        (
            lambda: pairs.exclude_seed_edges(True, {BUYS: "item:r:user"}),
            KeyError,
            "no edge type 'item:r:user'",
        ),
        (lambda: bp.HeteroItemSet({"a": bp.ItemSet(1), "b": bp.ItemSet(1, "id")}), ValueError, "equal names"),
    ]:
        with pytest.raises(error, match=message):
            list(build())


def test_items_of_several_types_are_shuffled_together_with_their_labels():
    sets = {
        name: bp.ItemSet((torch.arange(n), torch.arange(n) + n))
        for name, n in (("a", 40), ("b", 0), ("c", 25))
    }
    items, seen = bp.HeteroItemSet(sets), []
    for batch in (batches := list(bp.ItemSampler(items, 20, shuffle=True, seed=0))):
        for name, seeds in batch.seeds.items():
            assert torch.equal(batch.labels[name], seeds + len(sets[name]))
            seen += [(name, seed) for seed in seeds.tolist()]
    assert sorted(seen) == [(name, seed) for name in sets for seed in range(len(sets[name]))]
    assert list(batches[0].seeds) == ["a", "c"]
    assert plain([items[-1], items[39:41]]) == [{"c": [24, 49]}, {"a": [[39], [79]], "c": [[0], [25]]}]


@pytest.mark.parametrize("by_hand", [False, True])
@pytest.mark.parametrize("mapping", [None, {BUYS: BOUGHT}, {BOUGHT: BUYS, KNOWS: KNOWS}])
def test_exactly_the_seed_edges_and_their_reverses_are_left_out(shop, lists, mapping, by_hand):
    seeds = {BUYS: lists[BUYS].T[:9], KNOWS: lists[KNOWS].T[:40]}
    banned = {name: set(map(tuple, pairs.tolist())) for name, pairs in seeds.items()} | {BOUGHT: set()}
    if mapping:
        banned[BOUGHT] = {pair[::-1] for pair in banned[BUYS]}
        banned[KNOWS] |= {pair[::-1] for pair in banned[KNOWS] if KNOWS in mapping}
    pipe = by_type(seeds).sample_neighbor(shop, [-1, -1])
    (whole,) = pipe
    (cut,) = pipe if by_hand else pipe.exclude_seed_edges(bool(mapping), mapping)
    cut = bp.exclude_seed_edges(cut, bool(mapping), mapping) if by_hand else cut
    for before, after in zip(whole.sampled_subgraphs, cut.sampled_subgraphs, strict=True):
        for name, ends in lists.items():
            kept = [
                [e for e in each if tuple(ends[:, e]) not in banned[name]] for each in picks(before, name)
            ]
            assert picks(after, name) == kept
    nodes, numbers = cut.sampled_subgraphs[-1].original_column_node_ids, cut.compacted_seeds[BUYS]
    assert plain([nodes["user"][numbers[:, 0]], nodes["item"][numbers[:, 1]]]) == seeds[BUYS].T.tolist()


def test_negatives_are_all_the_targets_of_the_right_type_that_are_no_edge(shop, lists):
    (batch,) = by_type({BUYS: [[3, 0]], KNOWS: [[3, 0]]}).sample_uniform_negative(shop, 500)
    for name, count, loop in ((BUYS, 20, []), (KNOWS, 30, [3])):
        src, dst = lists[name]
        assert set(batch.seeds[name][1:, 1].tolist()) == set(range(count)) - {
            0,
            *loop,
            *dst[src == 3].tolist(),
        }
        assert plain([batch.labels[name], batch.indexes[name]]) == [[1] + [0] * 500, [0] * 501]


@pytest.fixture
def make_links(shop, lists):
    store = bp.BasicFeatureStore(
        {
            ("node", "user", "x"): torch.arange(30) + 100,
            ("node", "item", "x"): torch.arange(20) + 200,
            ("edge", BUYS, "ends"): lists[BUYS].T,
        }
    )

    def make(seed=1, count=40):
        return (
            by_type({BUYS: lists[BUYS].T[:count], KNOWS: lists[KNOWS].T[: 60 - count]}, 8, seed, shuffle=True)
            .sample_uniform_negative(shop, 2)
            .sample_neighbor(shop, [3, {BUYS: 2, BOUGHT: 1, KNOWS: 2}])
            .exclude_seed_edges(True, {BUYS: BOUGHT})
            .fetch_feature(store, {"user": ["x"], "item": ["x"]}, {BUYS: ["ends"]})
        )

    return make


@pytest.mark.filterwarnings("ignore:Sparse CSR tensor support")
def test_features_and_pygs_arguments_come_by_type(make_links):
    batch = next(iter(make_links()))
    x = {name: batch.node_features[name, "x"] for name in ("user", "item")}
    assert plain(x) == plain(
        {"user": batch.input_nodes["user"] + 100, "item": batch.input_nodes["item"] + 200}
    )
    (sources, targets), edges, sizes = batch.sampled_subgraphs[0].to_pyg(x)
    ends = torch.stack([sources["user"][edges[BUYS][0]] - 100, targets["item"][edges[BUYS][1]] - 200], 1)
    assert plain(ends) == plain(batch.edge_features[0][BUYS, "ends"]) != []
    matrix = batch.sampled_subgraphs[0].to_pyg(x, layout=torch.sparse_csr).edge_index[BUYS]
    assert matrix.shape[::-1] == sizes[BUYS] == (len(x["user"]), len(targets["item"]))


@pytest.mark.parametrize(
    "options", [{"num_threads": 3}, {"num_workers": 1}, {"num_workers": 3, "num_threads": 2}]
)
def test_batches_and_resuming_are_the_same_for_any_workers_and_threads(make_links, options, monkeypatch):
    monkeypatch.setattr(_threads, "_WORTH_THREADS_SECONDS", 0)
    bare, loader = make_links(), bp.DataLoader(make_links(), **options)
    epochs = [plain(bare), plain(bare)]
    assert plain(loader) == epochs[0] != epochs[1]
    next(iter(loader))
    resumed = bp.DataLoader(pickle.loads(pickle.dumps(make_links(seed=5))), **options)
    resumed.load_state_dict(loader.state_dict())
    assert plain(resumed) == epochs[1][1:]
    with pytest.raises(ValueError, match="items_by_type"):
        make_links(count=41).load_state_dict(loader.state_dict())


def test_features_of_a_type_that_the_graph_lacks_are_refused(shop):
    store = bp.BasicFeatureStore({("node", "items", "x"): torch.arange(20)})
    pipe = bp.ItemSampler(bp.HeteroItemSet({"item": bp.ItemSet(4)}), 2).sample_neighbor(shop, [1])
    with pytest.raises(KeyError, match="has the type 'items'; the graph has"):
        next(iter(pipe.fetch_feature(store, {"items": ["x"]})))
