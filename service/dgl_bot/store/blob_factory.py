"""Opens the blob store that the settings name."""

from pathlib import Path

from dgl_bot.store.blob_folder import Folder
from dgl_bot.store.blobs import Blobs, BlobsUnavailableError


def open_blobs(place: str | Path) -> Blobs:
    """`place` is an s3:// URL or a folder."""
    if isinstance(place, Path):
        return Folder(place)
    try:
        from dgl_bot.store.bucket import Bucket
    except ImportError:
        raise BlobsUnavailableError("S3 needs the `s3` extra: pip install '.[s3]'") from None
    return Bucket(place)
