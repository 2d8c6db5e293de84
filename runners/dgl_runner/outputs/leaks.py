"""Looks for secrets in the files that a job hands over."""

import contextlib
import gzip
import zipfile
import zlib
from collections.abc import Callable, Collection
from pathlib import Path

from dgl_runner.workspace.paths import PathError

MAX_SEARCHED_BYTES = 64 * 2**30

_PIECE_BYTES = 2**20
_METHODS = (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED)
# The last is zipfile's word for an entry with a password, or of an unknown method.
_CANNOT_UNPACK = (OSError, EOFError, ValueError, zlib.error, zipfile.BadZipFile, RuntimeError)


class LeakSearch:
    def __init__(self, spellings: Collection[bytes], check: Callable[[], None]) -> None:
        self._spellings, self._check = spellings, check
        self._overlap = max(map(len, spellings), default=0)
        self._searched = 0

    def is_in(self, data: bytes) -> bool:
        return any(spelling in data for spelling in self._spellings)

    def is_in_file(self, path: Path) -> bool:
        """As it is, and unpacked once if it is a gzip or zip file. Raises `PathError`."""
        if not self._spellings:
            return False
        with path.open("rb") as file:
            if self._is_in_stream(file.read):
                return True
            file.seek(0)
            start = file.read(4)
        with contextlib.suppress(*_CANNOT_UNPACK):
            if start.startswith(b"\x1f\x8b"):
                with gzip.open(path) as unpacked:
                    # `read` would lose all of a piece that ends in damage, as in a log that was cut short.
                    return self._is_in_stream(unpacked.read1)
            if start == b"PK\x03\x04":
                return self._is_in_zip(path)
        return False

    def _is_in_zip(self, path: Path) -> bool:
        with zipfile.ZipFile(path) as archive:
            # zipfile would unpack a piece of any other method whole, however large that is.
            for member in (each for each in archive.infolist() if each.compress_type in _METHODS):
                with contextlib.suppress(*_CANNOT_UNPACK), archive.open(member) as unpacked:
                    if self._is_in_stream(unpacked.read):
                        return True
        return False

    def _is_in_stream(self, read: Callable[[int], bytes]) -> bool:
        held = b""
        while piece := read(_PIECE_BYTES):
            self._check()
            self._searched += len(piece)
            if self._searched > MAX_SEARCHED_BYTES:
                limit = MAX_SEARCHED_BYTES / 2**30
                raise PathError(f"The artifacts are over the limit of {limit:g} GiB to search for secrets.")
            if self.is_in(held := held[-self._overlap :] + piece):
                return True
        return False
