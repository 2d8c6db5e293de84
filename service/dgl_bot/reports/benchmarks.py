"""A comparison, for a comment, a page or a terminal."""

import math
import re
import textwrap
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import TypeVar, get_args

from dgl_bot.reports import markdown as md
from dgl_bot.reports import profiles
from dgl_bot.reports.ranking import rank
from dgl_bot.store.models import BenchmarkRecord
from dgl_bot.text import units
from dgl_runner.protocol import COMPARED, BenchmarkResult, Verdict

Row = TypeVar("Row", BenchmarkRecord, BenchmarkResult)

HEADER = ("Verdict", "Change", "Benchmark", "Base", "Head", "Interval")
"""A narrow screen cuts off the last columns."""
_NOTABLE = ("slower", "failed", "faster")
_MAX_ROWS = 50
_MOST_UNCOMPARED = 20
_MAX_MESSAGES = 5
_MAX_CHOICES = 10
_MAX_NAMES = 3
_SHORT_MESSAGE = 200
_LEADS: dict[Verdict, str] = {
    "failed": "Failed on the head",
    "not_compared": "Not compared",
    "broken": "Fails on both sides",
    "new": "New",
    **dict.fromkeys(("slower", "faster", "unchanged"), "Note"),
}
"""The verdicts whose messages are shown, and what introduces them."""
REACHES_NONE = "The change reaches no benchmark"
_EXCLUDE = "A suite's `exclude` leaves out the benchmarks that cannot run here."


def summary(rows: Sequence[Row]) -> str:
    counts = Counter(row.verdict for row in rows)
    if set(counts) == {"unreached"}:
        return f"{REACHES_NONE}: {len(rows):,} unreached"
    words = {"unchanged": f"unchanged{_within(rows)}", "not_compared": "not compared"}
    return ", ".join(
        f"{counts[v]:,} {words.get(v, v)}" for v in get_args(Verdict) if counts[v] or v in COMPARED
    )


def _within(rows: Sequence[Row]) -> str:
    """The largest change that `unchanged` has not ruled out."""
    ends = (
        end for row in rows if row.verdict == "unchanged" for end in (row.low, row.high) if end is not None
    )
    percent = math.ceil(round(100 * max((min(abs(end - 1), 1e6) for end in ends), default=0), 6))
    return f" within ±{percent}%" if percent else ""


def worst_first(rows: Sequence[Row]) -> list[Row]:
    return sorted(rows, key=lambda row: rank(row.verdict, row.ratio, row.name))


def cells(row: Row) -> tuple[str, ...]:
    """Plain text, in the order of `HEADER`."""
    base, head = units.quantity(row.base, row.unit), units.quantity(row.head, row.unit)
    is_inverted = row.higher_is_better and row.verdict in ("slower", "faster")
    change = f"{units.change(row)} {'(higher is better)' if is_inverted else ''}".strip()
    return row.verdict, change, row.name, base, head, units.interval(row)


def _reasons(rows: Sequence[Row]) -> Iterator[tuple[str, list[str], str]]:
    """A lead, the benchmarks that share a cause, and the first one's message."""
    found: dict[str, dict[str, list[Row]]] = {lead: {} for lead in _LEADS.values()}
    for row in worst_first(rows):
        if row.message and row.verdict in _LEADS:
            # Figures may differ where the cause is one.
            cause = re.sub(r"\d+", "", row.message.partition("\n")[0])
            found[_LEADS[row.verdict]].setdefault(cause, []).append(row)
    for lead, by_cause in found.items():
        for alike in sorted(by_cause.values(), key=len, reverse=True)[:_MAX_MESSAGES]:
            message = alike[0].message.strip()
            if alike[0].verdict in ("broken", "new") and len(message) > _SHORT_MESSAGE:
                message = message.partition("\n")[0]  # The change is not to blame, so no traceback.
            yield lead, [row.name for row in alike], message


def _choices(rows: Sequence[Row]) -> list[tuple[list[str], str]]:
    """The benchmarks that the change can reach in one way, and how."""
    found: dict[str, list[str]] = {}
    for row in worst_first(rows):
        if row.chosen:
            found.setdefault(row.chosen, []).append(row.name)
    return [(names, why) for why, names in found.items()][:_MAX_CHOICES]


def in_terminal(rows: Sequence[BenchmarkResult], status: str) -> str:
    """The unreached are only counted, and so is a crowd that was not compared, whose causes follow."""
    is_crowd = sum(row.verdict == "not_compared" for row in rows) > _MOST_UNCOMPARED
    counted = ("unreached", "not_compared") if is_crowd else ("unreached",)
    lines = [HEADER, *(cells(row) for row in worst_first(rows) if row.verdict not in counted)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    padded = ("  ".join(map(str.ljust, line, widths)).rstrip() for line in lines)
    notes = [f"\nThe results of {row.name} changed." for row in rows if row.results_changed]
    notes += profiles.in_terminal(worst_first(rows))
    for lead, names, message in _reasons(rows):
        notes += [f"\n{lead}: {units.listed(names, _MAX_NAMES, str)}", textwrap.indent(message, "  ")]
    if any(row.verdict == "broken" for row in rows):
        notes.append(f"\n{_EXCLUDE}")
    for names, why in _choices(rows):
        notes += [f"\nChosen: {units.listed(names, _MAX_NAMES, str)}", f"  {why}"]
    return "\n".join(
        [
            *(padded if lines[1:] else ()),
            *notes,
            *[""] * bool(lines[1:] or notes),
            status,
            f"{summary(rows)}.",
        ]
    )


def in_comment(rows: Sequence[BenchmarkRecord], tree: str | None, with_profiles: bool) -> Iterator[str]:
    ordered = [row for row in worst_first(rows) if row.verdict != "unreached"]
    notable = [row for row in ordered if row.verdict in _NOTABLE]
    others = ordered[len(notable) :]
    if notable:
        yield table(notable)
    if changed := [row.name for row in ordered if row.results_changed]:
        yield (
            f"**The results changed:** {md.codes(changed, 10)}. "
            "Each side gives the same output every time, and the two differ."
        )
    yield from profiles.in_comment(notable, tree) if with_profiles else ()
    for lead, names, message in _reasons(rows):
        yield f"{lead}: {md.codes(names, _MAX_NAMES)}\n\n{md.block(message, 1000)}"
    if any(row.verdict == "broken" for row in rows):
        yield _EXCLUDE
    if others:
        yield (
            md.folded(units.count(len(others), "other benchmark"), table(others))
            if notable
            else table(others)
        )
    if choices := [
        f"- {md.codes(names, _MAX_NAMES)}: {md.message(why, 400)}" for names, why in _choices(rows)
    ]:
        yield md.folded("Why these were timed", "\n".join(choices))


def table(rows: Sequence[BenchmarkRecord]) -> str:
    def marked_up(row: BenchmarkRecord) -> list[str]:
        verdict, change, name, *figures = cells(row)
        change, *figures = (md.figure(each) for each in (change, *figures))
        return [f"**{verdict}**" if verdict in _NOTABLE else verdict, change, md.code(name), *figures]

    more = f"\n\nThe report has {len(rows) - _MAX_ROWS:,} more." if rows[_MAX_ROWS:] else ""
    return md.table(HEADER, map(marked_up, rows[:_MAX_ROWS])) + more
