"""The samplers that cut items into batches."""

from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray

from boltpipe import _checks
from boltpipe._epochs import Epoch, RankCursor, choose_seed
from boltpipe._items import HeteroItemSet, ItemSet
from boltpipe._kernels.draws import derive, shuffle_places
from boltpipe._minibatch import MiniBatch
from boltpipe._pipe import Source, Stream
from boltpipe._torch_pipes import in_torch_worker


@dataclass
class Batches:
    """Makes any batch of any epoch. The ranks take turns at the `total` batches of one common order.

    The last `evened` rounds share their items out equally, so that no rank goes without a batch.
    """

    items: ItemSet | HeteroItemSet
    size: int
    shuffle: bool
    total: int
    rank: int = 0
    world_size: int = 1
    evened: int = 0

    @property
    def count(self) -> int:
        return self.total // self.world_size

    def even_out(self) -> None:
        length, ranks = len(self.items), self.world_size
        rounds = -(-self.total // ranks)
        if length < rounds * ranks:
            raise ValueError(
                f"{length} items in batches of {self.size} cannot give each of {ranks} ranks as many "
                "batches as the others: give drop_uneven_inputs=True to leave the last items out"
            )
        self.evened = 1 if length - (rounds - 1) * ranks * self.size >= ranks else 2
        self.total = rounds * ranks

    def checksum(self) -> int:
        return self.items._checksum()

    def make(self, epoch_key: int, restarts: int, index: int) -> MiniBatch:
        number = index * self.world_size + self.rank
        places, key = self._places(number), derive(epoch_key, number)
        if restarts:
            key = derive(key, -2 - restarts)
        if self.shuffle:
            if restarts:
                places = self._others_of_this_rank(derive(epoch_key, -1 - restarts), index, len(places))
            shuffle_places(derive(epoch_key, -1), self.items._length, places)
        batch, items = MiniBatch(_key=key), self.items
        for name, value in zip(items._names, items._take(places), strict=True):
            setattr(batch, name, value)
        return batch

    def _places(self, number: int) -> NDArray[np.int64]:
        """Where a batch lies in the common order."""
        length, parts = self.items._length, self.evened * self.world_size
        if (part := number - (self.total - parts)) < 0:
            return np.arange(number * self.size, min((number + 1) * self.size, length), dtype=np.int64)
        start = (self.total - parts) * self.size
        rest = length - start
        return np.arange(start + rest * part // parts, start + rest * (part + 1) // parts, dtype=np.int64)

    def _others_of_this_rank(self, key: int, index: int, count: int) -> NDArray[np.int64]:
        """The places of a batch once the rank has shuffled all of its own."""
        whole = max(self.count - 2, 0)  # the batches before the last two are full
        last = [self._places(each * self.world_size + self.rank) for each in range(whole, self.count)]
        tail, split = np.concatenate(last), whole * self.size
        start = split + len(last[0]) if index > whole else index * self.size
        own = np.arange(start, start + count, dtype=np.int64)
        shuffle_places(key, split + len(tail), own)
        regular = (own // self.size * self.world_size + self.rank) * self.size + own % self.size
        return np.where(own < split, regular, tail.take(own - split, mode="clip"))


class ItemSampler(Source):
    """Cuts an ItemSet into MiniBatches.

    `seed` decides the shuffle and every random stage downstream. If it is absent, one is drawn from
    torch's global generator now; iterating never draws from it.
    """

    def __init__(
        self,
        item_set: ItemSet | HeteroItemSet,
        batch_size: int,
        *,
        drop_last: bool = False,
        shuffle: bool = False,
        seed: int | None = None,
    ) -> None:
        if not isinstance(item_set, ItemSet | HeteroItemSet):
            raise TypeError(f"item_set must be an ItemSet or a HeteroItemSet, not {type(item_set).__name__}")
        size = _checks.integer("batch_size", batch_size, 1, _checks.MAX_BATCH)
        super().__init__(choose_seed(seed))
        total = len(item_set) // size if drop_last else -(-len(item_set) // size)
        self._batches = Batches(item_set, size, bool(shuffle), total)

    @property
    def seed(self) -> int:
        return self._cursor.seed

    def __len__(self) -> int:
        return self._batches.count

    def _layout(self) -> dict[str, int]:
        batches = self._batches
        return {
            **batches.items._layout(),
            "batch_size": batches.size,
            "shuffle": int(batches.shuffle),
            "world_size": batches.world_size,
        }

    def _open(self, epoch: Epoch) -> Stream:
        if in_torch_worker():
            raise RuntimeError(
                "each worker of torch's DataLoader would repeat the same epoch: "
                "use boltpipe.DataLoader(pipe, num_workers=...)"
            )
        return (
            self._batches.make(epoch.key, epoch.restarts, index) for index in range(epoch.start, len(self))
        )


class DistributedItemSampler(ItemSampler):
    """Deals the batches of one common order out to the ranks.

    All ranks get the same number. A last round that would not reach every rank is cut into smaller batches,
    or left out with `drop_last` or `drop_uneven_inputs`. `rank` and `world_size` default to those of
    `torch.distributed`, where an absent seed is taken from rank 0.
    """

    def __init__(
        self,
        item_set: ItemSet | HeteroItemSet,
        batch_size: int,
        *,
        drop_last: bool = False,
        shuffle: bool = False,
        drop_uneven_inputs: bool = False,
        seed: int | None = None,
        rank: int | None = None,
        world_size: int | None = None,
    ) -> None:
        super().__init__(item_set, batch_size, drop_last=drop_last, shuffle=shuffle, seed=seed)
        group = torch.distributed
        if rank is None and world_size is None:
            if not (group.is_available() and group.is_initialized()):
                raise RuntimeError(
                    "call torch.distributed.init_process_group first, or give rank and world_size"
                )
            rank, world_size = group.get_rank(), group.get_world_size()
            if seed is None:
                common = [self.seed]
                group.broadcast_object_list(common, src=0)
                self._cursor.seed = common[0]
        elif seed is None and shuffle:
            raise ValueError("the ranks must shuffle alike: with rank and world_size, give a seed too")
        batches = self._batches
        batches.world_size = _checks.integer("world_size", world_size, 1, _checks.MAX_BATCH)
        batches.rank = _checks.integer("rank", rank, 0, batches.world_size - 1)
        if drop_last or drop_uneven_inputs:
            batches.total -= batches.total % batches.world_size
        elif batches.total % batches.world_size:
            batches.even_out()
        if batches.world_size > 1:
            self._cursor = RankCursor(self.seed, batches.count)
