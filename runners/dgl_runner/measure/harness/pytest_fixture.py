"""Makes the fixtures of pytest-benchmark and pytest-codspeed sample when the driver says."""

from __future__ import annotations

import gc
from collections.abc import Callable
from typing import Any

from . import lazy
from .clock import Stopwatch
from .worker import Worker

Record = Callable[[float], object]
"""Takes a round's seconds, for the statistics that a test may read from its fixture."""


def _ignore(_: float) -> None: ...


def _serve(
    worker: Worker, function: Callable[..., Any], args: Any, kwargs: Any, disable_gc: bool, record: Record
) -> list[Any]:
    """Gives the last call's result, if that was kept."""
    held: list[Any] = []

    def sample(count: int) -> Stopwatch:
        watch = Stopwatch(disable_gc, held)
        watch.time(function, args, kwargs, count)
        record(watch.wall / count)
        return watch

    # So that a full collection, which what ran earlier has made due, falls into neither side's few calls.
    gc.collect()
    sample(1)  # Compiles, loads and fills caches while the other side does the same.
    worker.serve(sample)
    return held


def _last_call(function: Callable[..., Any], args: Any, kwargs: Any) -> Any:
    """Its result is the test's, which may read a generator, but cannot await unless it is async."""
    result = function(*args, **kwargs)
    return lazy.finish(result) if type(result).__name__ == "coroutine" and not lazy.can_await() else result


class _Pedantic:
    """Makes exactly the calls that the plugin would, since the target may use up its input."""

    def __init__(
        self,
        disable_gc: bool,
        recorder: Callable[[int], Record],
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
        self._disable_gc, self._record = disable_gc, recorder(iterations)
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
            self._record(watch.wall - before)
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


class Takeover:
    """Replaces the two methods that time, in the class itself: a project's own wrappers then keep working."""

    def __init__(self, worker: Worker) -> None:
        self._worker = worker
        self.last: Any = None
        """The fixture that was used last."""

    def time(self, function: Callable[[], Any]) -> None:
        _serve(self._worker, function, (), {}, True, _ignore)

    def of_pytest_benchmark(self) -> None:
        from pytest_benchmark.fixture import BenchmarkFixture

        self._replace(
            BenchmarkFixture,
            ("_raw", "_raw_pedantic"),
            lambda fixture: (fixture._disable_gc, lambda calls: fixture._make_stats(calls).update),
        )

    def of_codspeed(self) -> None:
        from pytest_codspeed.plugin import BenchmarkFixture

        self._replace(BenchmarkFixture, ("__call__", "pedantic"), lambda _: (True, lambda _: _ignore))

    def _replace(
        self,
        owner: type,
        names: tuple[str, str],
        settings: Callable[[Any], tuple[bool, Callable[[int], Record]]],
    ) -> None:
        def call(fixture: Any, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
            __tracebackhide__ = True
            self.last, (disable_gc, recorder) = fixture, settings(fixture)
            held = _serve(self._worker, function, args, kwargs, disable_gc, recorder(1))
            return held[0] if held else _last_call(function, args, kwargs)

        def pedantic(fixture: Any, /, *args: Any, **options: Any) -> Any:
            __tracebackhide__ = True
            self.last = fixture
            return _Pedantic(*settings(fixture), *args, **options).run(self._worker)

        if names[0] not in vars(owner):
            raise RuntimeError(f"This release of {owner.__module__} cannot be driven: it has no {names[0]}.")
        setattr(owner, names[0], call)
        setattr(owner, names[1], pedantic)
