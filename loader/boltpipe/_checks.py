"""Checks of arguments, and the limits that they enforce."""

import operator
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

MAX_NODES = 2**31 - 1
MAX_BATCH = 2**30  # items in a batch, and nodes or edges in one of its layers
MAX_ITEMS = 2**60
MAX_LAYERS = 64
MAX_TYPES = 2**16  # of nodes, and of edges
MAX_TYPED_COLUMNS = 2**34  # each takes 8 bytes
MAX_PARALLEL = 1024  # threads, worker processes, or prefetched batches
MAX_SEED = 2**64 - 1

_ID_DTYPES = (torch.int32, torch.int64)


def integer(name: str, value: Any, low: int, high: int) -> int:
    """`value` as an int in [low, high]. NumPy integers and one-element tensors count; bools do not."""
    try:
        if isinstance(value, bool):
            raise TypeError
        number = operator.index(value)
    except TypeError:
        raise TypeError(f"{name} must be an integer, not {value!r}") from None
    if not low <= number <= high:
        raise ValueError(f"{name} must be between {low} and {high}, not {number}")
    return number


def instance(name: str, value: Any, kind: type) -> None:
    if not isinstance(value, kind):
        raise TypeError(f"{name} must be of type {kind.__name__}, not {type(value).__name__}")


def id_array(name: str, ids: Any) -> NDArray[Any]:
    """A tensor of ids as a contiguous array, copied only if it has to be."""
    if not isinstance(ids, torch.Tensor) or ids.dtype not in _ID_DTYPES:
        found = ids.dtype if isinstance(ids, torch.Tensor) else type(ids).__name__
        raise TypeError(f"{name} must be an int32 or int64 tensor, not {found}")
    if not ids.is_cpu:
        raise ValueError(f"{name} must be on the CPU, not on {ids.device}: put copy_to after sampling")
    return np.asarray(ids.numpy(), order="C")


def ids_below(name: str, ids: NDArray[Any], count: int, unit: str = "nodes") -> None:
    # Read as unsigned, a negative id is a huge one, so one pass finds both kinds.
    limit = min(count, 1 << (8 * ids.itemsize - 1))
    if ids.size and int(ids.view(np.uint32 if ids.itemsize == 4 else np.uint64).max()) >= limit:
        bad = ids.min() if ids.min() < 0 else ids.max()
        raise IndexError(f"{name} holds id {bad}, which is out of range for {count} {unit}")
