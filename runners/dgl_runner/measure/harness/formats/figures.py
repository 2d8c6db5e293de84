"""What a format's reader gives."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple, Union

from ..outcomes import MAX_UNIT_CHARS, NotMeasured, usable
from ..units import SECONDS

_FOR_EACH_CALL = ("/op", "/iter")


class Figure(NamedTuple):
    value: float
    unit: str
    exit_codes: tuple[int, ...] = ()
    note: str = ""
    higher_is_better: bool | None = None
    """Where the format tells."""


Entry = tuple[str, Union[Figure, NotMeasured]]  # noqa: UP007


def figure(
    value: Any, unit: str, exit_codes: tuple[int, ...] = (), higher_is_better: bool | None = None
) -> Figure | NotMeasured:
    """A time becomes seconds. Raises `TypeError` or `ValueError` for what is no number."""
    if value is None or isinstance(value, bool):
        raise TypeError(f"{value!r} is not a number")
    bare = unit.rpartition("/")[0] if unit.casefold().endswith(_FOR_EACH_CALL) else unit
    scale = SECONDS.get(bare.casefold())
    try:
        number = usable(float(value) * (scale or 1))
    except NotMeasured as problem:
        return problem
    return Figure(number, "seconds" if scale else unit[:MAX_UNIT_CHARS], exit_codes, "", higher_is_better)


def with_parameters(name: str, parameters: Mapping[str, object]) -> str:
    listed = ", ".join(f"{key}={value}" for key, value in parameters.items())
    return f"{name}[{listed}]" if listed else name


class Namesakes:
    """Numbers the different benchmarks that have one name, as `names.distinct` does, in linear time."""

    def __init__(self) -> None:
        self._last: dict[str, int] = {}

    def take(self, name: str) -> str:
        """Raises `ValueError` for what is no name."""
        if not isinstance(name, str) or not name.strip():
            raise ValueError(f"a benchmark is named {name!r:.100}")
        candidate = name
        while candidate in self._last:
            self._last[name] += 1
            candidate = f"{name}~{self._last[name]}"
        self._last[candidate] = 1
        return candidate


def apart(entries: Iterable[Entry]) -> Iterator[Entry]:
    """For a format that gives each benchmark once."""
    namesakes = Namesakes()
    return ((namesakes.take(name), found) for name, found in entries)


def first_has(items: Any, key: str) -> bool:
    return isinstance(items, list) and bool(items) and isinstance(items[0], dict) and key in items[0]
