"""A comparison, for a comment, a page or a terminal."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar, get_args

from dgl_bot.reports import markdown as md
from dgl_bot.reports.ranking import rank
from dgl_bot.store.models import BenchmarkRecord
from dgl_bot.text import units
from dgl_runner.protocol import BenchmarkResult, FunctionTime, Verdict
from dgl_runner.text import clip

Row = TypeVar("Row", BenchmarkRecord, BenchmarkResult)

HEADER = ("Benchmark", "Base", "Head", "Change", "Interval", "Verdict")
_NOTABLE = ("slower", "failed", "faster")
_MAX_ROWS = 50
_MAX_MESSAGES = 5
_MAX_REASONS = 3


def summary(rows: Sequence[Row]) -> str:
    counts = Counter(row.verdict for row in rows)
    always = ("slower", "faster", "unchanged", "inconclusive")
    return ", ".join(f"{counts[v]:,} {v}" for v in get_args(Verdict) if counts[v] or v in always)


def worst_first(rows: Sequence[Row]) -> list[Row]:
    return sorted(rows, key=lambda row: rank(row.verdict, row.ratio, row.name))


def cells(row: Row) -> tuple[str, ...]:
    """Plain text, in the order of `HEADER`."""
    base, head = units.quantity(row.base, row.unit), units.quantity(row.head, row.unit)
    is_inverted = row.higher_is_better and row.verdict in ("slower", "faster")
    change = f"{units.change(row.ratio)} {'(higher is better)' if is_inverted else ''}".strip()
    return row.name, base, head, change, units.interval(row.low, row.high), row.verdict


def in_terminal(rows: Sequence[BenchmarkResult]) -> str:
    lines = [HEADER, *map(cells, worst_first(rows))]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    table = ("  ".join(map(str.ljust, line, widths)).rstrip() for line in lines)
    notes = [f"\nThe results of {row.name} changed." for row in rows if row.results_changed]
    for row in worst_first(rows):
        if grown := [f"  {_growth(found, str)}" for found in functions(row)]:
            notes += [f"\nWhere the time of {row.name} grew:", *grown]
    return "\n".join([*table, *notes, "", f"{summary(rows)}."])


def functions(row: Row) -> list[FunctionTime]:
    return [FunctionTime.model_validate(found) for found in row.profile]


def _growth(found: FunctionTime, quote: Callable[[str], str]) -> str:
    place = quote(f"{found.file}:{found.line}") if found.own else "library"
    growth, head = (units.quantity(seconds, "seconds") for seconds in (found.head - found.base, found.head))
    return f"{quote(found.function)} ({place}): +{growth}" + (f", to {head}" if found.base else ", new")


def causes(rows: Sequence[BenchmarkRecord]) -> Iterator[str]:
    """Why each is slower, where it was profiled."""
    for row in [row for row in rows if row.profile][:_MAX_MESSAGES]:
        lines = [f"- {_growth(found, md.code)}" for found in functions(row)[:10]]
        yield "\n".join([f"Where the time of {md.code(row.name)} grew, per call under a profiler:\n", *lines])


def in_comment(rows: Sequence[BenchmarkRecord]) -> Iterator[str]:
    ordered = worst_first(rows)
    notable = [row for row in ordered if row.verdict in _NOTABLE]
    others = ordered[len(notable) :]
    yield f"**{summary(rows)}.**"
    if notable:
        yield _table(notable)
    if changed := [row.name for row in ordered if row.results_changed]:
        yield (
            f"**The results changed:** {md.codes(changed, 10)}. "
            "Each side gives the same output every time, and the two differ."
        )
    yield from causes(notable)
    for row in [row for row in notable if row.verdict == "failed"][:_MAX_MESSAGES]:
        yield f"{md.code(row.name)} failed:\n\n{md.block(row.message, 1000)}"
    reasons = (row.message for row in others if row.verdict == "new" and row.message)
    for message, count in Counter(reasons).most_common(_MAX_REASONS):
        yield f"Not compared ({units.count(count, 'benchmark')}):\n\n{md.block(message, 500)}"
    if others:
        yield (
            md.folded(units.count(len(others), "other benchmark"), _table(others))
            if notable
            else _table(others)
        )


def _table(rows: Sequence[BenchmarkRecord]) -> str:
    def marked_up(row: BenchmarkRecord) -> list[str]:
        name, base, head, change, interval, verdict = cells(row)
        values = (md.text(clip(value, 40)) for value in (base, head))
        return [
            md.code(name),
            *values,
            change,
            interval,
            f"**{verdict}**" if verdict in _NOTABLE else verdict,
        ]

    more = f"\n\nThe report has {len(rows) - _MAX_ROWS:,} more." if rows[_MAX_ROWS:] else ""
    return md.table(HEADER, map(marked_up, rows[:_MAX_ROWS])) + more
