"""Two GPUs that keep torch's rules: each thread has a device and streams of its own, and memory has a stream.

They show which calls are made, and whether those would be safe. They cannot show what a real GPU then does.
"""

import contextlib
import threading
from dataclasses import dataclass, field

import torch

from boltpipe import _devices


@dataclass(eq=False)
class Stream:
    device: torch.device
    copies: list = field(default_factory=list)  # those that later work on this stream comes after

    def record_event(self):
        return list(self.copies)

    def wait_event(self, event):
        self.copies += event

    def wait_stream(self, other):
        self.copies += other.copies


@dataclass(eq=False)
class Copy:
    stream: Stream
    blocking: bool
    pinned: bool
    recorded: list = field(default_factory=list)


class OnGpu(torch.Tensor):
    is_cpu, is_cuda = False, True
    device = property(lambda self: self.made.stream.device)
    __torch_function__ = torch._C._disabled_torch_function_impl

    def detach(self):
        return self

    def index_select(self, dim, ids):
        return placed(
            super().index_select(dim, ids), self.gpus.current_stream(self.device), False, True, self.gpus
        )

    def cpu(self):
        self.gpus.round_trips += 1
        return self.as_subclass(torch.Tensor)

    def record_stream(self, stream):
        self.made.recorded.append(stream)


def placed(tensor, stream, blocking, pinned, gpus):
    moved = tensor.as_subclass(OnGpu)
    moved.made, moved.gpus = Copy(stream, blocking, pinned), gpus
    stream.copies.append(moved.made)
    gpus.copies.append(moved.made)
    return moved


class FakeGpus:
    def __init__(self, patch):
        self.copies, self.streams, self.staged, self.round_trips = [], [], [], 0
        self._here, self._pinned, self._started = threading.local(), [], False
        self._defaults = [Stream(torch.device("cuda", index)) for index in range(2)]
        empty, to, gpus = torch.empty, torch.Tensor.to, self

        def fake_empty(*args, pin_memory=False, **options):
            tensor = empty(*args, **options)
            self._pinned += [tensor] * pin_memory
            return tensor

        def pin_memory(tensor):
            self.staged.append(tensor)
            self._pinned.append(twin := tensor.clone())
            return twin

        def fake_to(tensor, target, non_blocking=False):
            if not isinstance(target, str | torch.device) or torch.device(target).type != "cuda":
                return to(tensor, target)
            stream = gpus.current_stream(torch.device(target))
            if isinstance(tensor, OnGpu) and tensor.device == stream.device:
                return tensor
            return placed(tensor, stream, not non_blocking, tensor.is_pinned(), gpus)

        patch.setattr(_devices, "_SIDE_STREAMS", {})
        patch.setattr(torch, "empty", fake_empty)
        patch.setattr(torch.Tensor, "to", fake_to)
        patch.setattr(torch.Tensor, "pin_memory", pin_memory)
        patch.setattr(
            torch.Tensor, "is_pinned", lambda t: any(t.data_ptr() == p.data_ptr() for p in self._pinned)
        )
        for name in ("Stream", "current_device", "current_stream", "device", "stream"):
            patch.setattr(torch.cuda, name, getattr(self, name))
        patch.setattr(torch.cuda, "device_count", lambda: 2)
        patch.setattr(torch.cuda, "is_initialized", lambda: self._started)

    def Stream(self, device):
        self.streams.append(Stream(torch.device(device)))
        return self.streams[-1]

    def current_device(self):
        self._started = True
        return getattr(self._here, "device", 0)

    def current_stream(self, device=None):
        index = self.current_device() if device is None or device.index is None else device.index
        return getattr(self._here, f"stream{index}", self._defaults[index])

    @contextlib.contextmanager
    def _setting(self, name, value, before):
        setattr(self._here, name, value)
        try:
            yield
        finally:
            setattr(self._here, name, before)

    def device(self, device):
        return self._setting("device", torch.device(device).index, self.current_device())

    @contextlib.contextmanager
    def stream(self, stream):
        name = f"stream{stream.device.index}"
        with self.device(stream.device), self._setting(name, stream, self.current_stream(stream.device)):
            yield

    def is_safe(self, tensor):
        """Whether the current stream may read `tensor`: not before it is written, nor after it is reused."""
        stream, made = self.current_stream(tensor.device), tensor.made
        return made in stream.copies and (made.stream is stream or stream in made.recorded)
