"""Which benchmarks are a shard's. Pure.

That follows from a benchmark's own name and its place among its function's, so runners that list a suite
differently still agree on all the others.
"""

import hashlib
from collections.abc import Iterable

from dgl_runner.measure.harness.names import by_function


def _hash(text: str) -> int:
    return int.from_bytes(hashlib.sha256(text.encode()).digest()[:4])


def part(names: Iterable[str], shard: int, shards: int) -> set[str]:
    return {
        name
        for function, group in by_function(names).items()
        for place, name in enumerate(group, _hash(function))
        if place % shards == shard
    }
