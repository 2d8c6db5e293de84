"""Why a benchmark is slower, for a comment, a page or a terminal. Rows come with the worst first."""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from urllib.parse import quote

from dgl_bot.reports import markdown as md
from dgl_bot.store.models import BenchmarkRecord
from dgl_bot.text import units
from dgl_runner.protocol import BenchmarkResult, FunctionTime

Row = BenchmarkRecord | BenchmarkResult
Quote = Callable[[str], str]

_MOST_IN_A_COMMENT = 5
_MOST_FUNCTIONS = 10
_MOST_NAMES = 5
_LONGEST_PATH = 7
_MORE_OFTEN, _DEARER = 1.05, 1.25


def functions(row: Row) -> list[FunctionTime]:
    return [FunctionTime.model_validate(found) for found in row.profile]


def place(found: FunctionTime) -> str:
    return f"{found.file}:{found.line}" if found.own else "library"


def standing(found: FunctionTime, code: Quote = str) -> str:
    """What the diff has to do with it."""
    if found.changed:
        return "changed"
    return f"uses {code(found.uses)}, which changed" if found.uses else "not changed" * found.own


def _times(calls: float) -> str:
    number = f"{calls:,.0f}" if calls >= 100 else f"{calls:.3g}"
    return "once" if number == "1" else f"{number} times"


def manner(found: FunctionTime) -> str:
    """Whether it is called more often, or each call costs more. Nothing where calls were not counted."""
    before, after = found.base_calls, found.head_calls
    if before is None or not after or not found.share:
        return ""
    if not before:
        return f"It is called {_times(after)}, and was not before."
    factor = (found.head / after) / (found.base / before) if found.base > 0 else math.inf
    by = f": {_times(factor)} as much." if 1.01 < factor < math.inf else "."
    if after < _MORE_OFTEN * before:
        return f"Each call costs more{by}"
    more_often = f"It is called more often: {_times(after)}, from {_times(before)}."
    return f"{more_often} Each call also costs more{by}" if factor > _DEARER else more_often


def chain(names: Sequence[str], code: Quote = str) -> str:
    if len(names) > _LONGEST_PATH:
        names = [*names[:2], "…", *names[3 - _LONGEST_PATH :]]
    return " → ".join(name if name == "…" else code(name) for name in names)


def elsewhere(causes: Sequence[FunctionTime]) -> int:
    """The percent of the slowdown that is no listed function's."""
    shares = [round(100 * found.share) for found in causes if found.share]
    return 100 - sum(shares) if shares and 100 - sum(shares) >= len(shares) else 0


def _items(
    causes: Sequence[FunctionTime], code: Quote, where: Callable[[FunctionTime], str]
) -> Iterator[list[str]]:
    """The lines of each. The first cause is told in full."""
    for index, found in enumerate(causes[:_MOST_FUNCTIONS]):
        growth = f"+{units.quantity(found.head - found.base, 'seconds')}"
        if found.share is None:
            head = f"to {units.quantity(found.head, 'seconds')}" if found.base else "new"
            yield [f"{code(found.function)} ({where(found)}): {growth}, {head}"]
            continue
        lead = f"{code(found.function)} ({', '.join(filter(None, [where(found), standing(found, code)]))})"
        if not found.share:
            yield [f"{lead} ran too, and is no slower itself."]
            continue
        lines = [f"{lead}: {found.share:.0%} of the slowdown, {growth}. {manner(found)}".strip()]
        if index == 0 and found.path[1:]:
            lines.append(f"Path: {chain(found.path, code)}")
        if index == 0 and found.below:
            lines.append(f"Mostly in: {chain(found.below, code)}")
        yield lines
    if rest := elsewhere(causes[:_MOST_FUNCTIONS]):
        yield [f"Elsewhere: {rest}%."]


def _by_cause(rows: Sequence[Row]) -> list[list[Row]]:
    found: dict[tuple[str, str, int], list[Row]] = {}
    for row in rows:
        for first in functions(row)[:1]:
            found.setdefault((first.function, first.file, first.line), []).append(row)
    return list(found.values())


def _heading(row: Row, code: Quote) -> str:
    """A row that release 0.1 stored has no causes, but only the functions whose time grew."""
    if functions(row)[0].share is None:
        return f"Where the time of {code(row.name)} grew, per call under a profiler:"
    return f"Why {code(row.name)} is slower:"


def _others(alike: Sequence[Row], code: Quote) -> list[str]:
    names = units.listed((row.name for row in alike[1:]), _MOST_NAMES, code)
    return [f"The same function slows {names}."] if names else []


def in_terminal(rows: Sequence[BenchmarkResult]) -> Iterator[str]:
    for alike in _by_cause(rows):
        yield f"\n{_heading(alike[0], str)}"
        for first, *more in _items(functions(alike[0]), str, place):
            yield from (f"  {first}", *(f"    {line}" for line in more))
        yield from (f"  {line}" for line in _others(alike, str))


def _linked(tree: str | None, found: FunctionTime) -> str:
    if not found.own:
        return place(found)
    # A runner wrote the name, and `..` would lead out of the commit.
    if tree is None or not {"", ".", ".."}.isdisjoint(found.file.split("/")):
        return md.code(place(found))
    lines = f"#L{found.line}" + f"-L{found.last_line}" * (found.last_line > found.line)
    return f"[{md.code(place(found))}]({tree}/{quote(found.file)}{lines if found.line else ''})"


def in_comment(rows: Sequence[BenchmarkRecord], tree: str | None = None) -> Iterator[str]:
    """`tree` is the address below which the forge shows the head's files."""
    groups = _by_cause(rows)
    for alike in groups[:_MOST_IN_A_COMMENT]:
        items = _items(functions(alike[0]), md.code, partial(_linked, tree))
        listed = "\n".join("- " + "\n  - ".join(lines) for lines in items)
        yield "\n\n".join([_heading(alike[0], md.code), listed, *_others(alike, md.code)])
    if more := groups[_MOST_IN_A_COMMENT:]:
        yield f"The report has {units.count(len(more), 'more cause')}."
