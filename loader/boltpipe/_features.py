"""Features of nodes and edges, in memory, on disk or on a GPU."""

import contextlib
import math
import mmap
import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, Protocol, runtime_checkable

import numpy as np
import torch
from numpy.typing import NDArray

from boltpipe import _checks
from boltpipe._buffers import BufferPool
from boltpipe._kernels.gather import gather_rows
from boltpipe._storage import Stored, as_tensor, from_numpy
from boltpipe._types import edge_type_name, is_type_name

FeatureKey = tuple[str, str | None, str]
_BYTE = np.dtype(np.uint8)
_NOT_ENOUGH_MEMORY = 8


@runtime_checkable
class Feature(Protocol):
    """Anything that gives rows by id, such as a cache or a remote store. Threads may call it at once."""

    def read(self, ids: torch.Tensor) -> torch.Tensor:
        """A row for each of `ids`, which are int32 or int64, may repeat, and may be none at all."""
        raise NotImplementedError


class TorchBasedFeature:
    """A row for each node or edge, from a tensor or an array. Contiguous data is not copied."""

    def __init__(self, torch_feature: Any) -> None:
        self._hold(torch_feature)
        self._pool = BufferPool(spares=4)

    def _hold(self, table: Any) -> None:
        self._stored = Stored(_without_gradient(table))
        self._read_only = isinstance(table, np.ndarray) and not table.flags.writeable

    def update(self, value: Any, ids: torch.Tensor | None = None) -> None:
        """Write `value` to the rows `ids`, in place. Without ids it becomes the whole feature."""
        if ids is None:
            self._hold(value)
            return
        if self._read_only:
            raise ValueError("this feature is read-only: replace it whole, with no ids")
        table, rows = self._stored.tensor, _without_gradient(value)
        _checks.ids_below("ids", _rows_named(ids), len(table), "rows")
        if rows.shape != (shape := (len(ids), *table.shape[1:])):
            raise ValueError(f"value must have the shape {shape}, not {tuple(rows.shape)}")
        table[ids.to(table.device)] = rows.to(table)

    def count(self) -> int:
        """The number of rows."""
        return len(self._stored.tensor)

    def size(self) -> torch.Size:
        """The shape of one row."""
        return self._stored.tensor.shape[1:]

    def to(self, device: torch.device | str | int) -> "TorchBasedFeature":
        """This feature on `device`, where its rows are then gathered."""
        moved = self._stored.tensor.to(device)
        return self if moved is self._stored.tensor else TorchBasedFeature(moved)

    def read(self, ids: torch.Tensor | None = None) -> torch.Tensor:
        """The rows `ids`, or the whole feature."""
        if ids is not None:
            return self._read(ids, pinned=False)
        # torch has no read-only tensors, and a write to a read-only mapping would end the process.
        return self._stored.tensor.clone() if self._read_only else self._stored.tensor.detach()

    def _read(self, ids: torch.Tensor, pinned: bool) -> torch.Tensor:
        rows, tensor = _rows_named(ids), self._stored.tensor
        if not tensor.is_cpu:
            # On a GPU a bad id is an assertion that ruins the whole CUDA context.
            _checks.ids_below("ids", rows, len(tensor), "rows")
            # A blocking copy would wait for all the work that the model has queued.
            ids = ids.pin_memory() if tensor.is_cuda and ids.is_cpu else ids
            return tensor.index_select(0, ids.to(tensor.device, non_blocking=tensor.is_cuda))
        if ids.is_cpu:
            return self._gather(rows, pinned)
        return self._gather(rows, ids.is_cuda).to(ids.device, non_blocking=ids.is_cuda)

    def _gather(self, rows: NDArray[Any], pinned: bool) -> torch.Tensor:
        stored = self._stored
        stored.use_huge_pages()
        table, dtype = stored.array(), stored.tensor.dtype
        shape = (len(rows), *table.shape[1:])
        size = math.prod(shape) * table.itemsize
        if pinned and size:
            # torch's allocator keeps a pinned block until the copy that reads it has finished.
            block = torch.empty(size, dtype=torch.uint8, device="cpu", pin_memory=True)
            out, result = block.numpy(), block.view(dtype).view(shape)
        else:
            out = self._pool.empty(size, _BYTE)
            result = from_numpy(np.ndarray(shape, table.dtype, out), dtype)
        gather_rows(np.frombuffer(table, _BYTE), len(table), rows, out)
        return result

    def __repr__(self) -> str:
        tensor = self._stored.tensor
        return f"{type(self).__name__}({tuple(tensor.shape)}, {tensor.dtype}, {tensor.device})"


def _without_gradient(table: Any) -> torch.Tensor:
    tensor = as_tensor("a feature", table)
    if tensor.requires_grad:
        raise ValueError("no gradient flows through a feature: detach it, or index it in the model")
    return tensor


def _rows_named(ids: torch.Tensor) -> NDArray[Any]:
    rows = _checks.id_array("ids", ids.cpu() if isinstance(ids, torch.Tensor) and not ids.is_cpu else ids)
    if rows.ndim != 1:
        raise ValueError(f"ids must have one dimension, not the shape {rows.shape}")
    return rows


def read_rows(feature: Any, ids: torch.Tensor, pinned: bool = False) -> torch.Tensor:
    """`feature.read(ids)`, checked. Our own features can gather straight into pinned memory."""
    if getattr(type(feature), "read", None) is TorchBasedFeature.read:
        gathered: torch.Tensor = feature._read(ids, pinned)
        return gathered
    rows = feature.read(ids)
    if not isinstance(rows, torch.Tensor):
        rows = as_tensor(f"the result of {type(feature).__name__}.read", rows)
    if rows.shape[:1] != ids.shape:
        raise ValueError(
            f"{type(feature).__name__}.read gave the shape {tuple(rows.shape)} for {len(ids)} ids"
        )
    checked: torch.Tensor = rows
    return checked


class DiskBasedFeature(TorchBasedFeature):
    """A `.npy` file, mapped into memory and read as needed. It may be larger than memory."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self._path = Path(path).resolve()
        try:
            array = np.lib.format.open_memmap(self._path, mode="r")
        except (ValueError, OSError) as error:
            # Windows reports a mapping past the end of a file as a lack of memory.
            if isinstance(error, OSError) and getattr(error, "winerror", None) != _NOT_ENOUGH_MEMORY:
                raise
            raise ValueError(f"{path} is not a whole .npy file of numbers: {error}") from None
        if not (array.flags.c_contiguous and array.dtype.isnative):
            raise ValueError(f"{path} must be saved in C order and in this machine's byte order to be mapped")
        if isinstance(array.base, mmap.mmap) and hasattr(mmap, "MADV_RANDOM"):
            # Reading ahead would fetch hundreds of rows from the disk for each one that is wanted.
            array.base.madvise(mmap.MADV_RANDOM)
        super().__init__(array)

    def update(self, value: Any, ids: torch.Tensor | None = None) -> None:
        raise ValueError(f"{self._path} is never written to: assign another feature to its key in the store")

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self._path,)


class BasicFeatureStore:
    """Features by `(domain, type, name)`. The domain is "node" or "edge". Without types, give None."""

    def __init__(self, features: Mapping[Any, Any]) -> None:
        _checks.instance("features", features, Mapping)
        self._features: dict[FeatureKey, Any] = {}
        for key, feature in features.items():
            self[key] = feature

    def __setitem__(self, key: FeatureKey, feature: Any) -> None:
        self._features[_checked(key)] = (
            feature if isinstance(feature, Feature) else TorchBasedFeature(feature)
        )

    def __getitem__(self, key: FeatureKey) -> Any:
        if key not in self._features and (key := _checked(key)) not in self._features:
            raise KeyError(f"the store has no feature {key!r}; it has {self.keys()}")
        return self._features[key]

    def __contains__(self, key: object) -> bool:
        with contextlib.suppress(ValueError):
            return _checked(key) in self._features
        return False

    def __iter__(self) -> Iterator[FeatureKey]:
        return iter(self._features)

    def __len__(self) -> int:
        return len(self._features)

    def keys(self) -> list[FeatureKey]:
        return list(self._features)

    def read(
        self, domain: str, type_name: str | None, feature_name: str, ids: torch.Tensor | None = None
    ) -> torch.Tensor:
        feature = self[domain, type_name, feature_name]
        rows: torch.Tensor = feature.read() if ids is None else read_rows(feature, ids)
        return rows

    def update(
        self,
        domain: str,
        type_name: str | None,
        feature_name: str,
        value: Any,
        ids: torch.Tensor | None = None,
    ) -> None:
        """Write `value` to the rows `ids` of a feature, or make it the whole feature."""
        self[domain, type_name, feature_name].update(value, ids)

    def size(self, domain: str, type_name: str | None, feature_name: str) -> torch.Size:
        feature = self[domain, type_name, feature_name]
        if hasattr(feature, "size"):
            return torch.Size(feature.size())
        return read_rows(feature, torch.empty(0, dtype=torch.int64)).shape[1:]

    def to(self, device: torch.device | str | int) -> "BasicFeatureStore":
        """A store with every feature on `device`, but for those that have no `to`."""
        return BasicFeatureStore(
            {key: each.to(device) if hasattr(each, "to") else each for key, each in self._features.items()}
        )


def _checked(key: Any) -> FeatureKey:
    if isinstance(key, tuple) and len(key) == 3 and isinstance(key[2], str):
        domain, type_name, name = key
        if domain == "edge":
            return domain, None if type_name is None else edge_type_name(type_name), name
        if domain == "node" and (type_name is None or is_type_name(type_name)):
            return domain, type_name, name
    raise ValueError(
        f'a feature\'s key is ("node", type or None, name) or ("edge", type or None, name), not {key!r}'
    )
