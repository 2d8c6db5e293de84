"""Random numbers as pure functions of a key and a counter (SplitMix64), equal on every platform."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from boltpipe._kernels.machine import helper, kernel, multiply_high

_STEP, _FIRST, _SECOND = 0x9E3779B97F4A7C15, 0xBF58476D1CE4E5B9, 0x94D049BB133111EB
_MASK = 2**64 - 1
_ROUNDS = 8


def derive(key: int, number: int) -> int:
    """The key of the `number`th stream under `key`. It fits an int64."""
    bits = (key + (number + 1) * _STEP) & _MASK
    bits = ((bits ^ (bits >> 30)) * _FIRST) & _MASK
    bits = ((bits ^ (bits >> 27)) * _SECOND) & _MASK
    return (bits ^ (bits >> 31)) >> 1


@helper
def random_bits(key: int, counter: int) -> Any:
    bits = np.uint64(key) + np.uint64(counter) * np.uint64(_STEP)
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(_FIRST)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(_SECOND)
    return bits ^ (bits >> np.uint64(31))


@helper
def fraction(bits: Any) -> Any:
    """Random bits as a number in [0, 1)."""
    return np.int64(bits >> np.uint64(11)) * 2.0**-53


@kernel
def fill_below(key: int, bound: int, out: NDArray[np.int64]) -> None:
    """Fill `out` with uniform integers in [0, bound)."""
    for i in range(len(out)):
        out[i] = multiply_high(random_bits(key, i), bound)


@kernel
def shuffle_places(key: int, size: int, places: NDArray[np.int64]) -> None:
    """Send `places`, which are below `size`, through the permutation of range(size) that `key` names.

    A Feistel network permutes the next power of four, and a value past `size` goes through it again.
    No permutation is stored, so any batch of any epoch costs the same to reach.
    """
    half = 3
    while (1 << (2 * half)) < size:
        half += 1
    mask = (1 << half) - 1
    for i in range(len(places)):
        place = places[i]
        while True:
            left, right = place >> half, place & mask
            for turn in range(_ROUNDS):
                noise = multiply_high(random_bits(key, right * _ROUNDS + turn), mask + 1)
                left, right = right, (left + noise) & mask
            place = (left << half) | right
            if place < size:
                break
        places[i] = place
