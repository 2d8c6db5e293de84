"""Reading logs back from their compressed chunks."""

import io
from collections.abc import Iterable, Iterator

import zstandard
from sqlalchemy import select
from sqlalchemy.orm import Session

from dgl_bot.store.blobs import Blobs
from dgl_bot.store.models import LogChunk
from dgl_runner.protocol import MAX_LOG_CHUNK_BYTES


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


def chunk_keys(session: Session, attempt_id: int, start: int = 0) -> list[str]:
    """The chunks that hold the log from `start` on; the first may begin earlier."""
    query = select(LogChunk.blob).where(
        LogChunk.attempt_id == attempt_id, LogChunk.start + LogChunk.size > start
    )
    return list(session.scalars(query.order_by(LogChunk.start)))


def read_chunks(blobs: Blobs, keys: Iterable[str]) -> Iterator[bytes]:
    for key in keys:
        yield decompress(b"".join(blobs.stream(key)))
