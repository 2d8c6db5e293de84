"""Small graphs with types, among them empty types, isolated nodes, loops and parallel edges."""

import numpy as np


def random_typed_graph(rng):
    """The numbers of nodes by type, and sources above targets by edge type. There are nodes of type "a"."""
    counts = {name: int(rng.choice([0, 1, 6, 15])) for name in rng.permutation(list("abcd")).tolist()}
    counts["a"] = int(rng.integers(3, 15))
    edges = {}
    for number in range(rng.integers(1, 7)):
        source, target = rng.choice(list("aabcd"), 2).tolist()
        size = rng.choice([0, 4, 30]) if counts[source] and counts[target] else 0
        ends = [rng.integers(0, max(counts[each], 1), size) for each in (source, target)]
        edges[f"{source}:r{number}:{target}"] = np.array(ends, np.int32)
    return counts, edges
