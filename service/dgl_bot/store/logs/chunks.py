"""Reading logs back from their compressed chunks."""

import io
from collections.abc import Iterable, Iterator
from itertools import groupby

import zstandard
from sqlalchemy import select
from sqlalchemy.orm import Session

from dgl_bot.store.blobs.base import Blobs
from dgl_bot.store.models import LogChunk
from dgl_runner.protocol import MAX_LOG_CHUNK_BYTES

PRUNED = "pruned"
"""In place of a blob, for the one chunk that retention leaves of a log."""
PRUNED_TEXT = b"This log has been removed, because it was older than the service's `keep_logs`.\n"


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
    for is_pruned, run in groupby(keys, PRUNED.__eq__):
        yield from [PRUNED_TEXT] if is_pruned else map(decompress, blobs.read_each(run))
