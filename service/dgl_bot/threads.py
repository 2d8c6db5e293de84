"""Threads for requests, apart by their kind of work, so that none can use up those of another."""

from collections.abc import Callable
from typing import TypeVar, TypeVarTuple

from anyio import CapacityLimiter, to_thread
from anyio.lowlevel import RunVar

Arguments = TypeVarTuple("Arguments")
Returned = TypeVar("Returned")


class Pool:
    def __init__(self, size: int) -> None:
        self._size = size
        self._limiter: RunVar[CapacityLimiter | None] = RunVar("limiter", None)

    async def run(self, work: Callable[[*Arguments], Returned], *arguments: *Arguments) -> Returned:
        if (limiter := self._limiter.get()) is None:
            self._limiter.set(limiter := CapacityLimiter(self._size))
        return await to_thread.run_sync(work, *arguments, limiter=limiter)


WEBHOOKS = Pool(8)
LEASES = Pool(8)
CLAIMS = Pool(8)
LOGS = Pool(8)
RESULTS = Pool(4)
LARGE_RESULTS = Pool(1)
"""One at a time, which bounds the memory that they take."""
UPLOADS = Pool(4)
ARTIFACTS = Pool(4)
PACKING = Pool(64)
"""They mostly wait for git."""
VIEWERS = Pool(2)
