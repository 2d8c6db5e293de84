"""Lines of `NAME VALUE` or `NAME VALUE UNIT`."""

from __future__ import annotations

import re
from collections.abc import Iterator

from ..outcomes import MAX_UNIT_CHARS
from .figures import Entry, figure

NAME = "lines like `parse 12.5 ms`"

_FIGURE = re.compile(
    r"([-+]?(?:(?:\d+(?:\.\d*)?|\.\d+)(?:e[-+]?\d+)?|nan\b|inf(?:inity)?\b)) ?([^\d\s.,+-]\S*)?",
    re.IGNORECASE,
)


def read(lines: list[str]) -> Iterator[Entry]:
    """Raises `ValueError` for any other line."""
    for number, line in enumerate(lines, 1):
        words = line.split(maxsplit=1000)
        if not words or words[0].startswith("#"):
            continue
        rest = " ".join(words[1:])
        found = _FIGURE.fullmatch(rest) if len(rest) <= 1000 else None
        if found is None or len(found[2] or "") > MAX_UNIT_CHARS:
            raise ValueError(f"line {number} is {line.strip()[:100]!r}, and not like `parse 12.5 ms`")
        yield words[0].removesuffix(":") or words[0], figure(found[1], found[2] or "")
