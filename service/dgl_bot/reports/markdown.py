"""Putting other people's text into a comment so that it stays text: no markup, no link, no ping."""

import re
from collections.abc import Iterable, Sequence

from dgl_bot.text.units import listed
from dgl_runner.text import clip

MAX_COMMENT_CHARS = 60_000
_JOINER = "\u2060"  # invisible, and enough to stop a forge from seeing a mention, a reference or a link
_SPECIAL = re.compile(r"[\\`*\[\]<>&|~$]|(?<![^\W_])_|_(?![^\W_])|^[#+=-]")
_LIST_NUMBER = re.compile(r"^(\d+)([.)](?: |$))")
_LINKING = re.compile(r"@|#(?=\d)|:(?=//)|\bwww(?=\.)|\bGH(?=-\d)", re.IGNORECASE)
_BAR = re.compile(r"\\*\|")
_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f\u202a-\u202e\u2066-\u2069]")


def _one_line(given: str) -> str:
    return _CONTROL.sub("", re.sub(r"\s+", " ", given))


def _ticks(given: str, least: int) -> str:
    return "`" * max(least, 1 + max(map(len, re.findall(r"`+", given)), default=0))


def text(given: str) -> str:
    return _LINKING.sub(rf"\g<0>{_JOINER}", _SPECIAL.sub(r"\\\g<0>", _one_line(given)))


def figure(given: str) -> str:
    """A value or a change, whose unit is somebody's text. Not for the start of a line."""
    return text(f" {clip(given, 60)}")[1:]


def code(given: str, limit: int = 200) -> str:
    content = clip(_one_line(given).strip(), limit) or " "
    ticks, padding = _ticks(content, 1), " " if "`" in content else ""
    return f"{ticks}{padding}{content}{padding}{ticks}"


def codes(items: Iterable[str], most: int = 30) -> str:
    return listed(items, most, code)


def link(words: str, address: str | None) -> str:
    """Both are the bot's own."""
    return f"[{words}]({address})" if address else words


def block(given: str, limit: int = 4000) -> str:
    content = clip(_CONTROL.sub("", given).strip("\n"), limit)
    fence = _ticks(content, 3)
    return f"{fence}text\n{content}\n{fence}"


def message(given: str, limit: int = 1000) -> str:
    """Plain text on one line, in which names stand in backticks."""
    parts = re.split(r"`+([^`]+)`+", clip(given, limit))
    return "".join(code(part, limit) if index % 2 else text(part) for index, part in enumerate(parts))


def explanation(given: str) -> str:
    """A message's first line, with any further lines as a block below it."""
    first, _, rest = given.strip().partition("\n")
    return _LIST_NUMBER.sub(r"\1\\\2", message(first)) + (f"\n\n{block(rest)}" if rest else "")


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """Cells are Markdown. A bar ends a cell even inside code, unless a backslash stands before it."""
    lines = (header, ["---"] * len(header), *rows)
    return "\n".join("| " + " | ".join(_BAR.sub(r"\\|", cell) for cell in line) + " |" for line in lines)


def folded(summary: str, body: str) -> str:
    """`summary` is the bot's own wording."""
    return f"<details><summary>{summary}</summary>\n\n{body}\n\n</details>"


def paragraphs(parts: Iterable[str], overflow: str = "") -> str:
    """Joins as many whole parts as a comment can hold, and `overflow` in place of the others."""
    kept: list[str] = []
    room, cut = MAX_COMMENT_CHARS - len(overflow), False
    for part in filter(None, parts):
        size = len(part.encode("utf-16-le")) // 2 + 2  # a forge may count an emoji twice
        if cut := size > room:
            break
        kept.append(part)
        room -= size
    return "\n\n".join([*kept, overflow] if cut else kept)
