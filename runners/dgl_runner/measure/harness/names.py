"""A benchmark's name is its identity, on both sides and in every process."""

from __future__ import annotations

import hashlib
import os
import re
from collections import defaultdict
from collections.abc import Container, Iterable, Mapping

_MAX_NAME_CHARS = 700
_ADDRESS = re.compile(r" at 0x[0-9a-fA-F]+")
_SET = re.compile(r"\{([^{}:]*)\}")


def fit(name: str) -> str:
    """Printable, and short enough. Long names that differ only at their ends stay different."""
    name = "".join(each if each.isprintable() else repr(each)[1:-1] for each in name)
    if len(name) <= _MAX_NAME_CHARS:
        return name
    return f"{name[: _MAX_NAME_CHARS - 13]}~{hashlib.sha256(name.encode()).hexdigest()[:12]}"


def stable(name: str, folders: Mapping[str, str]) -> str:
    """Without addresses, the order of a set, or a side's own `folders`, which get their short forms."""
    for folder, short in folders.items():
        inside = "" if short == "." else short + os.sep
        # A repr doubles the backslashes of Windows.
        for times in (2, 1):
            spelled, separator = (text.replace("\\", "\\" * times) for text in (folder, os.sep))
            name = name.replace(spelled + separator, inside).replace(spelled, short)
    return fit(_SET.sub(_in_order, _ADDRESS.sub("", name)))


def _in_order(found: re.Match[str]) -> str:
    return "{" + ", ".join(sorted(found[1].split(", "), key=lambda item: (len(item), item))) + "}"


def distinct(name: str, taken: Container[str], start: int = 2) -> str:
    """Two different things with one name stay two."""
    candidate = name
    while candidate in taken:
        candidate, start = f"{name}~{start}", start + 1
    return candidate


def by_function(names: Iterable[str]) -> dict[str, list[str]]:
    """The names that differ only in their parameters, in their order."""
    groups = defaultdict(list)
    for name in names:
        groups[name.partition("[")[0]].append(name)
    return groups
