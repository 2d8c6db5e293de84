"""Why a benchmark is slower, for a comment or a terminal. Rows come with the worst first."""

from collections.abc import Callable, Iterator, Sequence

from dgl_bot.reports import markdown as md
from dgl_bot.store.models import BenchmarkRecord
from dgl_bot.text import units
from dgl_runner.protocol import BenchmarkResult, FunctionTime

_MOST_EXPLAINED = 5


def functions(row: BenchmarkRecord | BenchmarkResult) -> list[FunctionTime]:
    return [FunctionTime.model_validate(found) for found in row.profile]


def _growth(found: FunctionTime, quote: Callable[[str], str]) -> str:
    place = quote(f"{found.file}:{found.line}") if found.own else "library"
    growth, head = (units.quantity(seconds, "seconds") for seconds in (found.head - found.base, found.head))
    return f"{quote(found.function)} ({place}): +{growth}" + (f", to {head}" if found.base else ", new")


def in_terminal(rows: Sequence[BenchmarkResult]) -> Iterator[str]:
    for row in rows:
        if grown := [f"  {_growth(found, str)}" for found in functions(row)]:
            yield from (f"\nWhere the time of {row.name} grew:", *grown)


def in_comment(rows: Sequence[BenchmarkRecord], tree: str | None = None) -> Iterator[str]:
    """`tree` is the address below which the forge shows the head's files."""
    for row in [row for row in rows if row.profile][:_MOST_EXPLAINED]:
        lines = [f"- {_growth(found, md.code)}" for found in functions(row)[:10]]
        yield "\n".join([f"Where the time of {md.code(row.name)} grew, per call under a profiler:\n", *lines])
