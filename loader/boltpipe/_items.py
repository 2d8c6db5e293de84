"""The items to train on, and the samplers that cut them into batches."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from boltpipe import _checks
from boltpipe._epochs import Epoch, choose_seed
from boltpipe._kernels.draws import derive, fill_shuffled
from boltpipe._minibatch import MiniBatch
from boltpipe._pipe import Source, Stream
from boltpipe._storage import Stored, as_tensor, from_numpy
from boltpipe._torch_pipes import in_torch_worker

_USUAL_NAMES = ("seeds", "labels", "indexes")


class ItemSet:
    """Arrays of equal length, each of which becomes the attribute of a batch that `names` gives it.

    `items` is an array, a tuple of arrays, or a number `n` that stands for the ids 0 to n - 1.
    """

    def __init__(self, items: Any, names: str | Sequence[str] | None = None) -> None:
        self._columns: list[Stored] = []
        if isinstance(items, int | np.integer) or (isinstance(items, torch.Tensor) and items.ndim == 0):
            self._length = _checks.integer("the number of items", items, 0, _checks.MAX_ITEMS)
        else:
            parts = items if isinstance(items, tuple) else (items,)
            self._columns = [Stored(as_tensor("items", part).cpu()) for part in parts]
            lengths = [len(column.tensor) for column in self._columns]
            if len(set(lengths)) != 1:
                raise ValueError(
                    f"items must be one or more arrays of equal length, not of lengths {lengths}"
                )
            self._length = lengths[0]
        self._names = _check_names(names, len(self._columns) or 1)

    @property
    def names(self) -> tuple[str, ...]:
        return self._names

    def __len__(self) -> int:
        return self._length

    def __getitem__(self, index: int | slice) -> Any:
        places = range(self._length)[index]
        if isinstance(places, range):
            parts = self._take(np.arange(places.start, places.stop, places.step, dtype=np.int64))
        else:
            parts = [part[0] for part in self._take(np.array([places], np.int64))]
        return parts[0] if len(parts) == 1 else tuple(parts)

    def __iter__(self) -> Iterator[Any]:
        return (self[index] for index in range(self._length))

    def __repr__(self) -> str:
        return f"ItemSet({self._length} items, names={self._names})"

    def _take(self, places: NDArray[np.int64]) -> list[torch.Tensor]:
        if not self._columns:
            return [torch.from_numpy(places)]
        return [from_numpy(each.array().take(places, axis=0), each.tensor.dtype) for each in self._columns]


def _check_names(names: str | Sequence[str] | None, count: int) -> tuple[str, ...]:
    names = _USUAL_NAMES[:count] if names is None else (names,) if isinstance(names, str) else tuple(names)
    if len(names) != count or len(set(names)) != count:
        raise ValueError(f"names must give each of the {count} arrays a name of its own, but is {names}")
    for name in names:
        usable = isinstance(name, str) and name.isidentifier() and not name.startswith("_")
        if not usable or callable(getattr(MiniBatch, name, None)):
            raise ValueError(f"{name!r} cannot name an attribute of a MiniBatch")
    return names


@dataclass
class Batches:
    """Makes any batch of any epoch. The ranks take turns at the batches of one common order."""

    items: ItemSet
    size: int
    shuffle: bool
    total: int
    rank: int = 0
    world_size: int = 1

    @property
    def count(self) -> int:
        return len(range(self.rank, self.total, self.world_size))

    def make(self, epoch_key: int, index: int) -> MiniBatch:
        number = index * self.world_size + self.rank
        start = number * self.size
        places = np.arange(start, min(start + self.size, self.items._length), dtype=np.int64)
        if self.shuffle:
            fill_shuffled(derive(epoch_key, -1), self.items._length, start, places)
        batch = MiniBatch(_key=derive(epoch_key, number))
        vars(batch).update(zip(self.items._names, self.items._take(places), strict=True))
        return batch


class ItemSampler(Source):
    """Cuts an ItemSet into MiniBatches.

    `seed` decides the shuffle and every random stage downstream. If it is absent, one is drawn from
    torch's global generator now; iterating never draws from it.
    """

    def __init__(
        self,
        item_set: ItemSet,
        batch_size: int,
        *,
        drop_last: bool = False,
        shuffle: bool = False,
        seed: int | None = None,
    ) -> None:
        _checks.instance("item_set", item_set, ItemSet)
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
            "num_items": len(batches.items),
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
        return (self._batches.make(epoch.key, index) for index in range(epoch.start, len(self)))


class DistributedItemSampler(ItemSampler):
    """Deals the batches of one common order out to the ranks.

    With `drop_uneven_inputs`, a last round that would not reach every rank is left out, so that all ranks
    take the same number of steps. `rank` and `world_size` default to those of `torch.distributed`, where
    an absent seed is taken from rank 0.
    """

    def __init__(
        self,
        item_set: ItemSet,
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
        if drop_uneven_inputs:
            batches.total -= batches.total % batches.world_size
