"""The one way in which a key takes several values: as a list, with commas, or with one on each line."""

import re
from collections.abc import Callable, Iterator
from itertools import islice
from typing import Any

from pydantic import BeforeValidator

_MOST_ITEMS = 50_000
_MARK = re.compile(r"[][(){},]")


def items(given: Any, in_a_list: str = r",\s") -> Any:
    """Commas inside brackets do not split. In an item of a real list, only what matches `in_a_list` does."""
    if isinstance(given, str):
        return _bounded(_split(given, ","))
    if not isinstance(given, list) or not all(isinstance(item, str) for item in given):
        return given
    return _bounded(part for item in given for part in _split(item, in_a_list))


def names(given: Any) -> Any:
    """Of benchmarks, any part of which may be given. So an item of a real list stays whole."""
    return items(given) if isinstance(given, str) else given


def _bounded(found: Iterator[str]) -> list[str]:
    listed = list(islice(found, _MOST_ITEMS + 1))
    if len(listed) > _MOST_ITEMS:
        raise ValueError(f"there are more than {_MOST_ITEMS:,} items")
    return listed


def _split(text: str, separator: str) -> Iterator[str]:
    lines, splits = text.strip().split("\n"), re.compile(separator)
    if not text.strip():
        yield text  # The key itself says what is wrong with that.
    for line in map(str.strip, lines):
        if lines[1:]:  # In a block, people write what they would in a list.
            line = re.split(r"^#|\s#", line)[0].strip().removeprefix("- ").removesuffix(",")
            line = re.sub(r"""^(['"])([^'"]*)\1$""", r"\2", line)
        cuts = list(_cuts(f"{line} ", splits))
        parts = (line[start + 1 : end] for start, end in zip([-1, *cuts], [*cuts, len(line)], strict=True))
        yield from filter(None, map(str.strip, parts))


def _cuts(line: str, splits: re.Pattern[str]) -> Iterator[int]:
    depth = 0
    for mark in _MARK.finditer(line):
        depth = max(0, depth + (mark[0] in "[({") - (mark[0] in "])}"))
        if not depth and splits.match(line, mark.start()):
            yield mark.start()


def _words(given: Any) -> Any:
    found = items(given, ",")
    if not isinstance(found, list) or not all(isinstance(item, str) for item in found):
        return found
    return _bounded(word for item in found for word in item.split() or [item])


def each_to_several(read: Callable[[str], list[str]]) -> Callable[[list[str]], list[str]]:
    return lambda given: _bounded(result for item in given for result in read(item))


Items = BeforeValidator(lambda given: items(given))
"""For values that may hold spaces."""
Words = BeforeValidator(_words)
"""For values that hold neither spaces nor commas, so that either separates them."""
