"""The Bencher Metric Format. A measure other than `latency` is part of the name."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from .figures import Entry, Namesakes, figure

NAME = "the Bencher Metric Format"

_MEASURES = {
    "latency": ("ns", False),
    "throughput": ("ops/s", True),
    "build-time": ("s", False),
    "file-size": ("bytes", False),
}
"""The file has no units. These are those of Bencher's own measures, each with whether more is better."""


def fits(document: Any) -> bool:
    measures = next(iter(document.values()), None) if isinstance(document, dict) else None
    return isinstance(measures, dict) and any(isinstance(m, dict) and "value" in m for m in measures.values())


def read(document: Any) -> Iterator[Entry]:
    namesakes = Namesakes()
    for name, measures in document.items():
        for measure, metric in measures.items():
            slug = measure.casefold().replace(" ", "-")
            unit, higher = _MEASURES.get(slug, ("", None))
            yield (
                namesakes.take(name if slug == "latency" else f"{name}:{measure}"),
                figure(metric["value"], unit, higher_is_better=higher),
            )
