"""Opens the blob store that the settings name."""

from pathlib import Path

from dgl_bot.store.blobs.base import Blobs, BlobsUnavailableError
from dgl_bot.store.blobs.folder import Folder


def open_blobs(place: str | Path) -> Blobs:
    """`place` is an s3:// URL or a folder."""
    if isinstance(place, Path):
        return Folder(place)
    try:
        from dgl_bot.store.blobs.s3 import Bucket
    except ImportError:
        raise BlobsUnavailableError("S3 needs the `s3` extra: pip install '.[s3]'") from None
    return Bucket(place)
