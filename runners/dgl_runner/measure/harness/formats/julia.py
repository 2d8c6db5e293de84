"""What `BenchmarkTools.save` writes. Only the times are read."""

from __future__ import annotations

import statistics
from collections.abc import Iterator
from typing import Any

from .figures import Entry, apart, figure, first_has

NAME = "BenchmarkTools.jl"


def fits(document: Any) -> bool:
    return first_has(document, "BenchmarkTools")


def read(document: Any) -> Iterator[Entry]:
    _, saved = document
    return apart(entry for each in saved for entry in _below(each, ()))


def _below(saved: Any, keys: tuple[str, ...]) -> Iterator[Entry]:
    kind, fields = saved
    if kind == "BenchmarkGroup":
        # A Dict has no order of its own.
        for key, inner in sorted(fields["data"].items()):
            yield from _below(inner, (*keys, key))
    else:
        time = statistics.median(fields["times"]) if kind == "Trial" else fields["time"]
        yield "/".join(keys) or "trial", figure(time, "ns")
