"""The stage that moves batches to a device."""

import copy
import inspect
from collections.abc import Callable
from contextlib import closing
from typing import Any

import torch

from boltpipe._epochs import Epoch
from boltpipe._minibatch import map_tensors, surely_on_cpu, tensors_in
from boltpipe._pipe import Pipe, Stage, Step, Stream
from boltpipe._thread_state import BOUND_FOR_GPU, keep_for, take_over
from boltpipe._threads import read_ahead
from boltpipe._torch_pipes import IterDataPipe

_COPIES_AHEAD = 2
# One for each GPU, for good: torch reuses memory only on the stream that allocated it.
_SIDE_STREAMS: dict[int, Any] = {}


class CopyTo(Stage):
    """The stage behind `.copy_to`."""

    def __init__(self, datapipe: IterDataPipe[Any], device: torch.device | str | int) -> None:
        self.device = torch.device(device)
        self._uses_cuda = self.device.type == "cuda"
        if self._uses_cuda and (self.device.index or 0) >= (found := torch.cuda.device_count()):
            raise RuntimeError(f"cannot copy to {self.device}: torch sees {found} CUDA devices")
        super().__init__(datapipe)

    def _then_on_cpu(self, add: Callable[[Pipe], Pipe]) -> Pipe:
        if self.device.type == "cpu" or type(self) is not CopyTo:
            return add(self)
        # The same batches, without ids that go to the device only to be waited for on their way back.
        return CopyTo(self._upstream._then_on_cpu(add), self.device)

    def _open(self, epoch: Epoch) -> Stream:
        stream = self._upstream._open(epoch)
        if not self._uses_cuda:
            return _move(stream, Move(self.device))
        index = torch.cuda.current_device() if self.device.index is None else self.device.index
        device = torch.device("cuda", index)
        return _hand_over(read_ahead(_start_copies(stream, device), _COPIES_AHEAD, uses_cuda=True), device)


class Move(Step):
    """A plain copy, with no overlap."""

    def __init__(self, device: torch.device) -> None:
        self._device, self._to_cpu = device, device.type == "cpu"

    def __call__(self, batch: Any) -> Any:
        if self._to_cpu and surely_on_cpu(batch):
            return batch
        return map_tensors(batch, lambda part: part.to(self._device))


def _move(stream: Stream, move: Move) -> Stream:
    with closing(stream):
        for batch in stream:
            yield move(batch)


class _Copy:
    """One batch's copies on the side stream. `made` are the objects that they allocated there."""

    def __init__(self, device: torch.device) -> None:
        self._device = device
        if device.index not in _SIDE_STREAMS:
            _SIDE_STREAMS.setdefault(device.index, torch.cuda.Stream(device))  # type: ignore[no-untyped-call]
        self.side = _SIDE_STREAMS[device.index]
        self.made: list[Any] = []

    def start(self, part: Any) -> Any:
        if isinstance(part, torch.Tensor):
            return self._start_tensor(part)
        if hasattr(part, "stores") and hasattr(part, "apply"):  # PyG's Data and HeteroData
            return copy.copy(part).apply(lambda value: map_tensors(value, self.start))
        if not all(tensor.is_cpu for tensor in tensors_in(part)):
            return part.to(self._device)
        with torch.cuda.stream(self.side):
            moved = part.to(self._device, **{"non_blocking": True} if _can_overlap(part.to) else {})
        if made := [moved] if hasattr(moved, "record_stream") else tensors_in(moved):
            self.made += [each for each in made if not getattr(each, "is_cpu", False) or each is moved]
            return moved
        # Its memory is out of sight, and so safe only if it belongs to the consumer's stream.
        return part.to(self._device)

    def _start_tensor(self, tensor: torch.Tensor) -> torch.Tensor:
        if not tensor.is_cpu:
            # It was made on the consumer's stream, and stays in order there.
            return tensor.to(self._device, non_blocking=True)
        if tensor.layout == torch.strided and not tensor.is_pinned():
            tensor = tensor.pin_memory()
        with torch.cuda.stream(self.side):
            moved = tensor.to(self._device, non_blocking=True)
        self.made.append(moved)
        return moved


def _can_overlap(to: Callable[..., Any]) -> bool:
    try:
        inspect.signature(to).bind(None, non_blocking=True)
    except (TypeError, ValueError):
        return False
    return True


def _start_copies(stream: Stream, device: torch.device) -> Stream:
    """Yield each batch, what was allocated for it, the event that ends its copies, and its own stream."""
    with closing(stream):
        while True:
            # Each step of this generator runs with context variables of its own.
            BOUND_FOR_GPU.set(True)
            try:
                batch = next(stream)
            except StopIteration:
                return
            with torch.cuda.device(device):
                copies = _Copy(device)
                moved = map_tensors(batch, copies.start)
                copied = copies.side.record_event()
            yield moved, copies.made, copied, torch.cuda.current_stream(device)


def _hand_over(copies: Stream, device: torch.device) -> Stream:
    with closing(copies):
        for batch, made, copied, maker in copies:
            consumer = torch.cuda.current_stream(device)
            consumer.wait_event(copied)
            keep_for(consumer, made)
            take_over(batch, device, maker)
            yield batch
