"""More code under test, which is costly to import: it loads torch and fills a table of 64 MB."""

from collections.abc import Callable

import numpy as np
import torch
from units import UNITS

_rng = np.random.default_rng(0)
_TABLE = _rng.random((2**17, 64))
_ROWS = _rng.integers(0, len(_TABLE), (200, 2000))
_MATRIX = torch.rand(256, 256)

_UNIT: dict[str, Callable[[int], object]] = {
    "memory_bound": lambda unit: _TABLE[_ROWS[unit]],
    "torch_threads": lambda unit: _MATRIX @ _MATRIX,
}


def run(name: str) -> None:
    unit = _UNIT[name]
    for number in range(UNITS[name]):
        unit(number)
