"""The functions of a source file that is not parsed, such as one of C, C++, Rust, Cython or Fortran. Pure."""

import re
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

_TOKEN = re.compile(
    r"""(//[^\n]*|/\*.*?(?:\*/|\Z))|"(?:[^"\\\n]|\\.)*"?|'(?:\\.\w*|[^'\\])'|\#(?:\\\r?\n|[^\n])*|\w+|\S""",
    re.DOTALL,
)
_DEFINITION = re.compile(
    r"\s*(?:async )?c?p?def [^(#=]*?(\w+) ?\(|(?!\s*end)[\w (*)=]*\b(?:subroutine|function) +(\w+)",
    re.IGNORECASE,
)
_NO_NAME = re.compile(r"__\w+__|__declspec|alignas|decltype|pub|[A-Z_][A-Z\d_]+")
"""What may stand before a function's name, with brackets of its own."""
_LONGEST_LINE = 300


class Span(NamedTuple):
    line: int
    last_line: int
    words: list[str]
    """Without comments and layout."""


def outline(suffix: str, text: str) -> dict[str, list[Span]]:
    """By their bare names."""
    found = defaultdict(list)
    for name, span in _by_keywords(text, suffix) if suffix.startswith((".p", ".f")) else _by_braces(text):
        found[name].append(span)
    return dict(found)


def _by_keywords(text: str, suffix: str) -> Iterator[tuple[str, Span]]:
    """One ends where the next starts."""
    lines = [line.partition("!" if suffix.startswith(".f") else "#")[0].rstrip() for line in text.split("\n")]
    starts = [
        (at, found) for at, line in enumerate(lines) if (found := _DEFINITION.match(line[:_LONGEST_LINE]))
    ]
    for (start, found), end in zip(starts, [*(at for at, _ in starts[1:]), len(lines)], strict=False):
        used = [at for at in range(start, end) if lines[at]]
        yield found[1] or found[2], Span(start + 1, used[-1] + 1, [lines[at] for at in used])


def _tokens(text: str) -> Iterator[tuple[str, int]]:
    line, position = 1, 0
    for found in _TOKEN.finditer(text):
        line, position = line + text.count("\n", position, found.start()), found.start()
        if not found[1]:
            yield found[0], line


def _by_braces(text: str) -> Iterator[tuple[str, Span]]:
    """A brace opens a function if a name and its brackets come before it. Any other opens a scope."""
    words: list[str] = []
    name, first, previous, brackets, braces = "", 0, 0, 0, 0
    for word, line in _tokens(text):
        if not brackets and not braces and words:
            if words[-1] == "fn":
                name, first = word, line
            elif word == "(" and words[-1].isidentifier() and (not name or _NO_NAME.fullmatch(name)):
                name, first = words[-1], previous
        if braces or not word.startswith("#"):
            words.append(word)
        previous = line
        if name and not brackets and (braces or word == "{"):
            braces += (word == "{") - (word == "}")
            if not braces:
                yield name, Span(first, line, words)
                words, name = [], ""
        elif word in ("(", "["):
            brackets += 1
        elif word in (")", "]"):
            brackets = max(0, brackets - 1)
        elif word in ("{", "}", ";") and not brackets:
            words, name = [], ""
