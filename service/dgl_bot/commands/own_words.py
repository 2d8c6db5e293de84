"""Which lines of a comment are the writer's own words, and not quoted, code, hidden or an e-mail's tail."""

import re
from collections import Counter
from collections.abc import Iterator

from markdown_it import MarkdownIt
from markdown_it.token import Token

_MARKDOWN = MarkdownIt("commonmark").disable("inline")
_INVISIBLE = dict.fromkeys(map(ord, "\u00ad\u200b\u200c\u200d\u200e\u200f\u2060\ufeff"))
_QUOTED_TEXT = re.compile(r"^((?:[ \t]*+(?:[-*+]|\d{1,9}[.)])(?=[ \t]))*+[ \t]*+>)[ \t]*+\S.*")
# An attribution has a date, and mail clients wrap a long one onto a second line.
_EMAIL_TAIL = re.compile(
    r"^(?:(?:On|Am|Le|El|Il|Em|Op) (?=[^\n]{0,40}\d)[^\n]{0,300}(?:\n[^\n]{0,300})?"
    r"\b(?:(?:wrote|a écrit|escribió|ha scritto|escreveu) ?|(?:schrieb|schreef)\b[^\n]{0,200}):"
    r"|[^\n]{0,300}写道[:\uff1a]"
    r"|-{2,} ?(?i:original message|forwarded message|original|原始邮件) ?-{2,}"
    r"|\**(?:From|Von|De|发件人) ?[:\uff1a][^\n]*\n"
    r"\**(?:Sent|Date|Gesendet|Envoyé|Enviado(?: el)?|发送时间) ?[:\uff1a][^\n]*"
    r")$",
    re.MULTILINE,
)
_MARKUP = re.compile(
    r"\\.|`+|<!--|-->|</?(?:blockquote|pre|code|samp|kbd|script|style|textarea|(?:tt|q)(?=>))(?![^\s>])",
    re.IGNORECASE,
)
_TICKS = re.compile(r"`+")
_TAGS_OR_MENTION = re.compile(r" *</?[a-z].*>|@.*", re.IGNORECASE)


def lines_of(comment: str) -> list[str]:
    return re.split(r"\r\n?|\n", comment.removeprefix("\ufeff"))


def plain(line: str) -> str:
    """With single, ordinary spaces, and without what cannot be seen."""
    return " ".join(line.translate(_INVISIBLE).split())


def own_lines(lines: list[str]) -> Iterator[str]:
    # What a quote says does not matter, and Markdown's parser takes quadratic time over some.
    tokens = _MARKDOWN.parse("\n".join(_QUOTED_TEXT.sub(r"\1 x", line) for line in lines))
    end = _start_of_tail(lines, tokens)
    markup = _OpenMarkup()
    quote_depth = 0
    for token in tokens:
        quote_depth += token.nesting if token.tag == "blockquote" else 0
        if not token.map or token.type not in ("inline", "html_block"):
            continue
        is_prose = token.type == "inline"
        block = lines[token.map[0] : min(token.map[1], end)]
        # Markdown counts the lines after `</details>` or `<img>` as HTML, but they show as they were typed.
        as_typed = True
        for line, is_outside in markup.follow(block, is_prose):
            as_typed = is_prose or (as_typed and _TAGS_OR_MENTION.fullmatch(line.rstrip()) is not None)
            if as_typed and is_outside and not quote_depth:
                yield plain(line)


def _start_of_tail(lines: list[str], tokens: list[Token]) -> int:
    """The line at which a quoted e-mail or a signature starts. A pasted patch or log starts neither."""
    outside_code = list(lines)
    for token in tokens:
        if token.map and token.type in ("fence", "code_block"):
            outside_code[slice(*token.map)] = [""] * (token.map[1] - token.map[0])
    signature = outside_code.index("-- ") if "-- " in outside_code else len(lines)
    text = "\n".join(map(plain, outside_code[:signature]))
    tail = _EMAIL_TAIL.search(text)
    return text.count("\n", 0, tail.start()) if tail else signature


class _OpenMarkup:
    """Follows the markup that can span lines: code spans, HTML comments and HTML's quoting tags."""

    def __init__(self) -> None:
        self._in_comment = False
        self._open_tags = 0

    def follow(self, block: list[str], is_prose: bool) -> Iterator[tuple[str, bool]]:
        """Each line, and whether it starts outside all such markup."""
        ticks_ahead = Counter(run for line in block for run in _TICKS.findall(line))
        span = ""
        for line in block:
            yield line, not (span or self._in_comment or self._open_tags)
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
