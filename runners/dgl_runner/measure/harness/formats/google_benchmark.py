"""Google Benchmark's JSON. Counters are not read."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from ..outcomes import NotMeasured
from .figures import Entry, Namesakes, figure

NAME = "Google Benchmark"


def fits(document: Any) -> bool:
    return isinstance(document, dict) and "benchmarks" in document


def read(document: Any) -> Iterator[Entry]:
    names: dict[tuple[str, Any, Any], str] = {}
    namesakes = Namesakes()
    for run in document["benchmarks"]:
        given = run.get("run_name") or run["name"]
        key = given, run.get("family_index"), run.get("per_family_instance_index")
        if key not in names:
            names[key] = namesakes.take(given)
        if run.get("error_occurred"):
            yield names[key], NotMeasured("failed", str(run.get("error_message", ""))[:1000])
        elif run.get("skipped"):
            yield names[key], NotMeasured("skipped", str(run.get("skip_message", ""))[:1000])
        # The median may be all that is reported. Beside the repetitions, it leaves their median as it is.
        elif run.get("aggregate_name", "median") == "median":
            yield names[key], figure(run["real_time"], run["time_unit"])
