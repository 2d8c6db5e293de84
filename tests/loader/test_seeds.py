"""A batch is a function of seed, epoch and index."""

import hashlib
import json
import pickle

import pytest
import torch

import boltpipe as bp
from tests.loader.batches import plain, seeds_of

PARALLEL = [{}, {"num_threads": 2}, pytest.param({"num_workers": 2}, marks=pytest.mark.slow)]


def digest(batches):
    parts = [
        [batch.seeds, batch.input_nodes, [layer.original_edge_ids for layer in batch.sampled_subgraphs]]
        for batch in batches
    ]
    return hashlib.sha256(json.dumps(plain(parts)).encode()).hexdigest()[:16]


# These values hold in every release and on every platform. A change that moves them breaks users' runs.
def test_golden_shuffle():
    sampler = bp.ItemSampler(bp.ItemSet(10), 4, shuffle=True, seed=926)
    assert [seeds_of(sampler), seeds_of(sampler)] == [
        [[6, 7, 5, 2], [4, 0, 9, 3], [8, 1]],
        [[2, 9, 6, 4], [8, 7, 1, 5], [0, 3]],
    ]
    huge = bp.ItemSampler(bp.ItemSet(2**40), 2, shuffle=True, seed=2**64 - 1)
    assert next(iter(huge)).seeds.tolist() == [314766794974, 846169878740]


@pytest.mark.parametrize(
    ("options", "golden"),
    [
        ({}, "d3fd7bcb3e15e04b"),
        ({"replace": True}, "2c6c9dd21a99f02c"),
        pytest.param({"prob_name": "weight"}, "31cb2c2d664e8491", marks=pytest.mark.slow),
        pytest.param({"prob_name": "weight", "replace": True}, "89205725df2ccd00", marks=pytest.mark.slow),
    ],
)
def test_golden_link_batches(graph, options, golden):
    sampler = bp.ItemSampler(bp.ItemSet(torch.arange(60).reshape(30, 2)), 8, shuffle=True, seed=926)
    pipe = sampler.sample_uniform_negative(graph, 2, allow_edges=True).sample_neighbor(
        graph, [4, 3], **options
    )
    assert digest([*pipe, *bp.DataLoader(pipe)]) == golden


@pytest.mark.slow
def test_golden_negatives_labor_and_types(graph):
    sampler = bp.ItemSampler(bp.ItemSet(torch.arange(60).reshape(30, 2)), 8, shuffle=True, seed=926)
    pipe = sampler.sample_uniform_negative(graph, 2).sample_layer_neighbor(graph, [4, 3]).exclude_seed_edges()
    ends = torch.arange(400, dtype=torch.int32).reshape(2, 200) ** 2 % 23
    typed = bp.from_edges({"a:x:a": ends, "b:y:a": ends.flip(0), "a:z:b": ends})
    items = bp.HeteroItemSet({"a": bp.ItemSet(9), "b": bp.ItemSet(9)})
    mixed = bp.ItemSampler(items, 4, shuffle=True, seed=926).sample_neighbor(typed, [3, [1, 2, 3]])
    assert (digest(pipe), digest(mixed)) == ("cfd3b60aa24ffb1a", "75a908ac46a7be30")


def test_golden_large_layers():
    graph = bp.fused_csc_sampling_graph(torch.arange(50_001) * 12, torch.arange(600_000) ** 2 % 49_999)
    pipe = bp.ItemSampler(bp.ItemSet(4000), 4000, shuffle=True, seed=926).sample_neighbor(graph, [2, 10])
    assert digest(pipe) == "eb59d04f104e5c3e"


def test_golden_wide_fanout():
    graph = bp.fused_csc_sampling_graph([0, 50], torch.zeros(50, dtype=torch.int32))
    assert (
        digest(bp.ItemSampler(bp.ItemSet(1), 1, seed=926).sample_neighbor(graph, [40])) == "97e0e0c60303ba54"
    )


@pytest.mark.parametrize("options", PARALLEL)
def test_a_loader_yields_the_bare_pipes_batches(make_pipe, options):
    bare, loader = make_pipe(), bp.DataLoader(make_pipe(), **options)
    epochs = [plain(bare), plain(bare)]
    assert epochs[0] != epochs[1]
    assert [plain(loader), plain(loader)] == epochs


@pytest.mark.parametrize("options", PARALLEL)
def test_iterating_leaves_torchs_generator_alone(make_pipe, options):
    before = torch.get_rng_state()
    assert len(list(bp.DataLoader(make_pipe().map(lambda batch: batch).prefetch(), **options))) == 7
    assert torch.equal(torch.get_rng_state(), before)


def test_an_absent_seed_is_drawn_once_at_construction(make_pipe):
    torch.manual_seed(1)
    first, other = make_pipe(seed=None), make_pipe(seed=None)
    torch.manual_seed(1)
    again = make_pipe(seed=None)
    torch.manual_seed(2)
    assert plain(first) == plain(again) != plain(other)


def test_any_epoch_can_be_chosen(make_pipe):
    pipe = make_pipe()
    epochs = [plain(pipe) for _ in range(3)]
    pipe.set_epoch(1)
    assert [plain(pipe), plain(pipe)] == epochs[1:]


def test_other_stages_do_not_move_the_random_stream(graph):
    def sampled(change):
        return plain(change(bp.ItemSampler(bp.ItemSet(20), 8, seed=3)).sample_neighbor(graph, [2]))

    expected = sampled(lambda pipe: pipe)
    assert sampled(lambda pipe: pipe.transform(lambda batch: bp.MiniBatch(seeds=batch.seeds))) == expected
    assert sampled(lambda pipe: pipe.prefetch().map(lambda batch: batch)) == expected


@pytest.mark.parametrize("options", PARALLEL)
@pytest.mark.parametrize("received", [1, 6])
def test_a_state_resumes_after_the_last_batch_received(make_pipe, options, received):
    bare = make_pipe()
    epochs = [plain(bare) for _ in range(3)]
    loader = bp.DataLoader(make_pipe().prefetch(4), **options)
    loader.set_epoch(1)
    batches = iter(loader)
    for _ in range(received):
        next(batches)
    state = json.loads(json.dumps(loader.state_dict()))

    resumed = bp.DataLoader(make_pipe(seed=None), **options)
    resumed.load_state_dict(state)
    resumed.set_epoch(state["epoch"])
    assert resumed.state_dict() == state
    assert [plain(resumed), plain(resumed)] == [epochs[1][received:], epochs[2]]


def test_a_state_stored_by_the_first_release_loads(make_pipe):
    pipe, stored = make_pipe(seed=0), {"version": 1, "seed": 7, "epoch": 0, "batch": 5}
    pipe.load_state_dict(stored | {"num_items": 50, "batch_size": 8, "shuffle": 1, "world_size": 1})
    assert plain(pipe) == plain(make_pipe(seed=7))[5:]
    assert (pipe.state_dict()["epoch"], pipe.state_dict()["batch"]) == (1, 0)


def test_an_iterator_that_is_never_read_spends_nothing(make_pipe):
    pipe, bare = make_pipe(), make_pipe()
    iter(pipe)
    assert plain(pipe) == plain(bare)
    pipe.load_state_dict(pipe.state_dict() | {"batch": 4})
    iter(pipe)
    assert plain(pipe) == plain(bare)[4:]


def test_a_state_that_does_not_fit_changes_nothing(make_pipe):
    pipe = make_pipe()
    good = pipe.state_dict()
    for state, message in [
        (make_pipe(batch_size=9).state_dict(), "saved with batch_size=9, but this pipe has 8"),
        (make_pipe(count=51).state_dict(), "num_items=51"),
        (good | {"version": 2}, "version 2"),
        (good | {"seed": 1, "batch": 8}, "batch must be between 0 and 7"),
        ({}, "lacks version, seed"),
    ]:
        with pytest.raises(ValueError, match=message):
            pipe.load_state_dict(state)
        assert pipe.state_dict() == good
    with pytest.raises(TypeError, match="use transform in place of map"):
        pipe.map(str).state_dict()


def test_a_pickled_pipe_goes_on_with_the_same_epoch(make_pipe):
    loader = bp.DataLoader(make_pipe(), num_threads=2)
    list(loader)
    twin = pickle.loads(pickle.dumps(loader))
    assert plain(twin) == plain(loader)
