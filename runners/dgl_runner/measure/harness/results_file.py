"""Reads what a suite of kind `command` wrote: plain lines, Go's or Rust's, or the JSON of hyperfine or Google
Benchmark."""

from __future__ import annotations

import json
import re
import statistics
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple, Union

from .names import distinct
from .outcomes import MAX_UNIT_CHARS, NotMeasured, usable
from .units import SECONDS, factor

MAX_BYTES = 32 * 2**20
MAX_ENTRIES = 200_000
MAX_JSON_VALUES = 4_000_000

_FIGURE = re.compile(
    r"([-+]?(?:(?:\d+(?:\.\d*)?|\.\d+)(?:e[-+]?\d+)?|nan\b|inf(?:inity)?\b)) ?([^\d\s.,+-]\S*)?",
    re.IGNORECASE,
)

_GO_NAME = re.compile(r"Benchmark[^a-z\s]\S*")
_GO_FIGURES = re.compile(r"\s+\d+((?:\s+(?:[-+]?[\d.]+(?:e[-+]?\d+)?|NaN|[-+]Inf) \S+)+)\s*")
_BENCHER = re.compile(r"test (.+?)\s+\.\.\. bench:\s+([\d,.]+) (\S+)")


class Figure(NamedTuple):
    value: float
    unit: str
    exit_codes: tuple[int, ...] = ()
    note: str = ""


Entry = tuple[str, Union[Figure, NotMeasured]]  # noqa: UP007


def _refusal(why: str) -> NotMeasured:
    return NotMeasured("failed", f"What it wrote to `DGL_RESULTS_FILE` cannot be read: {why}.")


def _figure(value: float, unit: str, exit_codes: tuple[int, ...] = ()) -> Figure | NotMeasured:
    scale = SECONDS.get(unit.casefold())
    try:
        return Figure(usable(value * (scale or 1)), "seconds" if scale else unit, exit_codes)
    except NotMeasured as problem:
        return problem


def _go(lines: list[str]) -> Iterator[Entry]:
    """`go test -bench`. A figure other than the time gets its unit in its name."""
    packages = {line[4:].strip() for line in lines if line.startswith("pkg:")}
    package = named = ""
    for line in lines:
        # What a benchmark prints comes between its name and its figures.
        start = _GO_NAME.match(line)
        named = start[0] if start else named
        if line.startswith("pkg:") and len(packages) > 1:
            package = f"{line[4:].strip()}."
        elif line.lstrip().startswith("--- FAIL: Benchmark"):
            yield package + line.split()[2], NotMeasured("failed", "`go test` says that it failed.")
        elif named and (found := _GO_FIGURES.fullmatch(line, start.end() if start else 0)):
            words = found[1].split()
            for value, unit in zip(words[::2], words[1::2]):  # noqa: B905
                name = package + named + ("" if unit == "ns/op" else f":{unit}")
                yield name, _figure(float(value), "ns" if unit == "ns/op" else unit[:MAX_UNIT_CHARS])
            named = ""


def _bencher(lines: list[str]) -> Iterator[Entry]:
    """`cargo bench`, and criterion with `--output-format bencher`. Each program's names are its own."""
    names: set[str] = set()
    for found in filter(None, map(_BENCHER.match, lines)):
        names.add(name := distinct(found[1], names))
        yield name, _figure(float(found[2].replace(",", "")), found[3].removesuffix("/iter")[:MAX_UNIT_CHARS])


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
    uses, names = Counter(result["command"] for result in results), set[str]()
    for result in results:
        name, parameters = result["command"], result.get("parameters")
        if uses[name] > 1 and parameters:
            name += f"[{', '.join(f'{key}={value}' for key, value in parameters.items())}]"
        names.add(name := distinct(name, names))
        # A signal is null.
        codes = {-1 if code is None else int(code) for code in result.get("exit_codes", [])} - {0}
        yield name, _figure(float(result["median"]), "s", tuple(sorted(codes)))


def _google(runs: Any) -> Iterator[Entry]:
    names: dict[tuple[str, Any, Any], str] = {}
    taken: set[str] = set()
    for run in runs:
        given = run.get("run_name") or run["name"]
        key = given, run.get("family_index"), run.get("per_family_instance_index")
        if key not in names:
            taken.add(names.setdefault(key, distinct(given, taken)))
        name = names[key]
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
    lines = [line for line in text.split("\n") if len(line) <= 1000]
    try:
        return [*_go(lines), *_bencher(lines)] or list(_lines(text))
    except ValueError as error:
        raise _refusal(str(error)) from None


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
