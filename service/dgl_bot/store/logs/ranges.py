"""Reading part of a log, at a cost that does not depend on the log's size."""

from collections.abc import Iterator

from sqlalchemy import func, select

from dgl_bot.store.blobs.base import Blobs
from dgl_bot.store.database import Database
from dgl_bot.store.logs.chunks import CHUNKS, Chunk, read_chunks
from dgl_bot.store.models import LogChunk

_CHUNKS_PER_QUERY = 256


def read_range(db: Database, blobs: Blobs, attempt_id: int, start: int, end: int) -> Iterator[bytes]:
    """The bytes from `start` up to `end`. No connection is held while the caller takes its time."""
    own = LogChunk.attempt_id == attempt_id
    while start < end:
        first = select(func.max(LogChunk.start)).where(own, LogChunk.start <= start).scalar_subquery()
        query = CHUNKS.where(own, LogChunk.start >= first, LogChunk.start < end).limit(_CHUNKS_PER_QUERY)
        with db.read() as session:
            chunks = [Chunk(*row) for row in session.execute(query) if row.start + row.size > start]
        if not chunks:
            return
        for chunk, data in zip(chunks, read_chunks(blobs, chunks), strict=True):
            yield data[start - chunk.start : end - chunk.start]
            start = chunk.start + chunk.size
