"""The benchmark's graph: directed Chung-Lu with exponent 2.5, shuffled ids, and parallel edges kept."""

from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

NODES, DEGREE, FEATURES = 1_000_000, 20, 100
CASES = {"large": (1024, [10, 10, 10]), "small": (32, [5, 5])}


def chung_lu(nodes: int) -> tuple[NDArray[np.int64], NDArray[np.int32]]:
    """`indptr` and `indices`. A node's expected degrees, in and out, follow one power law."""
    rng = np.random.default_rng(0)
    weights = rng.permutation(np.diff(np.linspace(0, 1, nodes + 1) ** (1 / 3)))
    indptr = np.append(0, rng.multinomial(nodes * DEGREE, weights).cumsum())
    indices = np.arange(nodes, dtype=np.int32).repeat(rng.multinomial(nodes * DEGREE, weights))
    rng.shuffle(indices)
    return indptr, indices


def prepare(folder: Path, nodes: int = NODES, features: int = FEATURES) -> Path:
    """Write the arrays unless they are there, and return their folder."""
    folder = folder / f"chung-lu-{nodes}-{features}"
    if not (folder / "complete").exists():
        folder.mkdir(parents=True, exist_ok=True)
        indptr, indices = chung_lu(nodes)
        np.save(folder / "indptr.npy", indptr)
        np.save(folder / "indices.npy", indices)
        np.save(folder / "x.npy", np.random.default_rng(1).random((nodes, features), np.float32))
        (folder / "complete").touch()
    return folder


def load(folder: Path) -> list[NDArray[Any]]:
    return [np.load(folder / f"{name}.npy") for name in ("indptr", "indices", "x")]
