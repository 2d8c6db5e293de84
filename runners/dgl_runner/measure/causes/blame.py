"""Which functions a slowdown is due to, and for what share. Pure.

Each call's time is charged to one function: the innermost on its path that the diff touches, or else the
project's innermost. What is charged to a function counts where it grew from pair to pair beyond its noise.
"""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from dgl_runner.measure.causes.call_tree import THREAD, Call, Figures
from dgl_runner.measure.causes.changes import Function
from dgl_runner.measure.harness.names import fit
from dgl_runner.protocol import MAX_FLAME_FRAMES, MAX_PATH, FlameFrame, FunctionTime

_MOST_CAUSES, _MOST_BYSTANDERS = 5, 3
_LEAST_SHARE = 0.05
_LEADING_SHARE = 0.2
"""With so much, a function that the diff touches comes before the others."""
_ERRORS_NEEDED = 4.3
"""Noise reaches so many standard errors in 1 of 40 tries with three pairs, and in 1 of 250 with six."""
_LEAST_GROWTH = 0.1
"""Of its own time, or half of the slowdown if that is less. A process's luck can give a few percent."""
_LEAST_EXPLAINED = 0.25
"""Of the slowdown. If less than that stands out, it is not the cause."""
_BY_ITS_CALLER = 0.7
"""Of a function's growth. If more calls explain so much, a changed caller is to blame."""
_MOST_PER_EVENT, _LEAST_LEFT = 4e-7, 0.15
"""The seconds that may be taken off for an event, and the share of a time that stays."""
_NARROWEST = 0.004
_MOST_BELOW = 12


@dataclass(frozen=True)
class Slowdown:
    ratio: float
    seconds: float | None
    """Of a call on the base. None where the benchmark's value is not in seconds."""


@dataclass(frozen=True)
class Explanation:
    causes: list[FunctionTime]
    flame: list[FlameFrame]
    ends_in_compiled_code: bool = False
    """The first cause's growth lies in a compiled function, and not in one of Python's own."""

    @property
    def is_found(self) -> bool:
        return any(cause.changed or cause.uses for cause in self.causes[:1])


def _sum(figures: Sequence[Figures], like: Figures) -> Figures:
    return sum(figures, np.zeros_like(like))


def _growth(seconds: Figures) -> float:
    return float((seconds[1] - seconds[0]).mean())


def explain(top: Call, slowdown: Slowdown) -> Explanation:
    return _Account(top, slowdown).explanation()


class _Account:
    def __init__(self, top: Call, slowdown: Slowdown) -> None:
        self._top, self._slowdown, self._calls = top, slowdown, list(top.walk())
        # The machine's speed differs from pair to pair, and is the same for the two sides of one.
        speeds = np.maximum(_sum([call.seconds for call in self._calls], top.seconds).sum(axis=0), 1e-12)
        self._traced = {call: call.seconds * (speeds.mean() / speeds) for call in self._calls}
        self._seconds = self._without_overhead()
        self._within = self._summed(self._seconds)
        self._entries = self._outermost()
        self._charged: dict[Function, list[Call]] = defaultdict(list)
        for call, payer in self._payers().items():
            self._charged[payer].append(call)
        self._charged.pop(top.function, None)
        self._counted = {function: self._beyond_noise(calls) for function, calls in self._charged.items()}

    def _without_overhead(self) -> dict[Call, Figures]:
        """The profiler adds the same to every event, which makes small functions look dear."""
        traced = sum(seconds[0].mean() for seconds in self._traced.values())
        events = max(1.0, sum(call.events[0].mean() for call in self._calls))
        each = np.clip((traced - (self._slowdown.seconds or traced / 2)) / events, 0, _MOST_PER_EVENT)
        return {
            call: np.maximum(seconds - each * call.events, _LEAST_LEFT * seconds)
            for call, seconds in self._traced.items()
        }

    def _summed(self, own: dict[Call, Figures]) -> dict[Call, Figures]:
        """Each call's figures with those of all below it."""
        within = {call: figures.copy() for call, figures in own.items()}
        for call in reversed(self._calls):
            if call.parent:
                within[call.parent] += within[call]
        return within

    def _outermost(self) -> dict[Function, list[Call]]:
        """Each function's calls, without those that it makes to itself by way of others."""
        found: dict[Function, list[Call]] = defaultdict(list)
        above: dict[Call | None, frozenset[Function]] = {None: frozenset()}
        for call in self._calls:
            above[call] = outer = above[call.parent]
            if call.function not in outer:
                found[call.function].append(call)
                above[call] = outer | {call.function} if call.function.own else outer
        return found

    def _count(self, function: Function) -> list[float]:
        return list(_sum([call.calls for call in self._entries[function]], self._top.calls).mean(axis=1))

    def _is_its_callers_doing(self, calls: list[Call]) -> bool:
        """One that only a side has is charged to its caller too, so that code that moved comes to nothing."""
        function = calls[0].function
        if not function.on_both_sides:
            return True
        if function.is_cached or calls[0].is_sampled:
            return False
        before, after = _sum([call.calls for call in calls], self._top.calls).mean(axis=1)
        base, head = _sum([self._within[call] for call in calls], self._top.seconds).mean(axis=1)
        if not (before and after):
            return bool(before or after)
        return bool(after > before and (after - before) * base / before >= _BY_ITS_CALLER * (head - base))

    def _on_behalf(self) -> set[Call]:
        """The calls of suspects that are charged to the suspect above them."""
        above: dict[Call | None, Function | None] = {None: None}
        alike: dict[tuple[Function, Function], list[Call]] = defaultdict(list)
        for call in self._calls:
            above[call] = call.function if call.function.is_suspect else above[call.parent]
            if call.function.is_suspect and (outer := above[call.parent]):
                alike[outer, call.function].append(call)
        return {
            call
            for (outer, inner), calls in alike.items()
            if outer == inner or self._is_its_callers_doing(calls)
            for call in calls
        }

    def _payers(self) -> dict[Call, Function]:
        payers, on_behalf = {self._top: self._top.function}, self._on_behalf()
        for call in self._calls[1:]:
            assert call.parent
            outer, function = payers[call.parent], call.function
            if outer.is_suspect:
                takes_over = function.is_suspect and call not in on_behalf
            else:
                takes_over = function.own or not (outer.own or function.is_standard or function == THREAD)
            payers[call] = function if takes_over else outer
        return payers

    def _differs(self, calls: Sequence[Call]) -> bool:
        """With the profiler's cost, which shows more calls, or without, where calls have become loops."""
        for seconds in (self._traced, self._seconds):
            base, head = _sum([seconds[call] for call in calls], self._top.seconds)
            least = min(_LEAST_GROWTH, (self._slowdown.ratio - 1) / 2) * base.mean()
            error = (head - base).std(ddof=1) / math.sqrt(len(base))
            if abs((head - base).mean()) > max(least, _ERRORS_NEEDED * error):
                return True
        return False

    def _beyond_noise(self, calls: list[Call]) -> list[Call]:
        """All, or else those that end in certain functions: much unchanged time can hide a small part."""
        if self._differs(calls):
            return calls
        by_function = defaultdict(list)
        for call in calls:
            by_function[call.function].append(call)
        parts = [call for alike in by_function.values() if self._differs(alike) for call in alike]
        return parts if parts and self._differs(parts) else []

    def explanation(self) -> Explanation:
        grown = {
            function: growth
            for function, calls in self._counted.items()
            if (growth := sum(_growth(self._seconds[call]) for call in calls)) > 0
        }
        total, profiled = sum(grown.values()), float(self._within[self._top][0].mean())
        base = self._slowdown.seconds or profiled
        measured = base * (self._slowdown.ratio - 1)
        seen = sum(_growth(self._traced[call]) for function in grown for call in self._counted[function])
        if not grown or not profiled or max(seen, total) < _LEAST_EXPLAINED * measured:
            return Explanation([], [])
        # Under the profiler everything takes longer, so its figures are fitted to the measured ones.
        base_scale, growth_scale = base / profiled, measured / total if self._slowdown.seconds else 1.0
        shares = {function: growth / total for function, growth in grown.items()}
        chosen = sorted(
            (function for function in shares if shares[function] >= _LEAST_SHARE),
            key=lambda f: (not (f.is_suspect and shares[f] >= _LEADING_SHARE), -shares[f]),
        )[:_MOST_CAUSES]
        if not chosen:
            return Explanation([], [])
        ways = {function: self._way_down(function) for function in chosen}
        causes = [
            self._entry(f, *ways[f], base_scale, growth_scale * grown[f], min(1.0, shares[f])) for f in chosen
        ]
        if not chosen[0].is_suspect:
            ran = [f for f in self._entries if f.changed and f not in chosen and self._count(f)[1]]
            ran.sort(key=lambda f: -sum(self._within[call][1].mean() for call in self._entries[f]))
            causes += [
                self._entry(f, self._entries[f][0], [], base_scale, 0, 0) for f in ran[:_MOST_BYSTANDERS]
            ]
        last = [ways[chosen[0]][0], *ways[chosen[0]][1]][-1].function
        return Explanation(causes, self._flame(base_scale, growth_scale), not (last.file or last.is_standard))

    def _way_down(self, function: Function) -> tuple[Call, list[Call]]:
        """Its call with the most growth, and the calls below that which hold most of it."""
        counted, zeros = set(self._counted[function]), np.zeros_like(self._top.seconds)
        within = self._summed(
            {call: self._seconds[call] if call in counted else zeros for call in self._calls}
        )
        start = call = max(self._entries[function], key=lambda call: _growth(within[call]))
        below = []
        while call.children:
            call = max(call.children.values(), key=lambda call: _growth(within[call]))
            if _growth(within[call]) <= _growth(within[start]) / 2:
                break
            below.append(call)
        return start, below

    def _entry(
        self, function: Function, call: Call, below: list[Call], scale: float, growth: float, share: float
    ) -> FunctionTime:
        base = scale * sum(float(self._seconds[each][0].mean()) for each in self._charged.get(function, ()))
        before, after = (None, None) if call.is_sampled else (round(n, 3) for n in self._count(function))
        path = [each for each in call.path() if each.function.own or each is call or each.function == THREAD]
        return FunctionTime(
            function=fit(function.name),
            file=fit(function.file),
            line=function.line,
            last_line=function.last_line,
            own=function.own,
            changed=function.changed,
            uses=fit(function.uses),
            base=base,
            head=base + growth,
            share=round(share, 4),
            path=_names(path, MAX_PATH),
            below=_names(below, _MOST_BELOW),
            base_calls=before,
            head_calls=after,
        )

    def _flame(self, base_scale: float, growth_scale: float) -> list[FlameFrame]:
        """What is within the noise is drawn as unchanged."""
        counted = {call for calls in self._counted.values() for call in calls}
        own = {}
        for call in self._calls:
            base, head = self._seconds[call].mean(axis=1)
            if call not in counted:
                own[call] = np.array([head, head]) * base_scale
            else:
                grown = base * base_scale + (head - base) * growth_scale if head else 0.0
                own[call] = np.array([base * base_scale, max(0.0, grown)])
        within = self._summed(own)
        widths = sorted((figures[1] for figures in within.values()), reverse=True)
        least = max(_NARROWEST * widths[0], *widths[MAX_FLAME_FRAMES : MAX_FLAME_FRAMES + 1], 0.0)
        frames, pending = [], [(self._top, 0)]
        while pending:
            call, depth = pending.pop()
            base, head = (float(f"{seconds:.4g}") for seconds in within[call])
            name, changed = fit(call.function.name)[:200], call.function.changed
            frames.append(FlameFrame(function=name, depth=depth, base=base, head=head, changed=changed))
            wide = [inner for inner in call.children.values() if within[inner][1] > least]
            pending += [(inner, depth + 1) for inner in sorted(wide, key=lambda inner: within[inner][1])]
        return frames


def _names(calls: Sequence[Call], most: int) -> list[str]:
    names = [fit(call.function.name) for call in calls]
    return names if len(names) <= most else [*names[: most // 2], "…", *names[1 - most // 2 :]]
