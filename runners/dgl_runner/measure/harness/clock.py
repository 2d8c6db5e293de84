"""Times calls, and gathers what the driver needs to choose between the two clocks."""

from __future__ import annotations

import gc
import sys
import time
from collections.abc import Callable, Iterable
from functools import partial
from itertools import repeat
from typing import Any, ClassVar

from . import lazy

if sys.platform == "linux":
    from . import linux as system
else:
    from . import portable as system

__all__ = ["Stopwatch", "busy_clock", "gpus_in_use", "now", "system"]

# Taken before any suite is loaded, and wrapped: freezegun also replaces these functions wherever a module
# has imported them.
now, _sleep = partial(time.perf_counter), partial(time.sleep)
_process_time, _thread_time = partial(time.process_time), partial(time.thread_time)

_SETTLE_STEP = 0.001
_SETTLE_STEPS = 20


def busy_clock() -> float:
    """Stands still while this thread waits for a core, so that a busy machine does not get fewer samples."""
    return now() - (system.scheduling() or (0.0, 0))[0]


def gpus_in_use() -> list[int]:
    """Touching any other device would set up a context on it."""
    cuda = sys.modules.get("torch.cuda")
    if cuda is None or not cuda.is_initialized():
        return []
    return [d for d in range(cuda.device_count()) if d == cuda.current_device() or cuda.memory_reserved(d)]


def _gpu_barrier() -> Callable[[], None] | None:
    def synchronize() -> None:
        for device in devices:
            sys.modules["torch.cuda"].synchronize(device)

    return synchronize if (devices := gpus_in_use()) else None


class Stopwatch:
    """Adds up one sample."""

    observer: ClassVar[Callable[[Callable[[], Any]], Any] | None] = None
    """A profiler or a meter of memory, which then makes the timed calls, and so sees none of their set-up."""
    pauses_tracers: ClassVar[bool] = True

    def __init__(self, disable_gc: bool, held: list[Any] | None = None) -> None:
        """`held` keeps the result of a sample of one call. The next sample lets go of it, and times that."""
        self._disable_gc, self._held = disable_gc, held
        self.calls = self.timings = 0
        self.wall = 0.0
        self.net = 0.0
        """Wall time less the time for which this thread could have run but had no core."""
        self.slept = 0.0
        """The part of `net` in which it did not compute."""
        self.others = 0.0
        """CPU time of other threads, and of child processes that have ended."""
        self.net_known = True

    def time(
        self, function: Callable[..., Any], args: Any, kwargs: Any, calls: int, keep: bool = False
    ) -> Any:
        """Time so many calls. With `keep`, make one call and return its result."""
        collecting = gc.isenabled()
        tracer, profiler = (sys.gettrace(), sys.getprofile()) if self.pauses_tracers else (None, None)
        if self._disable_gc and not Stopwatch.observer:
            gc.disable()
        if tracer or profiler:
            sys.settrace(None)
            sys.setprofile(None)
        try:
            return self._time(function, args, kwargs, calls, keep)
        finally:
            if tracer or profiler:
                sys.settrace(tracer)
                sys.setprofile(profiler)
            if collecting and self._disable_gc:
                gc.enable()

    def _time(self, function: Callable[..., Any], args: Any, kwargs: Any, calls: int, keep: bool) -> Any:
        call = partial(
            self._call, function, args, kwargs, repeat(None, calls - 1) if calls > 1 else None, keep
        )
        if Stopwatch.observer:
            call = partial(Stopwatch.observer, call)
        barrier = _gpu_barrier()
        if barrier:
            barrier()
        before = system.scheduling()
        everyone = _process_time() + system.ended_children_seconds()
        own = _thread_time()
        held = self._held
        start = now()
        if held:
            held.clear()
        result = call()
        if barrier:
            barrier()
        wall = now() - start
        own = _thread_time() - own
        everyone = _process_time() + system.ended_children_seconds() - everyone
        after = system.scheduling()

        self.calls += calls
        self.timings += 1
        self.wall += wall
        self.others += max(0.0, everyone - own)
        if before is None or after is None or barrier or system.has_children():
            self.net_known = False
        elif after[1] == before[1]:
            # It never slept, so its CPU time is the same figure, and leaves out a hypervisor's share too.
            self.net += min(wall, own)
        else:
            net = min(wall, max(own, wall - (after[0] - before[0])))
            self.net += net
            self.slept += max(0.0, net - own)
        return result

    def _call(
        self, function: Callable[..., Any], args: Any, kwargs: Any, further: Iterable[None] | None, keep: bool
    ) -> Any:
        result = function(*args, **kwargs)
        if type(result).__name__ in lazy.KINDS:
            if keep:
                return lazy.finish(result)
            return lazy.finish_all(result, partial(function, *args, **kwargs), further or ())
        if self._held is not None and further is None:
            self._held.append(result)
        elif not keep:
            result = None
            for _ in further or ():
                function(*args, **kwargs)
        return result

    def settle(self) -> None:
        """Let threads that still work or spin come to rest, or they would slow the other side's sample."""
        if self.others < 0.05 * self.wall:
            return
        for _ in range(_SETTLE_STEPS):
            if system.running_threads() <= 1:
                return
            _sleep(_SETTLE_STEP)
