"""Catch2's `--reporter xml`. A name is that of its test case, of its sections, and its own."""

from __future__ import annotations

from collections.abc import Iterator
from xml.parsers import expat

from ..outcomes import NotMeasured
from .figures import Entry, apart, figure

NAME = "Catch2's XML"

MAX_DEPTH = 100
_TOPS = ("Catch", "Catch2TestRun")
_NAMED = ("TestCase", "Section", "BenchmarkResults")


def read(text: str) -> Iterator[Entry]:
    """Raises `ValueError`."""
    entries: list[Entry] = []
    around: list[tuple[str, str]] = []

    def start(tag: str, attributes: dict[str, str]) -> None:
        if not around and tag not in _TOPS:
            raise ValueError(f"it is XML that starts with `<{tag:.100}>`")
        if len(around) == MAX_DEPTH:
            raise ValueError(f"it is XML of more than {MAX_DEPTH} levels")
        if tag in ("mean", "failed") and around[-1][0] == "BenchmarkResults":
            name = "/".join(name[:1000] for outer, name in around if outer in _NAMED)
            if tag == "mean":
                entries.append((name, figure(attributes.get("value", ""), "ns")))
            else:
                entries.append((name, NotMeasured("failed", attributes.get("message", "")[:1000])))
        around.append((tag, attributes.get("name", "")))

    def refuse_doctype(*_: object) -> None:
        raise ValueError("it is XML with a `DOCTYPE`")

    parser = expat.ParserCreate()
    parser.StartElementHandler, parser.EndElementHandler = start, lambda _: around.pop()
    parser.StartDoctypeDeclHandler = refuse_doctype
    try:
        parser.Parse(text, True)
    except expat.ExpatError as error:
        raise ValueError(f"it is not valid XML ({error})") from None
    return apart(entries)
