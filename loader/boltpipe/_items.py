"""The items to train on."""

import itertools
import zlib
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from boltpipe import _checks
from boltpipe._minibatch import MiniBatch, map_tensors
from boltpipe._storage import Stored, as_tensor, from_numpy
from boltpipe._types import edge_type_name

_USUAL_NAMES = ("seeds", "labels", "indexes")


class _Items:
    _length: int
    _names: tuple[str, ...]

    @property
    def names(self) -> tuple[str, ...]:
        return self._names

    def __len__(self) -> int:
        return self._length

    def __iter__(self) -> Iterator[Any]:
        return (self[index] for index in range(self._length))

    def __getitem__(self, index: Any) -> Any:
        """The items at an integer, a slice, an array of integers or a mask."""
        if isinstance(index, slice):
            return self._select(np.arange(*index.indices(self._length), dtype=np.int64))
        if not isinstance(index, list) and not getattr(index, "ndim", 0):
            one = self._select(np.array([range(self._length)[index]], np.int64))
            return map_tensors(one, lambda part: part[0])
        given = as_tensor("an index", index).cpu()
        if given.dtype == torch.bool and given.shape == (self._length,):
            given = given.nonzero()[:, 0]
        if given.ndim != 1:
            raise ValueError(f"an index must have one dimension, not the shape {tuple(given.shape)}")
        places = _checks.id_array("an index", given).astype(np.int64)
        places[(places < 0) & (places >= -self._length)] += self._length
        _checks.ids_below("the index", places, self._length, "items")
        return self._select(places)

    def _select(self, places: NDArray[np.int64]) -> Any:
        raise NotImplementedError


class ItemSet(_Items):
    """Arrays of equal length, each of which becomes the attribute of a batch that `names` gives it.

    `items` is an array, a tuple of arrays, or a number `n` that stands for the ids 0 to n - 1.
    """

    _narrow = False  # whether the number is an int32, as the ids then are

    def __init__(self, items: Any, names: str | Sequence[str] | None = None) -> None:
        self._columns: list[Stored] = []
        if isinstance(items, int | np.integer) or (isinstance(items, torch.Tensor) and items.ndim == 0):
            self._length = _checks.integer("the number of items", items, 0, _checks.MAX_ITEMS)
            self._narrow = isinstance(items, torch.Tensor) and items.dtype == torch.int32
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

    def __repr__(self) -> str:
        return f"ItemSet({self._length} items, names={self._names})"

    def _select(self, places: NDArray[np.int64]) -> Any:
        parts = self._take(places)
        return parts[0] if len(parts) == 1 else tuple(parts)

    def _take(self, places: NDArray[np.int64]) -> list[torch.Tensor]:
        if not self._columns:
            return [torch.from_numpy(places.astype(np.int32) if self._narrow else places)]
        return [from_numpy(each.array().take(places, axis=0), each.tensor.dtype) for each in self._columns]

    def _layout(self) -> dict[str, int]:
        return {"num_items": self._length}

    def _checksum(self) -> int:
        return hash(tuple(column.checksum() for column in self._columns))


class HeteroItemSet(_Items):
    """ItemSets with equal names, by node or edge type. Each attribute of a batch is a dict by type.

    A batch mixes the types, and has no entry for a type of which it has no item.
    """

    def __init__(self, itemsets: Mapping[Any, ItemSet]) -> None:
        _checks.instance("itemsets", itemsets, Mapping)
        self._sets: dict[str, ItemSet] = {}
        for key, items in itemsets.items():
            _checks.instance(f"the items of {key!r}", items, ItemSet)
            self._sets[key if isinstance(key, str) else edge_type_name(key)] = items
        if len(self._sets) != len(itemsets):
            raise ValueError("itemsets names an edge type twice")
        if len(names := {items.names for items in self._sets.values()}) != 1:
            raise ValueError(
                f"itemsets must be one or more ItemSets with equal names, not with {sorted(names)}"
            )
        (self._names,) = names
        self._starts = [0, *itertools.accumulate(map(len, self._sets.values()))]
        self._length = _checks.integer("the number of items", self._starts[-1], 0, _checks.MAX_ITEMS)

    def __repr__(self) -> str:
        return f"HeteroItemSet({self._sets})"

    def _by_type(self, places: NDArray[np.int64]) -> list[tuple[str, ItemSet, NDArray[np.int64]]]:
        if len(self._sets) == 1:
            return [(name, items, places) for name, items in self._sets.items()]
        kinds = np.searchsorted(self._starts, places, "right") - 1
        sets = list(self._sets.items())
        return [
            (*sets[kind], places[kinds == kind] - self._starts[kind]) for kind in np.unique(kinds).tolist()
        ]

    def _select(self, places: NDArray[np.int64]) -> Any:
        return {name: items._select(own) for name, items, own in self._by_type(places)}

    def _take(self, places: NDArray[np.int64]) -> list[dict[str, torch.Tensor]]:
        taken = {name: items._take(own) for name, items, own in self._by_type(places)}
        return [{name: parts[at] for name, parts in taken.items()} for at in range(len(self._names))]

    def _layout(self) -> dict[str, int]:
        sizes = "".join(f"{name}={len(items)}," for name, items in self._sets.items())
        return {"num_items": self._length, "items_by_type": zlib.crc32(sizes.encode())}

    def _checksum(self) -> int:
        return hash(tuple(items._checksum() for items in self._sets.values()))


def _check_names(names: str | Sequence[str] | None, count: int) -> tuple[str, ...]:
    names = _USUAL_NAMES[:count] if names is None else (names,) if isinstance(names, str) else tuple(names)
    if len(names) != count or len(set(names)) != count:
        raise ValueError(f"names must give each of the {count} arrays a name of its own, but is {names}")
    for name in names:
        usable = isinstance(name, str) and name.isidentifier() and not name.startswith("_")
        if not usable or callable(getattr(MiniBatch, name, None)):
            raise ValueError(f"{name!r} cannot name an attribute of a MiniBatch")
    return names
