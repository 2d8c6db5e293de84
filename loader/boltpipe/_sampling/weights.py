"""An edge attribute as the weights of sampling, in the form that the kernels read."""

import functools
from typing import Any, NamedTuple, cast

import numpy as np
import torch
from numpy.typing import NDArray

from boltpipe._graph import ORIGINAL_EDGE_ID, FusedCSCSamplingGraph
from boltpipe._kernels.weighted import MAX_WEIGHT
from boltpipe._storage import Stored

_CHECKED_AT_ONCE = 1 << 18


class Weights(NamedTuple):
    bits: NDArray[Any]
    table: NDArray[np.float64]
    real: bool


def stored_weights(graph: FusedCSCSamplingGraph, name: str) -> Stored:
    if name not in graph._attributes:
        known = [each for each in graph._attributes if each != ORIGINAL_EDGE_ID]
        raise KeyError(f"the graph has no edge attribute {name!r}; it has {known}")
    stored = graph._attributes[name]
    if stored.tensor.ndim != 1 or stored.tensor.is_complex():
        raise ValueError(f"edge attribute {name!r} must hold one real number for each edge")
    return stored


def as_weights(stored: Stored) -> Weights:
    """A view, in any dtype, so that a change to the attribute is seen."""
    array, dtype = stored.array(), stored.tensor.dtype
    return Weights(array.view(f"u{array.itemsize}"), _values_of(dtype), dtype.is_floating_point)


@functools.cache
def _values_of(dtype: torch.dtype) -> NDArray[np.float64]:
    if dtype.itemsize > 2:
        return np.empty(0)
    patterns = np.arange(256**dtype.itemsize).astype(f"i{dtype.itemsize}")
    if dtype == torch.bool:
        return np.where(patterns, 1.0, 0.0)
    return cast(NDArray[np.float64], torch.from_numpy(patterns).view(dtype).double().numpy())


def check_weights(graph: FusedCSCSamplingGraph, name: str) -> None:
    for part in torch.split(stored_weights(graph, name).tensor, _CHECKED_AT_ONCE):
        values = part.double().numpy()
        if values.size and not 0 <= values.min() <= values.max() <= MAX_WEIGHT:
            bad = values.max() if values.min() >= 0 else values.min()
            raise ValueError(
                f"edge attribute {name!r} must hold weights from 0 to {MAX_WEIGHT}, but holds {bad}"
            )


NO_WEIGHTS = as_weights(Stored(torch.empty(0, device="cpu")))
