import itertools
from collections import Counter

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

import boltpipe as bp
from tests.loader.batches import seeds_of


def flat(pipe):
    return list(itertools.chain(*seeds_of(pipe)))


def test_batches_carry_each_array_under_its_name():
    items = bp.ItemSet((torch.arange(5), np.arange(5) * 2, [9, 8, 7, 6, 5]), ("seeds", "labels", "age"))
    batches = list(bp.ItemSampler(items, 2))
    assert [batch.seeds.tolist() for batch in batches] == [[0, 1], [2, 3], [4]]
    assert [batch.labels.tolist() for batch in batches] == [[0, 2], [4, 6], [8]]
    assert [batch.age.tolist() for batch in batches] == [[9, 8], [7, 6], [5]]


def test_an_item_set_indexes_like_a_list():
    items = bp.ItemSet((torch.arange(5), torch.arange(5) * 2))
    assert items.names == ("seeds", "labels")
    assert [int(part) for part in items[-1]] == [4, 8]
    assert [part.tolist() for part in items[1:4:2]] == [[1, 3], [2, 6]]
    assert [int(item) for item in bp.ItemSet(3)] == [0, 1, 2]
    with pytest.raises(IndexError):
        items[5]


@settings(settings.get_profile("loader"), max_examples=60)
@given(st.integers(0, 1200), st.integers(1, 300), st.booleans(), st.integers(0, 2**64 - 1))
def test_a_shuffled_epoch_holds_each_item_once(count, size, drop_last, seed):
    sampler = bp.ItemSampler(bp.ItemSet(count), size, shuffle=True, drop_last=drop_last, seed=seed)
    batches = seeds_of(sampler)
    items = list(itertools.chain(*batches))
    assert len(batches) == len(sampler)
    assert all(len(batch) == size for batch in batches[:-1])
    assert len(items) == len(set(items)) == (count - count % size if drop_last else count)
    assert set(items) <= set(range(count))


def test_every_order_is_equally_likely():
    sampler = bp.ItemSampler(bp.ItemSet(4), 4, shuffle=True, seed=0)
    counts = Counter(tuple(flat(sampler)) for _ in range(4800))
    assert len(counts) == 24
    # 49.7 is the 99.9th percentile of chi-squared with 23 degrees of freedom.
    assert sum((count - 200) ** 2 / 200 for count in counts.values()) < 49.7


def test_labels_follow_their_seeds_through_a_shuffle():
    items = bp.ItemSet((torch.arange(99), torch.arange(99).to(torch.bfloat16)))
    for batch in bp.ItemSampler(items, 10, shuffle=True):
        assert batch.labels.dtype == torch.bfloat16
        assert batch.labels.tolist() == batch.seeds.tolist()


def test_writing_to_a_batch_leaves_the_items_alone():
    sampler = bp.ItemSampler(bp.ItemSet(torch.arange(4)), 4)
    next(iter(sampler)).seeds.zero_()
    assert flat(sampler) == [0, 1, 2, 3]


def test_an_early_break_does_not_repeat_the_shuffle():
    sampler = bp.ItemSampler(bp.ItemSet(100), 10, shuffle=True, seed=0)
    assert next(iter(sampler)).seeds.tolist() != next(iter(sampler)).seeds.tolist()


def test_an_item_set_takes_an_array_of_places_or_a_mask():
    items = bp.ItemSet(torch.tensor([5, 6, 7]))
    for index in (
        torch.tensor([0, 2]),
        [0, -1],
        np.array([0, 2], np.int32),
        torch.tensor([True, False, True]),
    ):
        assert items[index].tolist() == [5, 7]
    assert (items[[]].tolist(), items[torch.tensor(1)]) == ([], 6)
    for bad in (3, -4):
        with pytest.raises(IndexError, match=f"id {bad}, which is out of range for 3 items"):
            items[[0, bad]]


def test_an_int32_count_gives_int32_ids():
    assert bp.ItemSet(torch.tensor(3, dtype=torch.int32))[:].dtype == torch.int32


@pytest.mark.parametrize(
    ("build", "error", "message"),
    [
        (lambda: bp.ItemSet((torch.arange(2), torch.arange(3))), ValueError, r"lengths \[2, 3\]"),
        (lambda: bp.ItemSet(()), ValueError, "one or more arrays"),
        (lambda: bp.ItemSet(-1), ValueError, "number of items"),
        (lambda: bp.ItemSet("abc"), TypeError, "not str"),
        (lambda: bp.ItemSet(["a"]), TypeError, "must hold numbers"),
        (lambda: bp.ItemSet([[1], [1, 2]]), TypeError, "regular shape"),
        (lambda: bp.ItemSet(3, ("seeds", "labels")), ValueError, "name of its own"),
        (lambda: bp.ItemSet(3, "to"), ValueError, "'to' cannot name"),
        (lambda: bp.ItemSampler(torch.arange(3), 1), TypeError, "ItemSet"),
        (lambda: bp.ItemSampler(bp.ItemSet(3), 0), ValueError, "batch_size must be between 1"),
        (lambda: bp.ItemSampler(bp.ItemSet(3), 2.0), TypeError, "batch_size must be an integer"),
        (lambda: bp.ItemSampler(bp.ItemSet(3), 1, seed=-1), ValueError, "seed"),
        (lambda: bp.DistributedItemSampler(bp.ItemSet(3), 1), RuntimeError, "init_process_group"),
        (lambda: bp.DistributedItemSampler(bp.ItemSet(3), 1, rank=2, world_size=2), ValueError, "rank"),
        (
            lambda: bp.DistributedItemSampler(bp.ItemSet(3), 1, shuffle=True, rank=0, world_size=2),
            ValueError,
            "give a seed",
        ),
    ],
)
def test_bad_arguments_are_named(build, error, message):
    with pytest.raises(error, match=message):
        build()
