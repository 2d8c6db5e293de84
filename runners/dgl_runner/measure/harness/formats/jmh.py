"""JMH's `-rf json`. Secondary metrics are not read."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from .figures import Entry, Namesakes, figure, first_has, with_parameters

NAME = "JMH"


def fits(document: Any) -> bool:
    return first_has(document, "benchmark")


def read(document: Any) -> Iterator[Entry]:
    """The mode and the number of threads are in a name only where they tell two results apart."""
    settings, namesakes = defaultdict(set), Namesakes()
    for result in document:
        for key in ("mode", "threads"):
            settings[result["benchmark"], key].add(result.get(key))
    for result in document:
        name, metric = result["benchmark"], result["primaryMetric"]
        telling = {key: result.get(key) for key in ("mode", "threads") if len(settings[name, key]) > 1}
        yield (
            namesakes.take(with_parameters(name, {**(result.get("params") or {}), **telling})),
            figure(metric["score"], metric["scoreUnit"], higher_is_better=result["mode"] == "thrpt"),
        )
