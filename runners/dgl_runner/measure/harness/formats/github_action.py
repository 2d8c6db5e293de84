"""github-action-benchmark's JSON for tools of one's own. It does not say which way is better."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from .figures import Entry, apart, figure, first_has

NAME = "github-action-benchmark"


def fits(document: Any) -> bool:
    return first_has(document, "name")


def read(document: Any) -> Iterator[Entry]:
    return apart((item["name"], figure(item["value"], item["unit"])) for item in document)
