"""Makes pytest-benchmark's fixture sample when the driver says. The rest of the plugin is untouched."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from .clock import Stopwatch
from .worker import Worker


def _call(worker: Worker, fixture: Any, function: Callable[..., Any], args: Any, kwargs: Any) -> Any:
    stats = fixture._make_stats(1)

    def sample(count: int) -> Stopwatch:
        watch = Stopwatch(fixture._disable_gc)
        watch.time(function, args, kwargs, count)
        stats.update(watch.wall / count)
        return watch

    sample(1)  # Compiles, loads and fills caches while the other side does the same.
    worker.serve(sample)
    return function(*args, **kwargs)


class _Pedantic:
    """Makes exactly the calls that the plugin would, since the target may use up its input."""

    def __init__(
        self,
        fixture: Any,
        target: Callable[..., Any],
        args: Any = (),
        kwargs: Any = None,
        setup: Callable[[], Any] | None = None,
        teardown: Callable[..., Any] | None = None,
        rounds: int = 1,
        warmup_rounds: int = 0,
        iterations: int = 1,
    ) -> None:
        counts = (("iterations", iterations, 1), ("rounds", rounds, 1), ("warmup_rounds", warmup_rounds, 0))
        for name, value, least in counts:
            if not isinstance(value, int) or value < least:
                raise ValueError(f"`{name}` must be a whole number from {least} up, not {value!r}.")
        if setup and iterations > 1:
            raise ValueError("With a `setup`, `iterations` must be 1.")
        self._target, self._arguments = target, (args, kwargs or {})
        self._setup, self._teardown = setup, teardown
        self._left, self._warmup_rounds, self._iterations = rounds, warmup_rounds, iterations
        self._disable_gc = fixture._disable_gc
        self._stats = fixture._make_stats(iterations)
        self._result = None

    def run(self, worker: Worker) -> Any:
        for _ in range(self._warmup_rounds):
            self._round(Stopwatch(self._disable_gc), self._iterations)
        worker.serve(self._sample, self._left)
        self._sample(self._left)
        if self._iterations > 1:
            self._round(Stopwatch(self._disable_gc), 1)
        return self._result

    def _sample(self, count: int) -> Stopwatch:
        watch = Stopwatch(self._disable_gc)
        for _ in range(count):
            before = watch.wall
            self._round(watch, self._iterations)
            self._stats.update(watch.wall - before)
        self._left -= count
        return watch

    def _round(self, watch: Stopwatch, calls: int) -> None:
        made = self._setup() if self._setup else None
        if made and any(self._arguments):
            raise TypeError("`setup` returned the arguments, so `args` and `kwargs` cannot be given too.")
        args, kwargs = made or self._arguments
        self._result = watch.time(self._target, args, kwargs, calls, keep=calls == 1)
        if self._teardown:
            self._teardown(*args, **kwargs)


def install(worker: Worker) -> None:
    """Replace the two methods that time, in the class itself: a project's own wrappers then keep working."""
    from pytest_benchmark import fixture as plugin

    def raw(fixture: Any, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        __tracebackhide__ = True
        return _call(worker, fixture, function, args, kwargs)

    def raw_pedantic(fixture: Any, target: Callable[..., Any], **options: Any) -> Any:
        __tracebackhide__ = True
        return _Pedantic(fixture, target, **options).run(worker)

    for name, method in (("_raw", raw), ("_raw_pedantic", raw_pedantic)):
        if not hasattr(plugin.BenchmarkFixture, name):
            raise RuntimeError(
                f"This release of pytest-benchmark cannot be driven: its fixture has no {name}."
            )
        setattr(plugin.BenchmarkFixture, name, method)
