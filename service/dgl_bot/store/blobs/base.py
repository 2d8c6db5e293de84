"""What every blob store offers."""

import uuid
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import chain
from typing import NamedTuple, Protocol

import structlog

PIECE_BYTES = 2**20
OWNER = "owner"
"""The blob that says whose the others are."""
PROOFS = "replicas"
"""Each replica writes a blob below it, to show that the others see the same store."""
_MOST_LOST = 1000

log = structlog.get_logger()


class BlobsUnavailableError(OSError):
    """S3 did not answer, or refused."""


class Listed(NamedTuple):
    key: str
    size: int
    written_at: float


class Blobs(Protocol):
    place: str
    lost: set[str]
    """The keys that a row named, and that this process found missing or damaged."""

    def write(self, key: str, pieces: Iterable[bytes]) -> None:
        """Durably. If it fails, nothing is left under the key."""

    def stream(self, key: str) -> Iterator[bytes]:
        """Raises FileNotFoundError."""

    def read_each(self, keys: Iterable[str]) -> Iterator[bytes]:
        """For many small ones. One that is missing comes as empty."""

    def delete(self, keys: Sequence[str]) -> None: ...

    def list(self, prefix: str = "") -> Iterator[Listed]: ...


def new_key(prefix: str, suffix: str) -> str:
    return f"{prefix}/{uuid.uuid4().hex}{suffix}"


def exists(blobs: Blobs, key: str) -> bool:
    with suppress(FileNotFoundError):
        next(blobs.stream(key), None)
        return True
    return False


def note_lost(blobs: Blobs, key: str) -> None:
    if key not in blobs.lost and len(blobs.lost) < _MOST_LOST:
        blobs.lost.add(key)
        log.warning("a blob is missing or damaged", blob=key, place=blobs.place)


def opened(blobs: Blobs, key: str) -> Iterator[bytes] | None:
    """For a blob that a row names. None if it is lost, which is then known before an answer begins."""
    pieces = blobs.stream(key)
    with suppress(FileNotFoundError):
        if first := next(pieces, None):
            blobs.lost.discard(key)
            return chain([first], pieces)
    note_lost(blobs, key)
    return None
