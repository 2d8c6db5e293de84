"""Which lines of a comment are the writer's own words, and not quoted, code, hidden or an e-mail's tail."""

import re
from collections import Counter
from collections.abc import Iterator

from markdown_it import MarkdownIt

_MARKDOWN = MarkdownIt("commonmark").enable("table").disable("inline")
_INVISIBLE = dict.fromkeys(map(ord, "\u00ad\u200b\u200c\u200d\u200e\u200f\u2060\ufeff"))
# Mail clients wrap a long attribution, so it may end on the next line.
_EMAIL_TAIL = re.compile(
    r"^(?:(?:On|Am|Le|El|Il|Em|Op) [^\n]{0,300}(?:\n[^\n]{0,300})?"
    r"\b(?:wrote|schrieb|a écrit|escribió|ha scritto|escreveu|schreef)\b[^\n]{0,200}:"
    r"|[^\n]{0,300}写道[:\uff1a]"
    r"|-{2,} ?(?i:original message|forwarded message|original|原始邮件) ?-{2,}"
    r"|\**From:[^\n]*\n\**(?:Sent|Date|To):[^\n]*"
    r"|-- )[ \t]*$",
    re.MULTILINE,
)
_MARKUP = re.compile(r"\\.|`+|<!--|-->|</?(?:blockquote|pre|code|samp|kbd|tt|q)(?=[\s>])", re.IGNORECASE)
_TICKS = re.compile(r"`+")


def own_lines(comment: str) -> Iterator[str]:
    text = re.sub(r"\r\n?", "\n", comment).removeprefix("\ufeff")
    if tail := _EMAIL_TAIL.search(text):
        text = text[: tail.start()]
    lines = text.split("\n")
    markup = _OpenMarkup()
    quote_depth = 0
    previous = ""
    for token in _MARKDOWN.parse(text):
        quote_depth += token.nesting if token.tag == "blockquote" else 0
        is_prose = token.type == "inline" and previous in ("paragraph_open", "heading_open")
        if token.map and (is_prose or token.type == "html_block"):
            for line in markup.lines_outside(lines[slice(*token.map)], is_prose):
                if is_prose and not quote_depth:
                    yield " ".join(line.translate(_INVISIBLE).split())
        previous = token.type


class _OpenMarkup:
    """Follows the markup that can span lines: code spans, HTML comments and HTML's quoting tags."""

    def __init__(self) -> None:
        self._in_comment = False
        self._open_tags = 0

    def lines_outside(self, block: list[str], is_prose: bool) -> Iterator[str]:
        ticks_ahead = Counter(run for line in block for run in _TICKS.findall(line))
        span = ""
        for line in block:
            if not (span or self._in_comment or self._open_tags):
                yield line
            position = 0
            while found := _MARKUP.search(line, position):
                mark, position = found.group(), found.end()
                if mark[0] == "\\":
                    # A backslash escapes nothing in code, in a comment or in raw HTML.
                    position -= bool(span or self._in_comment or not is_prose)
                elif self._in_comment:
                    self._in_comment = mark != "-->"
                elif mark[0] == "`":
                    ticks_ahead[mark] -= 1
                    if mark == span:
                        span = ""
                    elif is_prose and not span and ticks_ahead[mark] > 0:
                        span = mark
                elif span or mark == "-->":
                    continue
                elif mark == "<!--":
                    self._in_comment = True
                else:
                    self._open_tags = max(0, self._open_tags + (-1 if mark[1] == "/" else 1))
