"""`boltpipe.pyg`. PyG's own sampler needs a compiled package, so `benchmarks/loader` compares with that."""

import inspect
import pickle

import numpy as np
import pytest
import torch

from boltpipe import _threads
from tests.loader.batches import assert_follows, plain, random_typed_graph, sample

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore:Sparse")]


@pytest.fixture
def ours(pyg):
    import boltpipe.pyg

    return boltpipe.pyg


@pytest.fixture
def data(pyg):
    rng = torch.Generator().manual_seed(0)
    edges = torch.randint(50, (2, 400), generator=rng)
    return pyg.data.Data(
        torch.randn(50, 4, generator=rng), edges, edges.t().clone(), torch.arange(50), name="g"
    )


def contents(batch):
    return plain([dict(store) for store in batch.stores])


def pairs(edge_index):
    return list(zip(*edge_index.tolist(), strict=True))


def test_whole_neighbourhoods_are_those_of_a_plain_search(pyg, ours):
    for seed in range(100):
        counts, edges = random_typed_graph(np.random.default_rng(seed))
        edges = {tuple(name.split(":")): torch.from_numpy(ends).long() for name, ends in edges.items()}
        data = pyg.data.HeteroData()
        for name, count in counts.items():
            data[name].x = torch.arange(count) * 10
        for name, ends in edges.items():
            data[name].edge_index, data[name].edge_attr = ends, ends.t()
        (batch,) = ours.NeighborLoader(data, [-1] * 3, ("a", [2, 0]), batch_size=5)

        nodes, ids = {name: [] for name in counts} | {"a": [2, 0]}, {name: [] for name in edges}
        sizes = {name: [0, len(each)] for name, each in nodes.items()}
        for _ in range(3):
            for name, (src, dst) in edges.items():
                for node in nodes[name[2]][sizes[name[2]][-2] : sizes[name[2]][-1]]:
                    ids[name] += (found := (dst == node).nonzero()[:, 0].tolist())
                    nodes[name[0]] += [
                        n for n in dict.fromkeys(src[found].tolist()) if n not in nodes[name[0]]
                    ]
            sizes = {name: [*sizes[name], len(nodes[name])] for name in nodes}
        for name, store in batch.node_items():
            assert plain([store.n_id, store.x // 10]) == [nodes[name]] * 2
            assert store.num_sampled_nodes == np.diff(sizes[name]).tolist()
        for name, store in batch.edge_items():
            ends = [batch[name[2 * end]].n_id[store.edge_index[end]] for end in range(2)]
            assert (store.e_id.tolist(), sum(store.num_sampled_edges)) == (ids[name], len(ids[name]))
            assert plain(ends) == plain(edges[name][:, ids[name]]) == plain(store.edge_attr.t())
        assert (batch["a"].batch_size, batch["a"].input_id.tolist()) == (2, [0, 1])


def test_the_first_fanout_is_the_seeds_and_small_batches_are_sampled_like_large_ones(ours, data, monkeypatch):
    def epoch():
        torch.manual_seed(0)
        return list(ours.NeighborLoader(data, [1, 3, 2], batch_size=8, shuffle=True))

    batches, degrees = epoch(), data.edge_index[1].bincount()
    for batch in batches:
        fanouts = torch.tensor([1, 3, 2, 0]).repeat_interleave(torch.tensor(batch.num_sampled_nodes))
        assert torch.equal(
            batch.edge_index[1].bincount(minlength=len(fanouts)), fanouts.minimum(degrees[batch.n_id])
        )
        assert torch.equal(batch.n_id[batch.edge_index].t(), batch.edge_attr)
        assert torch.equal(batch.x, data.x[batch.y])
        assert (batch.name, batch.n_id.dtype, batch.validate()) == ("g", torch.int64, True)
    assert sorted(node for batch in batches for node in batch.y[: batch.batch_size].tolist()) == list(
        range(50)
    )
    monkeypatch.setattr(ours._subgraphs, "FAIRLY_SMALL", 0)
    assert list(map(contents, epoch())) == list(map(contents, batches))


def test_torchs_generator_decides_each_epoch_for_any_number_of_workers(ours, data, monkeypatch):
    monkeypatch.setattr(_threads, "_WORTH_THREADS_SECONDS", 0)

    def epochs(**options):
        loader = ours.LinkNeighborLoader(
            data, [2], batch_size=64, neg_sampling="binary", shuffle=True, **options
        )
        loader = pickle.loads(pickle.dumps(loader))
        torch.manual_seed(1)
        assert (len(loader), len(loader.dataset)) == (7, 400)
        return [list(map(contents, loader)) for _ in range(2)]

    first, second = epochs()
    assert first != second
    assert epochs(num_workers=3, persistent_workers=True, pin_memory=True) == [first, second]


def test_attributes_are_looked_up_for_each_batch(ours, data):
    loader = ours.NeighborLoader(data, [2], data.y >= 48, batch_size=2, transform=lambda batch: (batch,))
    assert next(iter(loader))[0].input_id.tolist() == [48, 49]
    del loader.data.x
    data.num_nodes, data.y, data.n_id = 50, -data.y, torch.arange(50) + 100
    data.learned, data.words = torch.ones(50, requires_grad=True), list(map(str, range(50)))
    data.strided, data.array = torch.arange(100)[::2], np.arange(50)
    ((batch,),) = loader
    nodes = batch.n_id - 100
    assert (batch.x, batch.num_nodes, batch.words[:2]) == (None, len(nodes), ["48", "49"])
    assert plain([-batch.y, batch.strided // 2, batch.array]) == [nodes.tolist()] * 3
    batch.learned.sum().backward()
    assert data.learned.grad.nonzero()[:, 0].tolist() == sorted(nodes.tolist())


def test_weights_choose_the_edges(ours, data):
    data.weight = (torch.arange(400) % 2).float()
    (batch,) = ours.NeighborLoader(data, [-1], batch_size=50, weight_attr="weight")
    assert sorted(batch.e_id.tolist()) == list(range(1, 400, 2))


@pytest.mark.parametrize("aggr", ["mean", "sum", "max"])
def test_a_matrix_gives_a_layer_the_outputs_and_gradients_of_the_edge_list(pyg, ours, data, graph, aggr):
    torch.manual_seed(0)
    conv = pyg.nn.SAGEConv(4, 3, aggr)

    def step(x, arguments):
        out = conv(*arguments(x := x.clone().requires_grad_()))
        return out, *torch.autograd.grad(out.square().sum(), [x, conv.lin_l.weight])

    # With replacement, so that the matrix has entries twice, and in no order.
    (layer,) = sample(graph, range(20), [6], replace=aggr != "max").sampled_subgraphs
    x = torch.randn(len(layer.original_row_node_ids), 4)
    expected = step(x, layer.to_pyg)
    torch.testing.assert_close(step(x, lambda x: layer.to_pyg(x, layout=torch.sparse_csr)), expected)

    data = pyg.data.Data(data.x, pyg.utils.coalesce(data.edge_index, sort_by_row=False))
    sparse = pyg.transforms.ToSparseTensor(layout=torch.sparse_csr)(data)
    listed, matrix = (
        next(iter(ours.NeighborLoader(each, [-1, -1], batch_size=3))) for each in (data, sparse)
    )
    assert "edge_index" not in matrix
    expected = step(listed.x, lambda x: (x, listed.edge_index))
    torch.testing.assert_close(step(matrix.x, lambda x: (x, matrix.adj_t)), expected)


@pytest.mark.parametrize(
    ("given", "labels"), [(None, [1, 1, 1]), ([0, 2, 1], [1, 3, 2]), ([4, 2, 1], [4, 2, 1])]
)
def test_binary_negatives_follow_the_seed_edges_and_are_no_edges(ours, data, given, labels):
    seeds = torch.tensor([[7, 3, 7], [1, 9, 3]])
    (batch,) = ours.LinkNeighborLoader(data, [2], seeds, given, neg_sampling_ratio=333.1, batch_size=3)
    drawn = pairs(batch.n_id[batch.edge_label_index])
    assert (drawn[:3], batch.edge_label.tolist()) == (pairs(seeds), labels + [0] * 1000)
    assert set(drawn[3:]).isdisjoint([*pairs(data.edge_index), *pairs(seeds), *((n, n) for n in range(50))])
    assert batch.n_id[: batch.num_sampled_nodes[0]].tolist() == sorted(
        {node for pair in drawn for node in pair}
    )


def test_triplets_between_two_types_draw_their_targets_by_weight(pyg, ours):
    data = pyg.data.HeteroData({"user": {"num_nodes": 3}, "item": {"num_nodes": 5}})
    data["user", "buys", "item"].edge_index = torch.tensor([[2, 1], [4, 0]])
    negatives = {"mode": "triplet", "amount": 3000, "dst_weight": torch.tensor([1.0, 0, 2, 3, 4])}
    torch.manual_seed(0)
    (batch,) = ours.LinkNeighborLoader(data, [1], ("user", "item"), neg_sampling=negatives, batch_size=2)
    users, items = batch["user"], batch["item"]
    assert plain([users.n_id[users.src_index], items.n_id[items.dst_pos_index]]) == [[2, 1], [4, 0]]
    assert_follows(items.n_id[items.dst_neg_index[0]].tolist(), {0: 1 / 6, 2: 2 / 6, 3: 3 / 6})
    assert_follows(items.n_id[items.dst_neg_index[1]].tolist(), {2: 2 / 9, 3: 3 / 9, 4: 4 / 9})


def test_a_graph_with_no_negative_warns(pyg, ours):
    data = pyg.data.Data(edge_index=torch.tensor([[0, 1], [1, 0]]), num_nodes=2)
    with pytest.warns(UserWarning, match="some negatives are edges"):
        list(ours.LinkNeighborLoader(data, [1], neg_sampling_ratio=1, batch_size=2))


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("disjoint", True),
        ("directed", False),
        ("subgraph_type", "induced"),
        ("time_attr", "time"),
        ("input_time", torch.ones(50)),
        ("sampler", [0]),
        ("batchsize", 2),
    ],
)
def test_an_argument_that_is_not_supported_is_refused_by_name(ours, data, name, value):
    for loader in (ours.NeighborLoader, ours.LinkNeighborLoader):
        with pytest.raises((ValueError, TypeError), match=name):
            loader(data, [2], **{name: value})


def test_pygs_own_defaults_are_accepted(pyg, ours, data):
    for name in ours.__all__:
        theirs = inspect.signature(getattr(pyg.loader, name)).parameters.values()
        defaults = {each.name: each.default for each in theirs if each.default is not each.empty}
        assert len(defaults) > 10
        assert next(iter(getattr(ours, name)(data, [2], **defaults))).input_id.tolist() == [0]


def test_bad_input_is_named(pyg, ours, data):
    nodes, links = ours.NeighborLoader, ours.LinkNeighborLoader
    typed = data.to_heterogeneous()
    for build, error, message in [
        (lambda: nodes((None, None), [1]), TypeError, "a Data or a HeteroData"),
        (lambda: nodes(data, 5), TypeError, "num_neighbors must be a list"),
        (lambda: nodes(data, [-2]), ValueError, "num_neighbors must be between -1"),
        (lambda: nodes(data, [1], [50]), IndexError, "input_nodes holds id 50"),
        (lambda: nodes(data, [1], torch.ones(9, dtype=torch.bool)), ValueError, "there are 50 nodes"),
        (lambda: nodes(data, [1], weight_attr="w"), ValueError, "no edges have that attribute"),
        (
            lambda: nodes(pyg.data.Data(data.x[:9], data.edge_index), [1]),
            IndexError,
            "edge_index holds id 49",
        ),
        (lambda: nodes(typed, [1]), TypeError, "input_nodes must be a node type"),
        (lambda: nodes(typed, [1], "paper"), KeyError, "no node type 'paper'"),
        (lambda: links(typed, [1], ("a", "b", "c")), KeyError, "no edge type"),
        (lambda: links(data, [1], data.edge_index.t()), ValueError, r"the shape \(2, N\)"),
        (lambda: links(data, [1], None, torch.ones(3)), ValueError, "edge_label has 3 entries"),
        (lambda: links(data, [1], None, torch.ones(400), neg_sampling="triplet"), ValueError, "triplet"),
    ]:
        with pytest.raises(error, match=message):
            build()


def test_stores_are_known_by_name_whatever_happens_to_their_order(pyg, ours):
    data = pyg.data.HeteroData()
    data["u"].x, data["i"].x = torch.arange(3.0), torch.arange(10.0, 13)
    data["i", "to", "u"].edge_index = torch.tensor([[0, 1], [2, 2]])
    loader = ours.NeighborLoader(data, np.array([-1]), ("u", (2,)))
    x = data["u"].x
    del data["u"]
    data["u"].x, _ = x, data["stray"]
    batches = iter(loader)
    assert len(batches) == 1
    batch = next(batches)
    assert (batch["u"].x.tolist(), batch["u"].batch_size, batch["i"].x.tolist()) == ([2], 1, [10, 11])


def test_a_hook_that_would_never_be_called_is_refused(ours, data):
    with pytest.raises(TypeError, match="never calls a subclass's filter_fn"):
        type("Own", (ours.NeighborLoader,), {"filter_fn": id})(data, [1])
