"""The stage that moves batches to a device."""

from contextlib import closing
from typing import Any

import torch

from boltpipe._epochs import Epoch
from boltpipe._fetcher import FeatureFetcher
from boltpipe._minibatch import map_tensors, surely_on_cpu
from boltpipe._pipe import Stage, Stream
from boltpipe._threads import read_ahead
from boltpipe._torch_pipes import IterDataPipe

_COPIES_AHEAD = 2


class CopyTo(Stage):
    """The stage behind `.copy_to`."""

    def __init__(self, datapipe: IterDataPipe[Any], device: torch.device | str | int) -> None:
        self.device = torch.device(device)
        if self.device.type == "cuda":
            found = torch.cuda.device_count()
            if (self.device.index or 0) >= found:
                raise RuntimeError(f"cannot copy to {self.device}: torch sees {found} CUDA devices")
            if type(datapipe) is FeatureFetcher:
                datapipe = datapipe._into_pinned_memory()
        super().__init__(datapipe)

    def _open(self, epoch: Epoch) -> Stream:
        stream = self._upstream._open(epoch)
        if self.device.type != "cuda":
            return _move(stream, self.device)
        # The current device belongs to a thread, so it is looked up in the consumer's.
        index = torch.cuda.current_device() if self.device.index is None else self.device.index
        device = torch.device("cuda", index)
        return _hand_over(read_ahead(_start_copies(stream, device), _COPIES_AHEAD), device)


def _move(stream: Stream, device: torch.device) -> Stream:
    to_cpu = device.type == "cpu"
    with closing(stream):
        for batch in stream:
            yield (
                batch if to_cpu and surely_on_cpu(batch) else map_tensors(batch, lambda part: part.to(device))
            )


def _start_copies(stream: Stream, device: torch.device) -> Stream:
    """Yield each batch, its tensors, and the event that marks the end of their copies on a side stream."""
    side = torch.cuda.Stream(device)  # type: ignore[no-untyped-call]
    tensors: list[torch.Tensor] = []

    def start(tensor: Any) -> Any:
        if not isinstance(tensor, torch.Tensor):
            return tensor.to(device)
        if tensor.is_cpu:
            with torch.cuda.stream(side):
                pinned = tensor if tensor.is_pinned() else tensor.pin_memory()
                tensors.append(pinned.to(device, non_blocking=True))
        else:
            # A feature on a GPU was gathered on the default stream, and stays in order there.
            tensors.append(tensor.to(device))
        return tensors[-1]

    with closing(stream):
        for batch in stream:
            tensors = []
            with torch.cuda.device(device):
                moved = map_tensors(batch, start)
                copied = side.record_event()
            yield moved, tensors, copied


def _hand_over(copies: Stream, device: torch.device) -> Stream:
    with closing(copies):
        for batch, tensors, copied in copies:
            consumer, default = torch.cuda.current_stream(device), torch.cuda.default_stream(device)
            consumer.wait_event(copied)
            if consumer != default:
                consumer.wait_stream(default)
            for tensor in tensors:
                # Otherwise the side stream could reuse this memory while the model still reads it.
                tensor.record_stream(consumer)
            yield batch
