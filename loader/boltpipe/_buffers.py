"""Reuse of large buffers. Faulting in fresh pages costs more than filling them."""

import weakref
from collections import deque
from typing import Any

import numpy as np
from numpy.typing import NDArray

POOLED_FROM = 1 << 19
_ALIGNMENT = 64


class BufferPool:
    """Lends arrays, and takes a block back only when no array or tensor refers to it any more."""

    def __init__(self, spares: int = 8) -> None:
        self._spares = spares
        self._free: dict[int, deque[memoryview]] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return BufferPool, (self._spares,)

    def empty(self, count: int, dtype: np.dtype[Any]) -> NDArray[Any]:
        size = count * dtype.itemsize
        if size < POOLED_FROM:
            return np.empty(count, dtype)
        bits = (size - 1).bit_length()
        # A deque needs no lock, which a finalizer or a forked child could find taken.
        if (free := self._free.get(bits)) is None:
            free = self._free[bits] = deque(maxlen=self._spares)
        try:
            block = free.pop()
        except IndexError:
            block = _allocate(1 << bits)
        # NumPy points a view at the last array in its chain of bases. The memoryview ends that chain at
        # `loan`, so every view, and every tensor made from one, keeps the loan alive.
        loan = np.frombuffer(block, dtype, count)
        weakref.finalize(loan, free.append, block).atexit = False
        return loan


def _allocate(size: int) -> memoryview:
    # NumPy asks the kernel for huge pages, and the part that is never written takes no memory.
    raw = np.empty(size + _ALIGNMENT, np.uint8)
    start = -raw.ctypes.data % _ALIGNMENT
    return raw[start : start + size].data
