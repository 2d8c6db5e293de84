"""The benchmarks' graphs: directed Chung-Lu with exponent 2.5, shuffled ids, and parallel edges kept."""

from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

NODES, DEGREE, FEATURES = 1_000_000, 20, 100
CASES = {"large": (1024, [10, 10, 10]), "small": (32, [5, 5])}
# For types, where each edge type has the fanout, and for links, where a seed and its negative have four ends.
TWO_HOP_CASES = {"large": (1024, [10, 10]), "small": (32, [5, 5])}
# With the reverses of the last three, as many nodes and edges as the graph without types has.
TYPES = {"paper": 400_000, "author": 560_000, "topic": 35_000, "institution": 5_000}
RELATIONS = {
    ("paper", "cites", "paper"): 6_000_000,
    ("author", "writes", "paper"): 3_500_000,
    ("paper", "has", "topic"): 3_000_000,
    ("author", "works_at", "institution"): 500_000,
}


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


def typed_edges() -> dict[tuple[str, str, str], NDArray[np.int64]]:
    """Sources above targets, sorted by target. Each node type's degrees follow one power law."""
    rng = np.random.default_rng(0)
    laws = {name: rng.permutation(np.diff(np.linspace(0, 1, n + 1) ** (1 / 3))) for name, n in TYPES.items()}
    edges = {}
    for (source, name, target), count in RELATIONS.items():
        ends = [
            np.arange(TYPES[each]).repeat(rng.multinomial(count, laws[each])) for each in (source, target)
        ]
        pairs = edges[source, name, target] = np.stack([rng.permutation(ends[0]), ends[1]])
        if source != target:
            edges[target, f"rev_{name}", source] = pairs[::-1, pairs[0].argsort(kind="stable")]
    return edges


def prepare_typed(folder: Path) -> Path:
    """Add the typed graph to the folder that `prepare` returned."""
    if not (folder / "typed.npz").exists():
        np.savez(folder / "partial.npz", **{":".join(name): ends for name, ends in typed_edges().items()})
        (folder / "partial.npz").rename(folder / "typed.npz")
    return folder


def load_typed(folder: Path) -> tuple[dict[tuple[str, ...], NDArray[np.int64]], dict[str, NDArray[Any]]]:
    """The edges and the features, by type."""
    with np.load(folder / "typed.npz") as stored:
        edges = {tuple(name.split(":")): np.ascontiguousarray(ends) for name, ends in stored.items()}
    parts = np.split(np.load(folder / "x.npy"), np.cumsum(list(TYPES.values()))[:-1])
    return edges, dict(zip(TYPES, parts, strict=True))
