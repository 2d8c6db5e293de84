"""The output of `cargo bench`: bencher lines, and criterion's own. Each program's names are its own."""

from __future__ import annotations

import re
from collections.abc import Iterator

from .figures import Entry, apart, figure

NAME = "`cargo bench`, with or without criterion"

_BENCHER = re.compile(r"test (\S(?:.*?\S)?)\s+\.\.\. bench:\s+([\d,.]+) (\S+)")
_CRITERION = re.compile(r"time:\s+\[[\d.]+ \w?s ([\d.]+) (\w?s) [\d.]+ \w?s\]\s*$")


def read(lines: list[str]) -> Iterator[Entry]:
    return apart(_results(lines))


def _results(lines: list[str]) -> Iterator[Entry]:
    before = ""
    for line in lines:
        if found := _BENCHER.match(line):
            yield found[1], figure(found[2].replace(",", ""), found[3])
        elif found := _CRITERION.search(line):
            # A long name has the line before to itself.
            yield line[: found.start()].strip() or before, figure(found[1], found[2])
        before = line.strip() or before
