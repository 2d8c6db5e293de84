"""Reading logs back from their compressed chunks."""

import io
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

import zstandard
from sqlalchemy import select
from sqlalchemy.orm import Session

from dgl_bot.store.blobs.base import Blobs, note_lost
from dgl_bot.store.models import LogChunk
from dgl_runner.protocol import MAX_LOG_CHUNK_BYTES

PRUNED = "pruned"
"""In place of a blob, for the one chunk that retention leaves of a log."""
PRUNED_TEXT = b"This log has been removed, because it was older than the service's `keep_logs`.\n"
_LOST_TEXT = b"[lost: this part of the log is missing from the service's storage, or damaged there]"


def decompress(frame: bytes) -> bytes:
    """Raises ValueError for anything but a zstd frame within the protocol's limit."""
    try:
        with zstandard.ZstdDecompressor().stream_reader(io.BytesIO(frame)) as reader:
            text = reader.read(MAX_LOG_CHUNK_BYTES + 1)
    except zstandard.ZstdError as error:
        raise ValueError(f"A log chunk must be a zstd frame: {error}") from None
    if len(text) > MAX_LOG_CHUNK_BYTES:
        raise ValueError(f"A log chunk holds at most {MAX_LOG_CHUNK_BYTES} bytes.")
    return text


class Chunk(NamedTuple):
    start: int
    size: int
    first_line: int
    blob: str


CHUNKS = select(LogChunk.start, LogChunk.size, LogChunk.first_line, LogChunk.blob).order_by(LogChunk.start)


def chunks_from(session: Session, attempt_id: int, start: int) -> list[Chunk]:
    """Those that hold the log from `start` on; the first may begin earlier."""
    query = CHUNKS.where(LogChunk.attempt_id == attempt_id, LogChunk.start + LogChunk.size > start)
    return [Chunk(*row) for row in session.execute(query)]


def text_of(chunk: Chunk, frame: bytes) -> bytes | None:
    """None if what the store has of it is damaged."""
    with suppress(ValueError):
        if len(text := decompress(frame)) == chunk.size:
            return text
    return None


def read_chunks(blobs: Blobs, chunks: Sequence[Chunk]) -> Iterator[bytes]:
    """One that is lost says so, in as many bytes and lines as it had, so the others keep their places."""
    if chunks and chunks[0].blob == PRUNED:
        yield PRUNED_TEXT
        return
    frames = blobs.read_each(chunk.blob for chunk in chunks)
    for chunk, following, frame in zip(chunks, [*chunks[1:], None], frames, strict=False):
        if (text := text_of(chunk, frame)) is None:
            note_lost(blobs, chunk.blob)
            lines = min(chunk.size, max(0, following.first_line - chunk.first_line) if following else 1)
            text = _LOST_TEXT[: chunk.size - lines].ljust(chunk.size - lines) + b"\n" * lines
        yield text
