"""Converts between units that differ only in a prefix. A harness picks the one that reads best, so it
changes exactly when the value does."""

from __future__ import annotations

SECONDS = {"ps": 1e-12, "ns": 1e-9, "us": 1e-6, "\u03bcs": 1e-6, "ms": 1e-3, "min": 60.0}
SECONDS.update(dict.fromkeys(("s", "sec", "secs", "second", "seconds"), 1.0))

_PREFIXES = {"": 1.0, "n": 1e-9, "u": 1e-6, "\u00b5": 1e-6, "\u03bc": 1e-6, "m": 1e-3, "k": 1e3}
for _power, _letter in enumerate("KMGTP", 1):
    _PREFIXES.update({_letter: 1000.0**_power, f"{_letter}i": 1024.0**_power})
_SAME = {"bytes": "B", "byte": "B"}


def _readings(part: str) -> dict[str, float]:
    """Each way to read it as a prefix and a base."""
    if part.casefold() in SECONDS:
        return {"seconds": SECONDS[part.casefold()]}
    rests = {part[len(prefix) :]: size for prefix, size in _PREFIXES.items() if part.startswith(prefix)}
    return {_SAME.get(rest, rest): size for rest, size in rests.items() if rest}


def factor(unit: str, wanted: str) -> float | None:
    """What a value in `unit` is multiplied by to be in `wanted`. None if they measure different things."""
    if unit == wanted:
        return 1.0
    parts, wanted_parts = unit.split("/"), wanted.split("/")
    if len(parts) != len(wanted_parts):
        return None
    total = 1.0
    for index, part in enumerate(parts):
        given, other = _readings(part.strip()), _readings(wanted_parts[index].strip())
        base = next((base for base in given if base in other), None)
        if base is None:
            return None
        total *= (given[base] / other[base]) ** (-1 if index else 1)
    return total
