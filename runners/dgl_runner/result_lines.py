"""A `Result` or an `Interim` as lines of JSON, so that neither side ever parses much at once.

Each line is the whole message, with only the next items of its lists. Most messages are one line.
"""

from collections import Counter
from collections.abc import Iterator
from typing import IO, TypeVar

from pydantic_core import from_json, to_json

from dgl_runner import protocol
from dgl_runner.protocol import Interim, Result

Parted = TypeVar("Parted", Result, Interim)

MAX_LINE_BYTES = 4 * 2**20
"""Parsed, a line takes up to 35 times as much."""
MAX_LINES = 10_000
MAX_SAMPLES = 4_000_000
MAX_PAIRS = 1_000_000
MAX_BENCHMARK_TEXT_BYTES = 32 * 2**20
_USUAL_LINE_BYTES = 2**20


def lines_of(message: Result | Interim) -> Iterator[bytes]:
    lists = {name: items for name, items in message if isinstance(items, list)}
    taken: dict[str, list[object]] = {name: [] for name in lists}
    size = 0
    for name, items in lists.items():
        for item in items:
            if size >= _USUAL_LINE_BYTES:
                yield to_json(message.model_copy(update=taken)) + b"\n"
                taken, size = {name: [] for name in lists}, 0
            taken[name].append(item)
            size += len(to_json(item))
    yield to_json(message.model_copy(update=taken)) + b"\n"


def read_line(kind: type[Parted], line: bytes) -> Parted:
    """Raises ValueError."""
    if len(line) > MAX_LINE_BYTES:
        raise ValueError(f"A line of a result is at most {MAX_LINE_BYTES // 2**20} MiB.")
    try:
        parsed = from_json(line)
    except ValueError as error:
        raise ValueError(f"The result is not valid JSON: {error}.") from None
    return kind.model_validate(parsed)


def parts_of(kind: type[Parted], file: IO[bytes]) -> Iterator[Parted]:
    """At least one. Raises ValueError, at the latest with the line that passes a limit."""
    limits = {
        "bytes": protocol.MAX_RESULT_BYTES,
        "lines": MAX_LINES,
        "tests": protocol.MAX_TESTS,
        "benchmarks": protocol.MAX_BENCHMARKS,
        "pairs": MAX_PAIRS,
        "samples": MAX_SAMPLES,
        "bytes about benchmarks, apart from their samples": MAX_BENCHMARK_TEXT_BYTES,
    }
    seen: Counter[str] = Counter()
    while (line := file.readline(MAX_LINE_BYTES + 1)) or not seen:
        part = read_line(kind, line)
        pairs = [pair for row in part.benchmarks for pair in row.samples]
        tests = len(part.tests) if isinstance(part, Result) else 0
        samples = sum(len(pair.base) + len(pair.head) for pair in pairs)
        text = sum(len(to_json(row, exclude={"samples"})) for row in part.benchmarks)
        counts = (len(line), 1, tests, len(part.benchmarks), len(pairs), samples, text)
        seen.update(dict(zip(limits, counts, strict=True)))
        if passed := next((name for name, limit in limits.items() if seen[name] > limit), None):
            raise ValueError(f"A result holds at most {limits[passed]:,} {passed}.")
        del pairs
        yield part


def read_result(file: IO[bytes]) -> Result:
    """Raises ValueError."""
    parts = parts_of(Result, file)
    whole = next(parts)
    for part in parts:
        whole.tests.extend(part.tests)
        whole.benchmarks.extend(part.benchmarks)
    return whole
