"""Numbers and lists as people read them."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

from dgl_runner.text import count, duration

__all__ = ["change", "count", "duration", "hardware", "interval", "listed", "quantity"]

_SCALES = {
    "seconds": ((1, "s"), (1e-3, "ms"), (1e-6, "µs"), (1e-9, "ns")),
    "bytes": ((1e9, "GB"), (1e6, "MB"), (1e3, "kB"), (1.0, "B")),
}


def listed(items: Iterable[str], most: int, quote: Callable[[str], str] = str) -> str:
    found = list(items)
    return ", ".join(map(quote, found[:most])) + (f" and {len(found) - most} more" if found[most:] else "")


def quantity(value: float | None, unit: str) -> str:
    if value is None:
        return ""
    if unit not in _SCALES:
        # `unit` is what asv calls the unit of a value that has none.
        return f"{value:.4g} {'' if unit == 'unit' else unit}".strip()
    value, scales = float(f"{value:.3g}"), _SCALES[unit]
    scale, name = next((step for step in scales if abs(value) >= step[0]), scales[-1])
    return f"{value / scale:g} {name}"


def change(ratio: float | None) -> str:
    return "" if ratio is None else f"{ratio - 1:+.1%}"


def interval(low: float | None, high: float | None) -> str:
    return "" if low is None or high is None else f"{change(low)} to {change(high)}"


def hardware(found: Mapping[str, Any]) -> str:
    """A `protocol.Hardware`, as it is stored and as REST gives it."""
    cores, memory = count(found["cores"], "core"), f"{found['memory_bytes'] / 2**30:.0f} GiB"
    driver = [f"driver {found['gpu_driver']}"] if found.get("gpu_driver") else []
    known = [cores] * bool(found["cores"]) + [memory] * bool(found["memory_bytes"])  # asv may have neither
    return ", ".join([found["cpu"], *known, *found.get("gpus", ()), *driver, found["os"]])
