"""Whether a test lies in a file that a pull request changes, as far as its name in a JUnit file tells."""

import posixpath
import re
from collections.abc import Iterable

_SEPARATOR = re.compile(r"[./\\: ]+")
_DEEPEST = 20


class ChangedFiles:
    def __init__(self, paths: Iterable[str] = ()) -> None:
        # A test's name starts at some folder above its file: `tests.test_a` for python/tests/test_a.py.
        parts = (_SEPARATOR.split(posixpath.splitext(path)[0])[-_DEEPEST:] for path in paths)
        self._endings = {tuple(each[start:]) for each in parts for start in range(len(each))}

    def hold(self, classname: str) -> bool:
        parts = _SEPARATOR.split(classname)[:_DEEPEST]
        return any(tuple(parts[:end]) in self._endings for end in range(1, len(parts) + 1))
