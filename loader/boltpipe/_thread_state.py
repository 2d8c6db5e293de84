"""What torch keeps for each thread, carried over to the threads and processes that work for it."""

import contextvars
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any, NamedTuple

import torch

from boltpipe._minibatch import dense_parts, tensors_in

# Whether the batches that this thread makes are on their way to a GPU.
BOUND_FOR_GPU = contextvars.ContextVar("bound_for_gpu", default=False)


class Modes(NamedTuple):
    grad: bool
    inference: bool
    autocasts: tuple[tuple[str, torch.dtype], ...]

    @classmethod
    def here(cls) -> "Modes":
        return cls(torch.is_grad_enabled(), torch.is_inference_mode_enabled(), _autocasts())

    @contextmanager
    def applied(self) -> Iterator[None]:
        with ExitStack() as stack:
            if (own := Modes.here()) != self:
                stack.enter_context(torch.inference_mode(self.inference))
                stack.enter_context(torch.set_grad_enabled(self.grad))
                for device, _ in own.autocasts:  # a forked worker has those of the moment of its fork
                    stack.enter_context(torch.autocast(device, enabled=False))
                for device, dtype in self.autocasts:
                    stack.enter_context(torch.autocast(device, dtype))
            yield


def _autocasts() -> tuple[tuple[str, torch.dtype], ...]:
    if hasattr(torch, "get_autocast_dtype"):
        return tuple(
            (kind, torch.get_autocast_dtype(kind))
            for kind in ("cpu", "cuda")
            if torch.is_autocast_enabled(kind)
        )
    # torch 2.3
    on_cpu = [("cpu", torch.get_autocast_cpu_dtype())] * torch.is_autocast_cpu_enabled()
    return (*on_cpu, *[("cuda", torch.get_autocast_gpu_dtype())] * torch.is_autocast_enabled())


class ThreadState:
    """The state of the thread that makes this object."""

    def __init__(self, uses_cuda: bool) -> None:
        self._modes = Modes.here()
        self._default_device = torch.empty(0).device  # `get_default_device` misses a `with` in torch 2.7
        self._variables = contextvars.copy_context()
        self._cuda: tuple[torch.device, Any] | None = None
        # Asking for the current device starts CUDA, which a program that does not use it must be spared.
        if uses_cuda or torch.cuda.is_initialized():  # type: ignore[no-untyped-call]
            device = torch.device("cuda", torch.cuda.current_device())
            self._cuda = device, torch.cuda.current_stream(device)

    def run(self, function: Callable[..., Any], *args: Any) -> Any:
        """Call `function` in another thread, as if in that one."""
        with self._modes.applied(), ExitStack() as stack:
            if self._default_device.type != "cpu":
                stack.enter_context(self._default_device)
            if self._cuda is not None:
                stack.enter_context(torch.cuda.device(self._cuda[0]))
                stack.enter_context(torch.cuda.stream(self._cuda[1]))
            return self._variables.run(function, *args)

    def hand_over(self, result: Any) -> Any:
        """Make what `run` returned safe to use here, if this thread has changed its stream since."""
        if self._cuda is not None:
            take_over(result, *self._cuda)
        return result


def take_over(value: Any, device: torch.device, maker: Any) -> None:
    """Let the current stream of `device` use the tensors in `value`, made on the stream `maker`."""
    if (own := torch.cuda.current_stream(device)) != maker:
        own.wait_stream(maker)
        keep_for(own, [each for each in tensors_in(value) if each.device == device])


def keep_for(stream: Any, tensors: list[Any]) -> None:
    """Otherwise the stream that allocated them could reuse their memory while `stream` still reads it."""
    for tensor in tensors:
        for part in dense_parts(tensor):
            part.record_stream(stream)
