"""The output of `go test -bench`. A figure other than the time gets its unit in its name."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator

from ..outcomes import NotMeasured
from .figures import Entry, figure

NAME = "`go test -bench`"

_BENCHMARK = re.compile(r"Benchmark(?:[^a-z\s]\S*)?(?!\S)")
_FIGURES = re.compile(r"\s+\d+((?:\s+(?:[-+]?[\d.]+(?:e[-+]?\d+)?|NaN|[-+]Inf)\s+\S+)+)\s*")
_DIRECTION = re.compile(r"Unit\s+(\S+)\s.*\bbetter=(higher|lower)\b")
_ENDING = re.compile(r"\s*--- (FAIL|SKIP): (Benchmark\S*)")
_ENDINGS = {"FAIL": ("failed", "`go test` says that it failed."), "SKIP": ("skipped", "It calls `Skip`.")}


def read(lines: list[str]) -> Iterator[Entry]:
    """A name starts with its package's, which is the whole path only where two packages end alike."""
    packages = {line[4:].strip() for line in lines if line.startswith("pkg:")}
    endings = Counter(path.rpartition("/")[2] for path in packages)
    higher = {"ns/op": False, "B/op": False, "allocs/op": False, "MB/s": True}
    higher.update((told[1], told[2] == "higher") for told in map(_DIRECTION.match, lines) if told)
    package = named = ""
    for line in lines:
        # What a benchmark prints comes between its name and its figures.
        start = _BENCHMARK.match(line)
        named = start[0] if start else named
        if line.startswith("pkg:"):
            path = line[4:].strip()
            last = path.rpartition("/")[2]
            package = f"{last if endings[last] == 1 else path}."
        elif ending := _ENDING.match(line):
            yield package + ending[2], NotMeasured(*_ENDINGS[ending[1]])
        elif named and (figures := _FIGURES.fullmatch(line, start.end() if start else 0)):
            words = figures[1].split()
            for value, unit in zip(words[::2], words[1::2]):  # noqa: B905
                suffix = "" if unit == "ns/op" else f":{unit}"
                yield package + named + suffix, figure(value, unit, higher_is_better=higher.get(unit))
            named = ""
