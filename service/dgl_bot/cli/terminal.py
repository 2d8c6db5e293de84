"""Showing other people's text in a terminal, which would otherwise obey its escape sequences."""

import re
import shutil
import sys
from collections.abc import Iterable, Iterator, Sequence

from rich.console import Console
from rich.table import Table
from rich.text import Text

_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
_IN_A_LOG = re.compile(
    r"(?P<colour>\x1b\[[0-9;:]*m)"
    r"|\x1b\[[0-?]*[ -/]*[@-~]|\x1b\][^\x07\x1b\n]*|[\x00-\x07\x0b\x0c\x0e-\x1f\x7f-\x9f]"
)
_UNFINISHED_SEQUENCE = re.compile(r"\x1b(\[[0-?]{0,64})?\Z")
_STYLES = {
    **dict.fromkeys(("succeeded", "faster", "idle", "ok"), "green"),
    **dict.fromkeys(("failed", "slower", "offline", "problem"), "red"),
    **dict.fromkeys(("error", "paused", "inconclusive", "warning"), "yellow"),
    **dict.fromkeys(("incomplete", "not_compared", "broken"), "yellow"),
    **dict.fromkeys(("running", "busy"), "cyan"),
}
_NO_WRAPPING = 10_000


def plain(text: str) -> str:
    return _CONTROL.sub("", text)


def only_colours(pieces: Iterable[str]) -> Iterator[str]:
    """A log, without the sequences that move the cursor, set the title or write to the clipboard."""
    held = ""
    for piece in pieces:
        text = held + piece
        held = found[0] if (found := _UNFINISHED_SEQUENCE.search(text)) else ""
        yield _IN_A_LOG.sub(lambda match: match["colour"] or "", text.removesuffix(held))


def state(word: str) -> Text:
    return Text(word, _STYLES.get(word, ""))


def _console() -> Console:
    """Into a pipe, each row stays on one line."""
    return Console(width=shutil.get_terminal_size().columns if sys.stdout.isatty() else _NO_WRAPPING)


def say(*parts: str | Text) -> None:
    _console().print(Text.assemble(*(plain(p) if isinstance(p, str) else p for p in parts)), soft_wrap=True)


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Columns that are empty throughout are left out."""
    cells = [[_cell(value) for value in row] for row in rows]
    kept = [index for index in range(len(header)) if any(row[index] for row in cells)]
    shown = Table(box=None, pad_edge=False)
    for index in kept:
        shown.add_column(header[index], overflow="fold")
    for row in cells:
        shown.add_row(*(row[index] for index in kept))
    console = _console()
    with console.capture() as capture:
        console.print(shown)
    print("\n".join(line.rstrip() for line in capture.get().splitlines()))


def _cell(value: object) -> Text:
    if isinstance(value, Text):
        return value
    return Text("" if value is None else " ".join(plain(str(value)).split()))
