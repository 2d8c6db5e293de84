"""pyperf's `-o`."""

from __future__ import annotations

import statistics
from collections.abc import Iterator
from typing import Any

from ..outcomes import NotMeasured
from .figures import Entry, Namesakes, figure, first_has

NAME = "pyperf"

_UNITS = {"byte": "bytes", "integer": ""}


def fits(document: Any) -> bool:
    return isinstance(document, dict) and first_has(document.get("benchmarks"), "runs")


def read(document: Any) -> Iterator[Entry]:
    namesakes = Namesakes()
    for benchmark in document["benchmarks"]:
        # What all have in common moves upwards.
        metadata = {**document.get("metadata", {}), **benchmark.get("metadata", {})}
        name, unit = namesakes.take(metadata["name"]), metadata.get("unit", "second")
        if values := [value for run in benchmark["runs"] for value in run.get("values", ())]:
            yield name, figure(statistics.median(values), _UNITS.get(unit, unit))
        else:
            yield name, NotMeasured("failed", "None of its runs has `values`: pyperf only calibrated it.")
