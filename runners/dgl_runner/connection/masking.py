"""Keeps secrets out of all that the runner sends as text."""

import base64
import json
from collections.abc import Iterable, Iterator
from urllib.parse import quote, quote_plus

MASK = b"***"

_SHORTEST = 4
"""A shorter line of a secret, such as a lone brace, would be found everywhere."""


def _spellings(secret: str) -> Iterator[bytes]:
    """As it is, line by line, and as programs commonly encode it."""
    for text in {secret, secret.strip(), *(line.strip() for line in secret.splitlines())}:
        if len(text) < _SHORTEST:
            continue
        escaped = (
            quote(text),
            quote(text, safe=""),
            quote_plus(text),
            json.dumps(text)[1:-1],
            repr(text)[1:-1],
        )
        yield from (spelling.encode() for spelling in (text, *escaped))
        yield text.encode("utf-16-le")
        # As the `base64` command wraps it, without the last group, which depends on what follows.
        whole_groups = text.encode()[: len(text.encode()) // 3 * 3]
        yield from (line for line in base64.encodebytes(whole_groups).split() if len(line) > _SHORTEST)
        for shift in range(3):
            # Within longer data, as in `user:password`: the characters that depend on the secret alone.
            data = bytes(shift) + text.encode()
            for encode in (base64.b64encode, base64.urlsafe_b64encode):
                if len(part := encode(data)[(0, 2, 3)[shift] : len(data) * 4 // 3]) > _SHORTEST:
                    yield part


class Masker:
    """Takes a stream in any pieces, and gives what it would give for the whole."""

    def __init__(self, secrets: Iterable[str]) -> None:
        self.spellings = {spelling for secret in secrets for spelling in _spellings(secret)}
        self._held = b""
        self._masked = 0
        """How much of `_held` belongs to a secret whose mask is out already."""

    def feed(self, data: bytes) -> bytes:
        """All but an end that may be the start of a secret."""
        if not self.spellings:
            return data
        data = self._held + data
        cut = min(_start_of_unfinished(data, needle) for needle in self.spellings)
        output, done = self._mask(data, self._masked, cut)
        self._held, self._masked = data[cut:], max(0, done - cut)
        return output

    def flush(self) -> bytes:
        output, _ = self._mask(self._held, self._masked, len(self._held))
        self._held, self._masked = b"", 0
        return output

    def text(self, text: str) -> str:
        """A whole text, apart from the stream."""
        if not self.spellings:
            return text
        data = text.encode(errors="replace")
        return self._mask(data, 0, len(data))[0].decode(errors="replace")

    def _mask(self, data: bytes, done: int, cut: int) -> tuple[bytes, int]:
        """`data[done:cut]` with its masks, and where the last one ends. Secrets that overlap share a mask."""
        pieces = []
        for start, end in sorted(span for needle in self.spellings for span in _spans(data, needle, cut)):
            if start >= done:
                pieces += [data[done:start], MASK]
            done = max(done, end)
        return b"".join([*pieces, data[done:cut]]), done


def _spans(data: bytes, needle: bytes, cut: int) -> Iterator[tuple[int, int]]:
    start = -1
    while 0 <= (start := data.find(needle, start + 1)) < cut:
        yield start, start + len(needle)


def _start_of_unfinished(data: bytes, needle: bytes) -> int:
    start = max(0, len(data) - len(needle) + 1) - 1
    while (start := data.find(needle[:1], start + 1)) >= 0:
        if needle.startswith(data[start:]):
            return start
    return len(data)
