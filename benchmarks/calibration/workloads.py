"""The code under test: quick and long work. A call does as many equal units as `units.UNITS` says."""

import hashlib
import json
import random
import re
import zlib
from collections.abc import Callable

import numpy as np
from units import UNITS

_chance = random.Random(0)
_WORDS = ["".join(_chance.choices("abcdefghij", k=_chance.randrange(2, 9))) for _ in range(400)]
_TEXT = " ".join(_WORDS)
_BYTES = _TEXT.encode() * 8
_DOCUMENT = {word: [index, index / 3] for index, word in enumerate(_WORDS[:10])}
_PATTERN = re.compile(r"\b[a-e]\w*[f-j]\b")
_rng = np.random.default_rng(0)
_STREAM = _rng.random(2**16)
_TABLE = _rng.random(2**20)
_ROWS = _rng.integers(0, len(_TABLE), 2**13)


class _Node:
    def __init__(self, value: int, following: object) -> None:
        self.value, self.following = value, following


def _arithmetic() -> object:
    total = 0
    for number in range(400):
        total += number * number % 7
    return total


def _objects() -> object:
    node = None
    for number in range(100):
        node = _Node(number, node)
    return node


_UNIT: dict[str, Callable[[], object]] = {
    "arithmetic": _arithmetic,
    "objects": _objects,
    "dictionary": lambda: {word: len(word) for word in _WORDS},
    "sort": lambda: sorted(_WORDS),
    "regex": lambda: _PATTERN.findall(_TEXT, 0, 500),
    "json": lambda: json.loads(json.dumps(_DOCUMENT)),
    "checksums": lambda: (hashlib.sha1(_BYTES).digest(), zlib.crc32(_BYTES)),
    "stream": lambda: _STREAM * 2.0,
    "gather": lambda: _TABLE[_ROWS],
    "long_50ms": lambda: [_objects() for _ in range(25)],
    "long_150ms": lambda: [json.loads(json.dumps(_DOCUMENT)) for _ in range(100)],
    "long_500ms": lambda: [_arithmetic() for _ in range(300)],
}


def run(name: str) -> None:
    unit = _UNIT[name]
    for _ in range(UNITS[name]):
        unit()
