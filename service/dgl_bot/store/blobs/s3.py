"""Blobs in S3, or in a server that speaks its protocol."""

import os
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from datetime import timedelta
from typing import Any
from urllib.parse import parse_qsl, urlsplit

import obstore
from obstore.exceptions import BaseError
from obstore.store import S3Store

from dgl_bot.store.blobs.base import PIECE_BYTES, BlobsUnavailableError, Listed

_PART_BYTES = 8 * PIECE_BYTES
_READ_AHEAD = 8
_CREDENTIALS = (
    "AWS_ACCESS_KEY_ID",
    "AWS_WEB_IDENTITY_TOKEN_FILE",
    "AWS_CONTAINER_CREDENTIALS_RELATIVE_URI",
    "AWS_CONTAINER_CREDENTIALS_FULL_URI",
)


class Bucket:
    def __init__(self, url: str) -> None:
        parts = urlsplit(url)
        self.place = f"s3://{parts.netloc}{parts.path}"
        self.lost: set[str] = set()
        # Without any, the library asks the machine's metadata service, and does not know this switch.
        no_metadata = os.environ.get("AWS_EC2_METADATA_DISABLED", "").lower() == "true"
        if no_metadata and not any(map(os.environ.get, _CREDENTIALS)):
            raise BlobsUnavailableError(f"{self.place}: set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY")
        options: dict[str, Any] = dict(parse_qsl(parts.query))
        with self._explained():
            self._store = S3Store(
                parts.netloc,
                prefix=parts.path.strip("/") or None,
                client_options={"allow_http": True, "timeout": timedelta(seconds=60)},
                # Runners try again by themselves, and a request that waits here holds a thread.
                retry_config={"max_retries": 3, "retry_timeout": timedelta(seconds=10)},
                **options,
            )

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except (BaseError, OSError) as error:
            if "NoSuchBucket" in str(error):
                raise BlobsUnavailableError(f"{self.place}: there is no such bucket") from None
            if "redirect without LOCATION" in str(error):
                advice = "the bucket is in another region; name it in `blob_url`, as in ?region=eu-west-1"
                raise BlobsUnavailableError(f"{self.place}: {advice}") from None
            if isinstance(error, FileNotFoundError):
                raise
            raise BlobsUnavailableError(f"{self.place}: {str(error).splitlines()[0][:500]}") from None

    def write(self, key: str, pieces: Iterable[bytes]) -> None:
        writer = obstore.open_writer(self._store, key, buffer_size=_PART_BYTES, max_concurrency=2)
        try:
            for piece in pieces:
                with self._explained():
                    writer.write(piece)
            with self._explained():
                writer.close()
        except BaseException:
            # An upload in parts cannot be called off here, and its parts would be billed for ever.
            with suppress(OSError), self._explained():
                writer.close()
                self.delete([key])
            raise

    def stream(self, key: str) -> Iterator[bytes]:
        """In parts, so that a slow reader meets no time-out."""
        with self._explained():
            size = self._store.head(key)["size"]
        for start in range(0, size, _PART_BYTES):
            with self._explained():
                part = self._store.get_range(key, start=start, end=min(start + _PART_BYTES, size))
            yield bytes(part)

    def _read(self, key: str) -> bytes:
        with suppress(FileNotFoundError), self._explained():
            return bytes(self._store.get(key).bytes())
        return b""

    def read_each(self, keys: Iterable[str]) -> Iterator[bytes]:
        asked: deque[Future[bytes]] = deque()
        with ThreadPoolExecutor(_READ_AHEAD) as pool:
            for key in keys:
                asked.append(pool.submit(self._read, key))
                if len(asked) == _READ_AHEAD:
                    yield asked.popleft().result()
            while asked:
                yield asked.popleft().result()

    def delete(self, keys: Sequence[str]) -> None:
        if keys:
            with self._explained():
                self._store.delete(keys)

    def list(self, prefix: str = "") -> Iterator[Listed]:
        with self._explained():
            for batch in self._store.list(prefix or None, chunk_size=1000):
                for found in batch:
                    yield Listed(found["path"], found["size"], found["last_modified"].timestamp())
