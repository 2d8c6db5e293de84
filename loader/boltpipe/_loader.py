"""The DataLoader: a datapipe that decides where the stages of another one run."""

import multiprocessing
import warnings
from multiprocessing.context import BaseContext
from typing import Any

from boltpipe import _checks
from boltpipe._devices import CopyTo, Move
from boltpipe._fetcher import FeatureFetcher
from boltpipe._item_samplers import ItemSampler
from boltpipe._pipe import MiniBatchTransformer, Pipe, Stage, is_native
from boltpipe._sampling.neighbors import NeighborSampler
from boltpipe._threads import ThreadPool
from boltpipe._torch_pipes import IterDataPipe, find_dps, replace_dp, traverse_dps
from boltpipe._workers import WorkerPool


class DataLoader(Stage):
    """Yields the batches of `datapipe`, the same ones and in the same order, made in parallel.

    Worker processes run the stages from the ItemSampler up to the first `fetch_feature`, `copy_to`,
    `prefetch` or stage of torch's. Threads run the stages that stay in this process, up to the first
    `copy_to`, `prefetch` or stage of torch's, whenever batches are large enough to gain from it.
    A `copy_to` before sampling stops neither.
    """

    def __init__(
        self,
        datapipe: IterDataPipe[Any],
        num_workers: int = 0,
        persistent_workers: bool = True,
        *,
        num_threads: int = 1,
        multiprocessing_context: str | BaseContext | None = None,
    ) -> None:
        super().__init__(datapipe)
        num_workers = _checks.integer("num_workers", num_workers, 0, _checks.MAX_PARALLEL)
        num_threads = _checks.integer("num_threads", num_threads, 1, _checks.MAX_PARALLEL)
        start_method = _start_method(multiprocessing_context)
        if num_workers == 0 and num_threads == 1:
            return
        samplers = [each for each in find_dps(traverse_dps(self), ItemSampler) if is_native(each)]
        if not samplers:
            raise ValueError("workers and threads need a pipe that starts with an ItemSampler")
        if any(isinstance(each, WorkerPool | ThreadPool) for each in find_dps(traverse_dps(self), Stage)):
            raise ValueError("this pipe already runs through a DataLoader with workers or threads")
        self._pass_early_copies()
        for sampler in samplers:
            head: Pipe = sampler
            if num_workers:
                last = self._last_step(head, before_features=True)
                head = WorkerPool(last, num_workers, bool(persistent_workers), start_method)
                self._replace(last, head)
            if num_threads > 1 and (last := self._last_step(head, before_features=False)) is not head:
                self._replace(last, ThreadPool(last, num_threads))
        self._warn_of_samplers_left_out(WorkerPool if num_workers else ThreadPool)

    def close(self) -> None:
        """End the workers that wait for the next epoch. Iterating again starts new ones."""
        for pool in find_dps(traverse_dps(self), WorkerPool):
            pool.close()

    def _pass_early_copies(self) -> None:
        """A copy to the CPU before sampling, as GraphBolt's users write it, is a step like any other."""
        while early := [
            each
            for sampler in find_dps(traverse_dps(self), NeighborSampler)
            for each in find_dps(traverse_dps(sampler), CopyTo)
            if each.device.type == "cpu" and is_native(each)
        ]:
            self._replace(early[0], MiniBatchTransformer(early[0].datapipe, Move(early[0].device)))

    def _warn_of_samplers_left_out(self, kind: type[Stage]) -> None:
        graph = traverse_dps(self)
        shared = {
            id(each)
            for pool in find_dps(graph, kind)
            for each in find_dps(traverse_dps(pool), NeighborSampler)
        }
        if any(id(each) not in shared for each in find_dps(graph, NeighborSampler)):
            warnings.warn(
                f"sampling does not run in this loader's {'workers' if kind is WorkerPool else 'threads'}: "
                "put it before fetch_feature, copy_to, prefetch and torch's stages",
                stacklevel=3,
            )

    def _last_step(self, pipe: Pipe, before_features: bool) -> Pipe:
        """The end of the unbranched run of steps that follows `pipe`."""
        stages = find_dps(traverse_dps(self), MiniBatchTransformer)
        while True:
            readers = [stage for stage in stages if stage.datapipe is pipe and is_native(stage)]
            if len(readers) != 1 or (before_features and isinstance(readers[0], FeatureFetcher)):
                return pipe
            pipe = readers[0]

    def _replace(self, old: Pipe, new: Pipe) -> None:
        ((self.datapipe, _),) = replace_dp(traverse_dps(self.datapipe), old, new).values()


def _start_method(context: str | BaseContext | None) -> str | None:
    method = context.get_start_method() if isinstance(context, BaseContext) else context
    offered = multiprocessing.get_all_start_methods()
    if method is not None and method not in offered:
        raise ValueError(f"multiprocessing_context must be one of {offered}, not {method!r}")
    return method
