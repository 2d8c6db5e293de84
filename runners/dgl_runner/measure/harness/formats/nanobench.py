"""nanobench's `templates::json()`."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from .figures import Entry, apart, figure, first_has

NAME = "nanobench"


def fits(document: Any) -> bool:
    return isinstance(document, dict) and first_has(document.get("results"), "median(elapsed)")


def read(document: Any) -> Iterator[Entry]:
    """An iteration does a `batch` of the work, and nanobench itself shows the time for one."""
    return apart((r["name"], figure(r["median(elapsed)"] / r["batch"], "s")) for r in document["results"])
