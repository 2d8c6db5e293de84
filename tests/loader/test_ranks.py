"""The split of an epoch among ranks, which cannot ask each other."""

import itertools

import pytest

import boltpipe as bp
from tests.loader.batches import plain, seeds_of


def ranks(count=1000, size=50, world=2, **options):
    options = {"shuffle": True, "seed": 0, "world_size": world, **options}
    return [bp.DistributedItemSampler(bp.ItemSet(count), size, rank=rank, **options) for rank in range(world)]


def everything(batches_by_rank):
    return sorted(seed for batches in batches_by_rank for batch in batches for seed in batch)


def look(pipe, count):
    return seeds_of(itertools.islice(pipe, count))


@pytest.mark.parametrize(("size", "world"), [(1, 2), (2, 4), (3, 3), (7, 2)])
def test_every_rank_gets_as_many_batches_and_no_item_is_lost(size, world):
    for count in range(50):
        if 0 < count < world or (size == 1 and count % world):
            with pytest.raises(ValueError, match="give drop_uneven_inputs=True"):
                ranks(count, size, world)
            continue
        samplers = ranks(count, size, world)
        batches = [seeds_of(each) for each in samplers]
        assert {*map(len, batches), *map(len, samplers)} == {-(-count // (size * world))}
        assert all(0 < len(batch) <= size for each in batches for batch in each)
        assert everything(batches) == list(range(count))


@pytest.mark.parametrize("drop_last", [False, True])
@pytest.mark.parametrize("count", [0, 15, 16, 17, 23, 37])
def test_ranks_share_the_batches_of_one_process_until_the_last_rounds(count, drop_last):
    whole = seeds_of(bp.ItemSampler(bp.ItemSet(count), 2, shuffle=True, drop_last=drop_last, seed=0))
    for rank, part in enumerate(map(seeds_of, ranks(count, 2, 4, drop_last=drop_last))):
        same = len(whole) // 4 if drop_last or len(whole) % 4 == 0 else len(part) - 2
        assert part[:same] == whole[rank::4][:same]
        assert not drop_last or len(part) == same


@pytest.mark.parametrize("count", [1000, 901, 60])
@pytest.mark.parametrize("looks", [[1], [1, 1, 1], [3], [2, 1, 5]])
def test_no_look_on_one_rank_breaks_the_split(count, looks):
    samplers = ranks(count)
    for _ in range(3):
        for batches in looks:
            look(samplers[0], batches if count > 60 else 1)
        batches = [seeds_of(each) for each in samplers]
        assert len(batches[0]) == len(batches[1])
        assert everything(batches) == list(range(count))


def test_one_peek_leaves_no_trace_even_in_a_resumed_epoch():
    curious, other = ranks()[0], ranks()[0]
    look(curious, 1)
    epochs = [seeds_of(other), seeds_of(other)]
    assert seeds_of(curious) == epochs[0]
    curious.load_state_dict(other.state_dict() | {"epoch": 1, "batch": 4})
    look(curious, 1)
    curious.set_epoch(1)
    assert seeds_of(curious) == epochs[1][4:]


def test_epochs_that_are_always_cut_short_still_reach_every_item(graph):
    samplers = ranks(200, 10)
    seen = [[batch for _ in range(40) for batch in look(each, 3)] for each in samplers]
    assert set(everything(seen)) == set(range(200))
    assert len(set(map(frozenset, seen[0]))) == 120
    unshuffled = ranks(200, 10, shuffle=False)[0].sample_neighbor(graph, [1])
    first, second = (plain(list(itertools.islice(unshuffled, 2))) for _ in range(2))
    assert first[0]["seeds"] == second[0]["seeds"]
    assert first != second


@pytest.mark.parametrize("workers", [0, pytest.param(2, marks=pytest.mark.slow)])
def test_a_restarted_epoch_resumes_and_set_epoch_forgets_the_restart(workers):
    first, resumed = ranks()[1], bp.DataLoader(ranks()[1], workers)
    look(first, 2)
    stream = iter(first)
    look(stream, 4)
    resumed.load_state_dict(first.state_dict())
    assert seeds_of(resumed) == seeds_of(stream) != seeds_of(ranks()[1])[4:]
    look(first, 2)
    first.set_epoch(1)
    assert seeds_of(first) == seeds_of(resumed)


def test_the_last_batch_of_a_resumed_epoch_is_no_peek():
    first, second = (bp.DistributedItemSampler(bp.ItemSet(12), 2, rank=0, world_size=2) for _ in range(2))
    batches = iter(first)
    next(batches), next(batches)
    second.load_state_dict(first.state_dict())
    next(iter(second))
    assert len(list(second)) == 3
