"""hyperfine's `--export-json`."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from typing import Any

from .figures import Entry, Namesakes, figure, with_parameters

NAME = "hyperfine"


def fits(document: Any) -> bool:
    return isinstance(document, dict) and isinstance(document.get("results"), list)


def read(document: Any) -> Iterator[Entry]:
    uses, namesakes = Counter(result["command"] for result in document["results"]), Namesakes()
    for result in document["results"]:
        name = result["command"]
        if uses[name] > 1:
            name = with_parameters(name, result.get("parameters") or {})
        # A signal is null.
        codes = {-1 if code is None else int(code) for code in result.get("exit_codes", [])} - {0}
        yield namesakes.take(name), figure(result["median"], "s", tuple(sorted(codes)))
