"""Which benchmarks are a shard's. Pure.

That follows from the name of a benchmark's function alone. Its parameters may come in another order, or
have other names, on each runner, and dealing them out would then leave some to nobody.
"""

import hashlib
from collections.abc import Iterable


def part(names: Iterable[str], shard: int, shards: int) -> set[str]:
    def owner(name: str) -> int:
        return int.from_bytes(hashlib.sha256(name.partition("[")[0].encode()).digest()[:4]) % shards

    return {name for name in names if owner(name) == shard}
