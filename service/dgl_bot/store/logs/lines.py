"""A log by its lines, which count from 1. Only the chunks that hold the lines asked for are read."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Any

import re2
from sqlalchemy import func, select
from sqlalchemy.orm import Session

from dgl_bot.store.blobs.base import Blobs
from dgl_bot.store.logs.chunks import CHUNKS, Chunk, read_chunks
from dgl_bot.store.models import Attempt, LogChunk

MAX_LINE_BYTES = 4000
MAX_SEARCHED_BYTES = 256 * 2**20
"""In one go: a search says where to go on from."""
ESCAPES = re.compile(
    rb"\x1b(?:\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b\n]*(?:\x07|\x1b\\)?|[ -/]*[0-~])?"
    rb"|[\x00-\x08\x0b\x0c\x0e-\x1f\x7f]"
)
_COLOURS = r"(?:\x1b\[[0-9;:]*[mK])*"
_LONGEST_CARRIED = 2**20
_CONTEXT_BYTES = 200


@dataclass(frozen=True)
class Match:
    line: int
    before: str
    text: str
    after: str


def _chunks(session: Session, attempt: Attempt, first: int, last: int | None = None) -> list[Chunk]:
    """From the one that holds the line feed before line `first`."""
    own = LogChunk.attempt_id == attempt.id
    earlier = select(LogChunk.start).where(own, LogChunk.first_line < first - 1)
    begin = earlier.order_by(LogChunk.first_line.desc(), LogChunk.start.desc()).limit(1).scalar_subquery()
    query = CHUNKS.where(own, LogChunk.start >= func.coalesce(begin, 0), LogChunk.start < attempt.log_size)
    query = query if last is None else query.where(LogChunk.first_line < last)
    return [Chunk(*row) for row in session.execute(query)]


def _without_middles(chunks: Sequence[Chunk]) -> Iterator[Chunk]:
    """A progress bar may fill thousands of chunks with one line, of which only the ends can be shown."""
    for _, group in groupby(chunks, lambda chunk: chunk.first_line):
        run = list(group)
        head_end, tail_start = run[0].start + 2 * MAX_LINE_BYTES, run[-1].start - 2 * MAX_LINE_BYTES
        yield from (chunk for chunk in run if chunk.start < head_end or chunk.start + chunk.size > tail_start)


def _last_state(line: bytes) -> bytes:
    """What a terminal would show of a line that rewrites itself. One byte over the limit marks a cut."""
    return line.rstrip(b"\r").rpartition(b"\r")[2][: MAX_LINE_BYTES + 1]


def read(session: Session, blobs: Blobs, attempt: Attempt, first: int, last: int) -> list[bytes]:
    """Lines `first` to `last`, as far as the log goes. Its unfinished last line counts."""
    if not (chunks := list(_without_middles(_chunks(session, attempt, first, last)))):
        return []
    lines: list[bytes] = []
    number, unfinished = chunks[0].first_line + 1, bytearray()
    for text in read_chunks(blobs, chunks):
        *ended, rest = text.split(b"\n", last - number + 1)
        if ended:
            ended[0], unfinished = bytes(unfinished) + ended[0], bytearray()
        lines += map(_last_state, ended[max(0, first - number) :])
        number += len(ended)
        unfinished += rest
    return [*lines, _last_state(bytes(unfinished))] if unfinished and first <= number <= last else lines


def _blocks(blobs: Blobs, chunks: Sequence[Chunk]) -> Iterator[bytes]:
    """Whole lines. A very long one comes in pieces that overlap, so that no match falls between them."""
    carried = bytearray()
    for text in read_chunks(blobs, chunks):
        if cut := text.rfind(b"\n") + 1:
            yield bytes(carried) + text[:cut]
            carried.clear()
        carried += text[cut:]
        if len(carried) > _LONGEST_CARRIED:
            yield bytes(carried)
            del carried[:-MAX_LINE_BYTES]
    yield bytes(carried)


def _matches(pattern: Any, block: bytes, line: int) -> Iterator[Match]:
    """The first in each line of a block that starts with line number `line`."""
    if not pattern.search(block):  # far cheaper than taking the codes out
        return
    plain, at = ESCAPES.sub(b"", block), 0
    while at < len(plain) and (found := pattern.search(plain, at)):
        line += plain.count(b"\n", at, found.start())
        yield _match(plain, line, *found.span())
        at, line = plain.find(b"\n", found.end()) + 1 or len(plain), line + 1


def search(
    session: Session, blobs: Blobs, attempt: Attempt, words: str, first: int, limit: int
) -> tuple[list[Match], int | None]:
    """The lines that hold `words` in any letter case and colours, and the line to go on from, if any."""
    if not (chunks := _chunks(session, attempt, first)):
        return [], None
    pattern = re2.compile(("(?i)" + _COLOURS.join(map(re2.escape, words))).encode())
    matches: list[Match] = []
    number, wanted, searched = chunks[0].first_line + 1, first, 0
    for block in _blocks(blobs, chunks):
        if searched > MAX_SEARCHED_BYTES and number > first:
            return matches, max(number, wanted)
        for match in _matches(pattern, block, number):
            if match.line >= wanted:
                if len(matches) == limit:
                    return matches, match.line
                matches.append(match)
                wanted = match.line + 1
        number += block.count(b"\n")
        searched += len(block)
    return matches, None


def _match(text: bytes, line: int, start: int, end: int) -> Match:
    before = re.split(rb"[\r\n]", text[max(0, start - _CONTEXT_BYTES) : start])[-1]
    after = re.split(rb"[\r\n]", text[end : end + _CONTEXT_BYTES])[0]
    return Match(line, *(part.decode(errors="replace") for part in (before, text[start:end], after)))
