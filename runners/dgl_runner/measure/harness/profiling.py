"""Follows every call that a benchmark makes, in all of Python's threads: who called, how often, how long.

cProfile knows only a function's direct callers, sees one thread, and counts the wait for a core. Here the
clock stands still while the hook runs, and while the thread waits for a core.
"""

from __future__ import annotations

import bisect
import gc
import inspect
import sys
import sysconfig
import time
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from types import CodeType, FrameType, ModuleType
from typing import Any

from . import threads, torch_events
from .clock import now, system

_MANY_NODES, MAX_NODES = 20_000, 50_000
_DEEP = 100
"""From so many nodes or this depth on, a recursion returns to the function's earlier node."""
_LONG = 1e-4
"""In so many seconds without an event, the thread may have lost its core."""
_SHORTEST_OPERATOR = 1e-6
_BUSY_THREADS = 0.05
"""Of the timed thread's seconds."""
_IO = ("time.sleep", "posix.", "_io.", "io.", "_socket.", "_ssl.", "_sqlite3.", "sqlite3.")
_RESUMED = inspect.CO_GENERATOR | inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR
_OURS, _STANDARD = str(Path(__file__).parent), sysconfig.get_path("stdlib")
_thread_time, _epoch = partial(time.thread_time), partial(time.time_ns)

Frame = tuple[str, str, int, bool]
"""A name, a file, a first line, and whether it is of the standard library. A built-in has no file."""
_THREAD: Frame = (threads.THREAD_NAME, "", 0, False)


def _is_standard(file: str) -> bool:
    return file.startswith("<frozen") or (file.startswith(_STANDARD) and "-packages" not in file)


def is_ours(file: str) -> bool:
    """Whether it is of the harness, or of the runner that the harness borrows from asv."""
    return file.startswith(_OURS) or "asv_runner" in file


def _of_code(code: CodeType) -> Frame:
    file = code.co_filename
    return getattr(code, "co_qualname", code.co_name), file, code.co_firstlineno, _is_standard(file)


def _of_built_in(function: Any) -> Frame:
    owner, name = getattr(function, "__self__", None), function.__name__
    module = getattr(function, "__module__", None)
    if module is None and owner is not None and not isinstance(owner, ModuleType):
        kinds = (owner if isinstance(owner, type) else type(owner)).__mro__
        kind = next((each for each in kinds if name in vars(each)), kinds[0])
        module, name = kind.__module__, f"{kind.__name__}.{name}"
    module = str(module or "builtins")
    file = str(getattr(sys.modules.get(module), "__file__", ""))
    is_standard = module in sys.builtin_module_names or _is_standard(file)
    return name if module == "builtins" else f"{module}.{name}", "", 0, is_standard


class _Node:
    """One function, reached by one path."""

    __slots__ = ("calls", "children", "events", "frame", "kept", "key", "parent", "seconds", "slept")

    def __init__(self, parent: _Node | None, key: object, frame: Frame, kept: object = None) -> None:
        self.parent, self.key, self.frame = parent, key, frame
        self.kept = kept
        """Its code, whose address is the key."""
        self.children: dict[object, _Node] = {}
        self.seconds = self.slept = 0.0
        self.calls = self.events = 0

    @property
    def is_waiting(self) -> bool:
        name, file, _, is_standard = self.frame
        return is_standard and not file and name.rpartition(".")[2] in threads.WAITS

    def below(self, frame: Frame) -> _Node:
        return self.children.get(frame) or self.children.setdefault(frame, _Node(self, frame, frame))


class _Absence:
    """For how long a thread has been off its core since it last asked."""

    def __init__(self) -> None:
        self._before = system.scheduling(), now() - _thread_time()

    def take(self) -> tuple[float, float]:
        """In all, and of its own accord. Nothing, where the system does not tell."""
        before, was_off = self._before
        after, off = self._before = system.scheduling(), now() - _thread_time()
        if before is None or after is None:
            return 0.0, 0.0
        slept = off - was_off - (after[0] - before[0]) if after[1] > before[1] else 0.0
        return off - was_off, max(0.0, slept)


class Profiler:
    def __init__(self) -> None:
        self._root = _Node(None, None, ("", "", 0, False))
        self._nodes = 0
        self._timed: list[_Node] = []
        """The stack of the timed thread, which is a new list for each call, and empty between them."""

    def observe(self, call: Callable[[], Any]) -> Any:
        # A collection would land on whichever function happens to allocate.
        collecting = gc.isenabled()
        gc.disable()
        spans: list[tuple[float, float, float, _Node]] = []
        try:
            with torch_events.operators() as operators, threads.followed(self._join):
                self._timed, zero = [self._root], _epoch() - round(1e9 * now())
                sys.setprofile(self._hook(self._timed, spans if torch_events.is_loaded() else None))
                try:
                    result = call()
                finally:
                    sys.setprofile(None)
                    self._timed = []
        finally:
            if collecting:
                gc.enable()
        _name_operators(
            spans, [((start - zero) / 1e9, length / 1e9, name) for start, length, name in operators]
        )
        return result

    def _hook(
        self, stack: list[_Node], spans: list[tuple[float, float, float, _Node]] | None
    ) -> threads.Hook:
        timed, absence, clock, child = self._timed, _Absence(), now.func, self._child
        last, is_other = clock(), stack is not timed

        def hook(frame: FrameType, event: str, argument: Any) -> None:
            nonlocal last
            began = clock()
            spent, node = began - last, stack[-1]
            if is_other and (timed is not self._timed or (spent > _LONG and node.is_waiting)):
                # What it does next is on behalf of whatever the timed thread does by now.
                threads.leave()
                threads.look_for_observer(frame, event, argument)
                return
            if spent > _LONG:
                off, slept = absence.take()
                node.slept += min(slept, spent)
                spent = max(0.0, spent - off)
            node.seconds += spent
            node.events += 1
            if spans is not None and spent > _SHORTEST_OPERATOR:
                spans.append((last, began, spent, node))
            if event == "call":
                code = frame.f_code
                inner = node.children.get(id(code)) or child(node, id(code), code, len(stack))
                # A recursion is one call, and so is a generator, however often it is resumed.
                if inner.parent is node and (
                    not code.co_flags & _RESUMED or frame.f_lineno == code.co_firstlineno
                ):
                    inner.calls += 1
                stack.append(inner)
            elif event == "c_call":
                key = argument.__qualname__
                inner = node.children.get(key) or child(node, key, argument, len(stack))
                inner.calls += 1
                stack.append(inner)
            elif len(stack) > 1:
                stack.pop()
            if clock() - began > _LONG:
                absence.take()
            last = clock()

        return hook

    def _child(self, node: _Node, key: object, called: Any, depth: int) -> _Node:
        earlier: _Node | None = node
        while earlier and earlier.key != key and (depth > _DEEP or self._nodes > _MANY_NODES):
            earlier = earlier.parent
        if earlier and earlier.key == key:
            return earlier
        if self._nodes >= MAX_NODES:
            return node
        self._nodes += 1
        is_code = isinstance(called, CodeType)
        new = _Node(node, key, _of_code(called) if is_code else _of_built_in(called), is_code and called)
        return node.children.setdefault(key, new)

    def _join(self, frame: FrameType, event: str, argument: Any) -> None:
        """Another thread's time goes below the function in which the timed one waits for it."""
        for anchor in self._timed[-1:]:
            while anchor.parent and anchor.frame[3]:
                anchor = anchor.parent
            codes, outer = [], frame.f_back if event in ("call", "return") else frame
            while outer:
                codes.append(outer.f_code)
                outer = outer.f_back
            stack = [anchor.below(_THREAD)]
            for code in reversed(codes):
                node = stack[-1]
                stack.append(node.children.get(id(code)) or self._child(node, id(code), code, len(stack)))
            sys.setprofile(hook := self._hook(stack, None))
            if event in ("call", "c_call"):
                hook(frame, event, argument)

    def report(self, calls: int) -> dict[str, Any]:
        """Each node has its parent's index, its frame's, and its seconds, calls and events in one of `calls`.

        The first is the top. It stands for our own frames, and for the standard library's that they call.
        """
        frames: dict[Frame, int] = {}
        found: list[tuple[_Node, int, bool]] = []
        nodes: list[list[Any]] = [[0, 0, 0.0, 0.0, 0.0]]
        frames[self._root.frame] = 0
        pending = [(self._root, 0, False)]
        while pending:
            node, place, in_thread = pending.pop()
            at_a_top = place == 0 or nodes[place][1] == frames.get(_THREAD)
            if node.parent and not is_ours(node.frame[1]) and not (at_a_top and node.frame[3]):
                nodes.append(
                    [place, frames.setdefault(node.frame, len(frames)), 0.0, node.calls / calls, 0.0]
                )
                place = len(nodes) - 1
            found.append((node, place, in_thread))
            pending += [(n, place, in_thread or n.frame == _THREAD) for n in list(node.children.values())]
        timed, others = (sum(n.seconds for n, _, other in found if other == each) for each in (False, True))
        is_threaded = others > _BUSY_THREADS * timed
        for node, place, in_thread in found:
            # Among threads, a sleep outside I/O is for another's work, which counts there, or for the GIL.
            if not (node.is_waiting and (is_threaded or in_thread)):
                slept = node.slept if node.frame[0].startswith(_IO) or not (is_threaded or in_thread) else 0
                nodes[place][2] += (node.seconds + slept) / calls
                nodes[place][4] += node.events / calls
        return {"frames": list(frames), "nodes": nodes}


def _name_operators(
    spans: Sequence[tuple[float, float, float, _Node]], operators: Sequence[tuple[float, float, str]]
) -> None:
    """Each of torch's operators takes its part of the time between the two events around it."""
    starts, left = [span[0] for span in spans], [span[2] for span in spans]
    for start, length, name in operators:
        index = bisect.bisect(starts, start + length / 2) - 1
        if index >= 0 and start + length / 2 <= spans[index][1]:
            began, ended, spent, node = spans[index]
            seconds = min(left[index], spent * length / (ended - began))
            operator = node.below((name, "", 0, False))
            operator.seconds, operator.calls = operator.seconds + seconds, operator.calls + 1
            node.seconds, left[index] = node.seconds - seconds, left[index] - seconds
