"""Lines of a log as HTML, with a terminal's colours as classes."""

import re
from collections.abc import Iterable, Iterator
from functools import lru_cache

from markupsafe import Markup, escape
from rich.ansi import AnsiDecoder
from rich.color import Color, ColorSystem
from rich.style import Style

from dgl_bot.store.logs.lines import ESCAPES, MAX_LINE_BYTES

_MAX_STYLE_CHANGES = 20_000
"""On one page. Later lines lose their colours, so that no log makes a page slow."""
_STYLE_CHANGE = re.compile(rb"\x1b\[[0-9;]{0,64}m")
_CUT = Markup('<span class="cut"> … the raw log has the rest of this line</span>')


def _colour(prefix: str, colour: Color | None) -> str:
    number = colour.downgrade(ColorSystem.STANDARD).number if colour else None
    return "" if number is None else f"{prefix}{number}"


@lru_cache(maxsize=1024)
def _classes(style: Style) -> str:
    # Concealed text stays visible: a log must not hide what a job printed.
    effects = [name for name in ("bold", "dim", "italic", "underline", "strike") if getattr(style, name)]
    return " ".join(filter(None, [*effects, _colour("fg", style.color), _colour("bg", style.bgcolor)]))


def _only_styles(escape_code: re.Match[bytes]) -> bytes:
    return escape_code[0] if _STYLE_CHANGE.fullmatch(escape_code[0]) else b""


def _styled(decoder: AnsiDecoder, line: bytes) -> Markup:
    text = decoder.decode_line(ESCAPES.sub(_only_styles, line).decode(errors="replace"))
    plain, parts, at = text.plain, [], 0
    for start, end, style in text.spans:
        parts += [
            escape(plain[at:start]),
            f'<span class="{_classes(style)}">{escape(plain[start:end])}</span>',
        ]
        at = end
    return Markup("".join([*parts, escape(plain[at:])]))


def render(lines: Iterable[bytes]) -> Iterator[Markup]:
    """A style lasts from line to line, as in a terminal."""
    decoder, room = AnsiDecoder(), _MAX_STYLE_CHANGES
    for line in lines:
        shown, changes = line[:MAX_LINE_BYTES], line.count(b"\x1b")
        room -= changes
        if room >= 0 and (changes or decoder.style):
            html = _styled(decoder, shown)
        else:
            html = escape(ESCAPES.sub(b"", shown).decode(errors="replace"))
        if len(line) > MAX_LINE_BYTES:
            decoder.style = Style.null()  # what ended the style may be in the part that was cut
            html += _CUT
        yield html
