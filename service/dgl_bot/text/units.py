"""Numbers and lists as people read them."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Protocol

from dgl_runner.text import count, duration

__all__ = [
    "Compared",
    "Figures",
    "change",
    "count",
    "duration",
    "hardware",
    "interval",
    "listed",
    "own_name",
    "percent",
    "quantity",
    "upright",
]

_SCALES = {
    "seconds": ((1, "s"), (1e-3, "ms"), (1e-6, "µs"), (1e-9, "ns")),
    "bytes": ((1e9, "GB"), (1e6, "MB"), (1e3, "kB"), (1.0, "B")),
}
_LARGE = ((1e12, "T"), (1e9, "G"), (1e6, "M"))
_TOO_LARGE = 1e15


class Compared(Protocol):
    """A benchmark's figures."""

    @property
    def base(self) -> float | None: ...
    @property
    def head(self) -> float | None: ...
    @property
    def unit(self) -> str: ...
    @property
    def ratio(self) -> float | None: ...
    @property
    def low(self) -> float | None: ...
    @property
    def high(self) -> float | None: ...


@dataclass(frozen=True)
class Figures:
    """For two values that are no row of a comparison."""

    base: float | None
    head: float | None
    unit: str
    ratio: float | None = None
    low: float | None = None
    high: float | None = None


def listed(items: Iterable[str], most: int, quote: Callable[[str], str] = str) -> str:
    found = list(items)
    return ", ".join(map(quote, found[:most])) + (f" and {len(found) - most} more" if found[most:] else "")


def _number(value: float) -> str:
    """Four digits, or all before the point. Only the tiny and the huge get an exponent."""
    rounded = float(f"{value:.4g}")
    if abs(rounded) >= _TOO_LARGE:
        return f"{value:.4g}"
    for size, suffix in _LARGE:
        if abs(rounded) >= size:
            return f"{rounded / size:g}{suffix}"
    return f"{value:,.0f}" if abs(rounded) >= 1000 else f"{rounded:zg}"


def own_name(unit: str) -> str:
    """Empty for a unit that changes with the value, and for `unit`, which is asv's word for none."""
    return "" if unit in _SCALES or unit == "unit" else unit


def quantity(value: float | None, unit: str) -> str:
    if value is None:
        return ""
    if unit not in _SCALES:
        return f"{_number(value)} {own_name(unit)}".strip()
    value, scales = float(f"{value:.3g}"), _SCALES[unit]
    scale, name = next((step for step in scales if abs(value) >= step[0]), scales[-1])
    return f"{_number(value / scale)} {name}"


def _signed(text: str) -> str:
    return text if text.startswith("-") else f"+{text}"


def percent(ratio: float, decimals: int = 1) -> str:
    share = 100 * (ratio - 1)
    return _signed(f"{share:z.{decimals}f}" if abs(share) < 1000 else _number(share)) + "%"


def upright(ratio: float, base: float | None) -> float:
    """Above 1 for every rise, also from a negative base."""
    return 2 - ratio if base and base < 0 else ratio


def _changes_sign(of: Compared) -> bool:
    return of.base is not None and of.head is not None and min(of.base, of.head) < 0 < max(of.base, of.head)


def _sized(of: Compared, ratio: float) -> str:
    if of.base and _changes_sign(of):
        return _signed(quantity((ratio - 1) * of.base, of.unit))
    return percent(upright(ratio, of.base))


def change(of: Compared) -> str:
    """A rise has a plus. From zero or across it there is no share, so that is a difference."""
    if of.ratio is not None:
        return _sized(of, of.ratio)
    if of.base is None or of.head is None:
        return ""
    return _sized(of, of.head / of.base) if of.base else _signed(quantity(of.head, of.unit))


def interval(of: Compared) -> str:
    if of.low is None or of.high is None:
        return ""
    ends = sorted((of.low, of.high), key=lambda end: upright(end, of.base))
    return " to ".join(_sized(of, end) for end in ends)


def hardware(found: Mapping[str, Any]) -> str:
    """A `protocol.Hardware`, as it is stored and as REST gives it."""
    cores, memory = count(found["cores"], "core"), f"{found['memory_bytes'] / 2**30:.0f} GiB"
    driver = [f"driver {found['gpu_driver']}"] if found.get("gpu_driver") else []
    known = [cores] * bool(found["cores"]) + [memory] * bool(found["memory_bytes"])  # asv may have neither
    return ", ".join([found["cpu"], *known, *found.get("gpus", ()), *driver, found["os"]])
