"""Reads what a suite of kind `command` wrote, in whichever of the `formats` it is."""

from __future__ import annotations

import json
import re
import statistics
from pathlib import Path

from .formats import (
    bencher,
    cargo,
    catch2,
    github_action,
    go,
    google_benchmark,
    hyperfine,
    jmh,
    julia,
    nanobench,
    plain_lines,
    pyperf,
)
from .formats.figures import Entry, Figure
from .outcomes import NotMeasured
from .units import factor

MAX_BYTES = 32 * 2**20
MAX_ENTRIES = 200_000
MAX_JSON_VALUES = 4_000_000
_LONGEST_LINE = 1000
"""Among what a harness prints, a longer line is no result."""

_AS_JSON = (bencher, jmh, pyperf, nanobench, julia, github_action, hyperfine, google_benchmark)
"""The first that fits reads it. The last two take whatever has their key."""
_AS_TEXT = (go, cargo)
_KNOWN = (
    f"These can be read: {plain_lines.NAME}; the output of {' and of '.join(f.NAME for f in _AS_TEXT)}; "
    f"{catch2.NAME}; the JSON of {', '.join(sorted((f.NAME for f in _AS_JSON), key=str.casefold))}."
)
_OTHER_WAYS = {
    r"(?m)^benchmark name +samples +iterations": "Catch2's console output; pass `--reporter xml`",
    r'"machine_info"\s*:': "pytest-benchmark's JSON; use `kind: pytest-benchmark`",
    r'"(commit_hash|param_names)"\s*:': "one of asv's own files; use `kind: asv`",
}
_COLOUR = re.compile(r"\x1b(\[[\d;]*[mK]|\(B)")
_JSON_START = re.compile(r'\{|\[\s*([][{"\d]|$)')


def _refusal(why: str, more: str = "") -> NotMeasured:
    return NotMeasured(
        "failed", f"What it wrote to `DGL_RESULTS_FILE` cannot be read: {why}.\n{more}".strip()
    )


def _from_json(text: str) -> list[Entry]:
    if sum(map(text.count, ",[{")) > MAX_JSON_VALUES:
        raise _refusal(f"it has more than {MAX_JSON_VALUES:,} values")
    try:
        document = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise ValueError(f"it is not valid JSON ({error})") from None
    form = next((form for form in _AS_JSON if form.fits(document)), None)
    if form is None:
        raise ValueError("it is JSON of no known format")
    try:
        return list(form.read(document))
    except KeyError as error:
        raise ValueError(f"an item lacks {error}, which {form.NAME} has") from None
    except (TypeError, ValueError, AttributeError, ArithmeticError, RecursionError) as error:
        raise ValueError(f"it is not as {form.NAME} has it ({error!s:.200})") from None


def _from_text(text: str) -> list[Entry]:
    if text.count("\n") > MAX_ENTRIES:
        raise _refusal(f"it has more than {MAX_ENTRIES:,} lines")
    lines = text.split("\n")
    short = [_COLOUR.sub("", line) for line in lines if len(line) <= _LONGEST_LINE]
    return [entry for form in _AS_TEXT for entry in form.read(short)] or list(plain_lines.read(lines))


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
    start = text.lstrip()
    try:
        if start.startswith(("<?xml", "<Catch", "<!DOCTYPE")):
            return list(catch2.read(start))
        return _from_json(text) if _JSON_START.match(start) else _from_text(text)
    except ValueError as error:
        if other := next((way for sign, way in _OTHER_WAYS.items() if re.search(sign, text)), None):
            raise _refusal(f"it is {other}") from None
        raise _refusal(str(error), _KNOWN) from None


def _merged(figures: list[Figure | NotMeasured]) -> Figure | NotMeasured:
    first, values = figures[0], []
    for figure in figures:
        if isinstance(figure, NotMeasured) or isinstance(first, NotMeasured):
            return figure
        if (scale := factor(figure.unit, first.unit)) is None:
            return NotMeasured("failed", f"It is reported both in `{first.unit}` and in `{figure.unit}`.")
        values.append(figure.value * scale)
    assert isinstance(first, Figure)
    return first._replace(value=statistics.median(values))


def by_name(entries: list[Entry]) -> dict[str, Figure | NotMeasured]:
    """A name that comes several times gets the median."""
    grouped: dict[str, list[Figure | NotMeasured]] = {}
    for name, figure in entries:
        grouped.setdefault(name, []).append(figure)
    return {name: _merged(figures) for name, figures in grouped.items()}
