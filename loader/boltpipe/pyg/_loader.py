"""What the two loaders share: the arguments of torch's DataLoader, and the epochs."""

import functools
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from boltpipe import _checks
from boltpipe._item_samplers import ItemSampler
from boltpipe._items import ItemSet
from boltpipe._minibatch import MiniBatch, take_key
from boltpipe._pipe import MiniBatchTransformer, Pipe
from boltpipe._storage import as_tensor
from boltpipe._threads import ThreadPool
from boltpipe.pyg._subgraphs import Subgraphs

# Arguments that are supported only with this value.
_ONLY = {
    "batch_sampler": None,
    "collate_fn": None,
    "custom_cls": None,
    "directed": True,
    "disjoint": False,
    "edge_label_time": None,
    "input_time": None,
    "neighbor_sampler": None,
    "sampler": None,
    "subgraph_type": "directional",
    "temporal_strategy": "uniform",
    "time_attr": None,
    "timeout": 0,
    "transform_sampler_output": None,
    "worker_init_fn": None,
}
# Hints on how to make the batches, which change none of them.
_HINTS = (
    "filter_per_worker",
    "in_order",
    "is_sorted",
    "multiprocessing_context",
    "persistent_workers",
    "pin_memory_device",
    "prefetch_factor",
)


class Loader:
    def __init__(
        self,
        data: Any,
        num_neighbors: Any,
        *,
        replace: bool = False,
        weight_attr: str | None = None,
        transform: Callable[[Any], Any] | None = None,
        input_id: Any = None,
        batch_size: int = 1,
        shuffle: bool | None = False,
        drop_last: bool = False,
        num_workers: int = 0,
        pin_memory: bool = False,
        generator: torch.Generator | None = None,
        **others: Any,
    ) -> None:
        for name, value in others.items():
            self._check_other(name, value)
        for name in ("filter_fn", "collate_fn"):
            if hasattr(self, name):
                raise TypeError(f"boltpipe.pyg never calls a subclass's {name}: use transform")
        self.data, self.transform, self.generator = data, transform, generator
        self.batch_size = _checks.integer("batch_size", batch_size, 1, _checks.MAX_BATCH)
        self.num_workers = _checks.integer("num_workers", num_workers, 0, _checks.MAX_PARALLEL)
        self.drop_last, self._shuffle = bool(drop_last), bool(shuffle)
        self._pinned = bool(pin_memory) and torch.cuda.is_available()
        self._input_id = None if input_id is None else as_tensor("input_id", input_id).numpy(force=True)
        self._subgraphs = Subgraphs(data, num_neighbors, replace, weight_attr, self._pinned)
        self.dataset = range(0)

    def _check_other(self, name: str, value: Any) -> None:
        if name in _ONLY:
            only, value = _ONLY[name], getattr(value, "value", value) if name == "subgraph_type" else value
            if (value is not None) if only is None else (value != only):
                raise ValueError(
                    f"boltpipe.pyg does not support {name}{'' if only is None else f'={value!r}'}: "
                    f"leave it out, or use PyG's {type(self).__name__} here"
                )
        elif name not in _HINTS:
            raise TypeError(f"{type(self).__name__} got an unexpected keyword argument {name!r}")

    def _count_inputs(self, count: int) -> None:
        if self._input_id is not None and len(self._input_id) != count:
            raise ValueError(f"input_id has {len(self._input_id)} entries, but there are {count} inputs")
        self.dataset = range(count)

    def _sample(self, key: int, places: NDArray[np.int64]) -> Any:
        """The batch of the inputs at `places`."""
        raise NotImplementedError

    def _input_ids(self, places: NDArray[np.int64]) -> torch.Tensor:
        return torch.from_numpy(places if self._input_id is None else self._input_id[places])

    def _draw_seed(self) -> int:
        # For each epoch, as PyG does, so that `torch.manual_seed` repeats one.
        device = "cpu" if self.generator is None else self.generator.device
        return int(torch.randint(2**62, (), generator=self.generator, device=device))

    def _finish(self, batch: Any) -> Any:
        batch = batch if self.transform is None else self.transform(batch)
        return batch.pin_memory() if self._pinned and hasattr(batch, "pin_memory") else batch

    def __iter__(self) -> Iterator[Any]:
        items = ItemSet(len(self.dataset))
        pipe: Pipe = ItemSampler(
            items, self.batch_size, drop_last=self.drop_last, shuffle=self._shuffle, seed=self._draw_seed()
        )
        pipe = MiniBatchTransformer(pipe, functools.partial(_sample_batch, self))
        if self.num_workers:
            pipe = ThreadPool(pipe, self.num_workers)
        # Outside the threads: a transform that was written for PyG's processes need not be thread-safe.
        return _Batches((self._finish(batch) for batch in pipe), len(self))

    def __call__(self, index: Any) -> Any:
        """The batch of the inputs at `index`."""
        return self._finish(self._sample(self._draw_seed(), ItemSet(len(self.dataset))[index].numpy()))

    def __len__(self) -> int:
        count = len(self.dataset)
        return count // self.batch_size if self.drop_last else -(-count // self.batch_size)

    def __repr__(self) -> str:
        return f"{type(self).__name__}()"


class _Batches(Iterator[Any]):
    def __init__(self, batches: Iterator[Any], count: int) -> None:
        self._batches, self._count = batches, count

    def __next__(self) -> Any:
        return next(self._batches)

    def __len__(self) -> int:
        return self._count


def _sample_batch(loader: Loader, batch: MiniBatch) -> Any:
    return loader._sample(take_key(batch), batch.seeds.numpy())
