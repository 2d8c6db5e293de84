"""A user's array, held so that kernels can read it and worker processes can share it."""

import warnings
import zlib
from multiprocessing.context import get_spawning_popen
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from boltpipe._pages import use_huge_pages

# NumPy lacks these dtypes, so their bits travel as integers.
_STAND_INS = {
    torch.bfloat16: torch.int16,
    torch.float8_e4m3fn: torch.uint8,
    torch.float8_e5m2: torch.uint8,
}


def as_tensor(name: str, data: Any) -> torch.Tensor:
    """A dense tensor over `data`. A contiguous array, memory-mapped or not, is not copied."""
    if isinstance(data, torch.Tensor):
        if data.layout != torch.strided:
            raise TypeError(f"{name} must be a dense tensor, not {data.layout}")
        tensor = data
    elif isinstance(data, np.ndarray | list | range):
        try:
            array = np.asarray(data, order="C")
            if array.dtype.kind not in "biufc":
                raise TypeError(f"it holds {array.dtype}")
            if not isinstance(data, np.ndarray) and array.size == 0:
                array = array.astype(np.int64)
            with warnings.catch_warnings():
                # Nothing here writes to it.
                warnings.filterwarnings("ignore", "The given NumPy array is not writable")
                tensor = torch.from_numpy(array.astype(array.dtype.newbyteorder("="), copy=False))
        except (TypeError, ValueError) as error:
            raise TypeError(f"{name} must hold numbers in a regular shape: {error}") from None
    else:
        raise TypeError(f"{name} must be a tensor, a NumPy array or a list, not {type(data).__name__}")
    if tensor.ndim == 0:
        raise ValueError(f"{name} must have at least one dimension")
    return tensor


def to_numpy(tensor: torch.Tensor) -> NDArray[Any]:
    stand_in = _STAND_INS.get(tensor.dtype)
    return (tensor if stand_in is None else tensor.view(stand_in)).numpy(force=True)


def from_numpy(array: NDArray[Any], dtype: torch.dtype) -> torch.Tensor:
    tensor = torch.from_numpy(array)
    return tensor.view(dtype) if dtype in _STAND_INS else tensor


class Stored:
    """A contiguous tensor and a NumPy view of it. torch's `traverse_dps` would pickle a bare tensor.

    A `fixed` one never changes, so a copy may take its place.
    """

    def __init__(self, tensor: torch.Tensor, fixed: bool = False) -> None:
        # An alias has a shape of its own, which the user's `resize_` or `t_` does not change.
        self.tensor = tensor.detach().contiguous()
        self._fixed = fixed
        self._view: tuple[int, NDArray[Any]] | None = None
        self._shared: Any = None
        self._has_huge_pages = False

    def array(self) -> NDArray[Any]:
        # `share_memory_` moves a tensor's bytes and frees the old ones under any view of them.
        address, view = self.tensor.data_ptr(), self._view
        if view is None or view[0] != address:
            array = to_numpy(self.tensor)
            # Always read-only, so that each kernel is compiled for one kind of array.
            array.flags.writeable = False
            view = self._view = address, array
        return view[1]

    def use_huge_pages(self) -> None:
        if not self._has_huge_pages:
            self._has_huge_pages = True
            if self.tensor.is_cpu:
                use_huge_pages(self.tensor.data_ptr(), self.tensor.nbytes)

    def checksum(self) -> int:
        """Nothing else tells of a write through NumPy."""
        return zlib.crc32(self.array().reshape(-1).view(np.uint8).data)

    def __reduce__(self) -> tuple[Any, ...]:
        tensor: Any = self.tensor
        if get_spawning_popen() is None or tensor.is_shared():
            return Stored, (tensor,)
        # torch would move the bytes in place, perhaps under a kernel that another thread is running.
        if self._shared is None:
            self._shared = tensor.new_empty(tensor.shape).share_memory_()
        self._shared.copy_(tensor)
        if self._fixed:
            self.tensor, self._view = self._shared, None
        return Stored, (self._shared,)
