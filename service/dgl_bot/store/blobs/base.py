"""What every blob store offers."""

import uuid
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple, Protocol

PIECE_BYTES = 2**20
OWNER = "owner"
"""The blob that says whose the others are."""
PROOFS = "replicas"
"""Each replica writes a blob below it, to show that the others see the same store."""


class BlobsUnavailableError(OSError):
    """S3 did not answer, or refused."""


class Listed(NamedTuple):
    key: str
    size: int
    written_at: float


class Blobs(Protocol):
    place: str

    def write(self, key: str, pieces: Iterable[bytes]) -> None:
        """Durably. If it fails, nothing is left under the key."""

    def stream(self, key: str) -> Iterator[bytes]:
        """Raises FileNotFoundError."""

    def read_each(self, keys: Iterable[str]) -> Iterator[bytes]:
        """For many small ones."""

    def delete(self, keys: Sequence[str]) -> None: ...

    def list(self, prefix: str = "") -> Iterator[Listed]: ...


def new_key(prefix: str, suffix: str) -> str:
    return f"{prefix}/{uuid.uuid4().hex}{suffix}"


def exists(blobs: Blobs, key: str) -> bool:
    with suppress(FileNotFoundError):
        next(blobs.stream(key), None)
        return True
    return False
