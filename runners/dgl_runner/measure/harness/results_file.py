"""Reads what a suite of kind `command` wrote: plain lines, or the JSON of hyperfine or Google Benchmark."""

from __future__ import annotations

import json
import re
import statistics
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Union

from .outcomes import MAX_UNIT_CHARS, NotMeasured, usable

MAX_BYTES = 32 * 2**20
MAX_ENTRIES = 200_000
MAX_JSON_VALUES = 4_000_000

_SECONDS = {"ns": 1e-9, "us": 1e-6, "\u03bcs": 1e-6, "ms": 1e-3, "s": 1.0, "sec": 1.0, "seconds": 1.0}
_FIGURE = re.compile(
    r"([-+]?(?:(?:\d+(?:\.\d*)?|\.\d+)(?:e[-+]?\d+)?|nan\b|inf(?:inity)?\b)) ?([^\d\s.,+-]\S*)?",
    re.IGNORECASE,
)

Figure = Union[tuple[float, str], NotMeasured]  # noqa: UP007
"""A value with its unit, or why a benchmark has none."""
Entry = tuple[str, Figure]


def _refusal(why: str) -> NotMeasured:
    return NotMeasured("failed", f"What it wrote to `DGL_RESULTS_FILE` cannot be read: {why}.")


def _figure(value: float, unit: str) -> Figure:
    scale = _SECONDS.get(unit.casefold())
    try:
        return (usable(value), unit) if scale is None else (usable(value * scale), "seconds")
    except NotMeasured as problem:
        return problem


def _lines(text: str) -> Iterator[Entry]:
    for number, line in enumerate(text.split("\n"), 1):
        words = line.split(maxsplit=1000)
        if not words or words[0].startswith("#"):
            continue
        rest = " ".join(words[1:])
        found = _FIGURE.fullmatch(rest) if len(rest) <= 1000 else None
        if found is None or len(found[2] or "") > MAX_UNIT_CHARS:
            raise _refusal(f"line {number} is {line.strip()[:100]!r}, and not like `parse 12.5 ms`")
        yield words[0].removesuffix(":") or words[0], _figure(float(found[1]), found[2] or "")


def _hyperfine(results: Any) -> Iterator[Entry]:
    for result in results:
        if codes := [code for code in result.get("exit_codes", []) if code != 0]:
            yield (
                result["command"],
                NotMeasured("failed", f"Under hyperfine it ended with exit code {codes[0]}."),
            )
        else:
            yield result["command"], _figure(float(result["median"]), "s")


def _google(runs: Any) -> Iterator[Entry]:
    for run in runs:
        name = run.get("run_name") or run["name"]
        if run.get("error_occurred"):
            yield name, NotMeasured("failed", str(run.get("error_message", ""))[:1000])
        elif run.get("skipped"):
            yield name, NotMeasured("skipped", str(run.get("skip_message", ""))[:1000])
        # The median may be all that is reported. Beside the repetitions, it leaves their median as it is.
        elif run.get("aggregate_name", "median") == "median":
            yield name, _figure(float(run["real_time"]), run["time_unit"])


def _document(text: str) -> list[Entry]:
    if sum(map(text.count, ",[{")) > MAX_JSON_VALUES:
        raise _refusal(f"it has more than {MAX_JSON_VALUES:,} values")
    try:
        document = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise _refusal(f"it is not valid JSON ({error})") from None
    for key, tool, read in (
        ("results", "hyperfine", _hyperfine),
        ("benchmarks", "Google Benchmark", _google),
    ):
        if isinstance(document, dict) and key in document:
            try:
                return [(str(name), figure) for name, figure in read(document[key])]
            except KeyError as error:
                raise _refusal(f"an item of `{key}` lacks {error}, which {tool} writes") from None
            except (TypeError, ValueError, AttributeError, OverflowError) as error:
                raise _refusal(f"`{key}` is not as {tool} writes it ({error!s:.200})") from None
    raise _refusal("it is JSON with neither hyperfine's `results` nor Google Benchmark's `benchmarks`")


def read_entries(file: Path) -> list[Entry]:
    """Raises `NotMeasured`."""
    if not file.is_file():
        raise _refusal("it is not a file")
    if (size := file.stat().st_size) > MAX_BYTES:
        raise _refusal(f"it has {size:,} bytes; the limit is {MAX_BYTES:,}")
    try:
        text = file.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise _refusal("it holds something other than text; write it as UTF-8") from None
    if text.lstrip().startswith(("{", "[")):
        return _document(text)
    if text.count("\n") > MAX_ENTRIES:
        raise _refusal(f"it has more than {MAX_ENTRIES:,} lines")
    return list(_lines(text))


def _merged(figures: list[Figure]) -> Figure:
    values = []
    for figure in figures:
        if isinstance(figure, NotMeasured):
            return figure
        values.append(figure)
    if len(units := sorted({unit for _, unit in values})) > 1:
        return NotMeasured("failed", f"It is reported both in `{units[0]}` and in `{units[1]}`.")
    return statistics.median(value for value, _ in values), units[0]


def by_name(entries: list[Entry]) -> dict[str, Figure]:
    """A name that comes several times gets the median."""
    grouped: dict[str, list[Figure]] = {}
    for name, figure in entries:
        grouped.setdefault(name, []).append(figure)
    return {name: _merged(figures) for name, figures in grouped.items()}
