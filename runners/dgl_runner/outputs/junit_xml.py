"""Streams the XML of JUnit files within fixed bounds: a job wrote them, and no sandbox holds the reader.

On expat itself, since ElementTree keeps every text whole and lets a namespace or a DTD multiply a file.
"""

import re
from collections.abc import Callable, Iterator
from typing import BinaryIO
from xml.etree.ElementTree import Element
from xml.parsers import expat

from dgl_runner.text import clip_name

MAX_ELEMENTS = 2_000_000
MAX_DEPTH = 40
MAX_TAG_BYTES = 16 * 2**20
MAX_DISTINCT_NAMES = 10_000

_PIECE_BYTES = 2**16
_END_CHARS = 2**15
"""Kept of each end of a long text. A message shows far less, so it never shows half of a secret."""
_LEADING_BLANKS = re.compile(rb"\A(?:\xef\xbb\xbf)?\s+(?=<)")
# XML forbids most control characters, even as references, but reporters copy a terminal's output.
_ESCAPE = re.compile(rb"\x1b|&#(?:0*27|x0*1[bB]);")
_CUT_REFERENCE = re.compile(rb"&(?:#\w*)?\Z")
_CONTROL = re.compile(rb"[\x01-\x08\x0b\x0c\x0e-\x1f]")
_ATTRIBUTES = frozenset(("name", "classname", "message", "status", "result", "time"))
_WITH_TEXT = frozenset(
    ("failure", "error", "skipped", "flakyFailure", "flakyError", "stackTrace", "system-out")
)

Mask = Callable[[str], str]
Event = tuple[bool, Element]
"""Whether the element starts here, and the element, without children. It has its text when it ends."""


class Unreadable(Exception):
    """The message says why, to follow "cannot be read: "."""


class Reader:
    """For the files of one stage, which share `MAX_ELEMENTS`."""

    def __init__(self, mask: Mask, check: Callable[[], None]) -> None:
        self.elements = 0
        self._mask, self._check = mask, check
        self._in_text = False
        self._open: list[Element] = []
        self._events: list[Event] = []

    def events(self, file: BinaryIO) -> Iterator[Event]:
        """Secrets are masked before anything is clipped. Raises `Unreadable`, after all that came before."""
        self._open, self._events = [], []
        names: dict[str, str] = {}
        # XML allows no blank line before its declaration, but scripts that write it leave some.
        piece, fed, parsed = _LEADING_BLANKS.sub(b"", file.read(_PIECE_BYTES)), 0, 0
        parser, is_wide = expat.ParserCreate(intern=names), b"\0" in piece[:4]
        parser.buffer_text, parser.buffer_size = True, 2**16
        parser.StartElementHandler, parser.EndElementHandler = self._start, self._end
        parser.CharacterDataHandler = self._text
        parser.EntityDeclHandler = parser.AttlistDeclHandler = _refuse_declaration
        while True:
            self._check()
            if not is_wide:
                while _CUT_REFERENCE.search(piece[-8:]) and (more := file.read(1)):
                    piece += more
                piece = _CONTROL.sub(b"?", _ESCAPE.sub(b"#x1B", piece))
            cause = _feed(parser, piece)
            yield from self._events
            self._events.clear()
            if cause:
                raise Unreadable(cause)
            if not piece:
                return
            # A newer expat gives -1 while it puts an unfinished tag off.
            fed, parsed = fed + len(piece), max(parsed, parser.CurrentByteIndex)
            if fed - parsed > MAX_TAG_BYTES:
                raise Unreadable(f"it has a tag or a comment of over {MAX_TAG_BYTES // 2**20} MiB")
            if len(names) > MAX_DISTINCT_NAMES:
                raise Unreadable(f"it has more than {MAX_DISTINCT_NAMES:,} kinds of element and attribute")
            # expat reads an unfinished tag again for each piece, so equal ones would take quadratic time.
            piece = file.read(min(max(_PIECE_BYTES, fed - parsed), 16 * _PIECE_BYTES))

    def _start(self, tag: str, attributes: dict[str, str]) -> None:
        self.elements += 1
        if self.elements > MAX_ELEMENTS:
            raise Unreadable(f"the stage's JUnit files hold more than {MAX_ELEMENTS:,} elements")
        if len(self._open) == MAX_DEPTH:
            raise Unreadable(f"its elements are nested more than {MAX_DEPTH} deep")
        element = Element(tag.rpartition(":")[2])
        for key in attributes.keys() & _ATTRIBUTES:
            value = self._mask(attributes[key])
            element.set(key, _ends(value) if key == "message" else clip_name(value))
        self._in_text = element.tag in _WITH_TEXT
        self._open.append(element)
        self._events.append((True, element))

    def _text(self, text: str) -> None:
        # Only up to the first child: each further piece would copy all that came before.
        if self._in_text:
            self._open[-1].text = _ends((self._open[-1].text or "") + text)

    def _end(self, _: str) -> None:
        element, self._in_text = self._open.pop(), False
        element.text = element.text and self._mask(element.text)
        self._events.append((False, element))


def _feed(parser: expat.XMLParserType, piece: bytes) -> str | None:
    try:
        parser.Parse(piece, not piece)
    except Unreadable as error:
        return str(error)
    except (expat.ExpatError, ValueError, LookupError) as error:
        return (
            f"it is not well-formed XML ({error!s:.200}{'; save it as UTF-8' * ('encoding' in str(error))})"
        )
    return None


def _ends(text: str) -> str:
    return text if len(text) <= 2 * _END_CHARS else text[:_END_CHARS] + text[-_END_CHARS:]


def _refuse_declaration(*_: object) -> None:
    raise Unreadable("it declares XML entities or attributes, which are not allowed")
