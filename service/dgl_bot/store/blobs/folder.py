"""Blobs in a folder."""

import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from dgl_bot.store.blobs.base import PIECE_BYTES, Listed


class Folder:
    def __init__(self, path: Path) -> None:
        self._path = path
        self.place = str(path)

    def write(self, key: str, pieces: Iterable[bytes]) -> None:
        path = self._path / key
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            file = path.open("wb")
        except FileNotFoundError:  # a `delete` took the empty folder away just then
            path.parent.mkdir(parents=True, exist_ok=True)
            file = path.open("wb")
        try:
            with file:
                file.writelines(pieces)
                file.flush()
                os.fsync(file.fileno())
        except BaseException:
            self.delete([key])
            raise

    def stream(self, key: str) -> Iterator[bytes]:
        with (self._path / key).open("rb") as file:
            while piece := file.read(PIECE_BYTES):
                yield piece

    def read_each(self, keys: Iterable[str]) -> Iterator[bytes]:
        return (b"".join(self.stream(key)) for key in keys)

    def delete(self, keys: Sequence[str]) -> None:
        for key in keys:
            (self._path / key).unlink(missing_ok=True)
        for folder in {(self._path / key).parent for key in keys if key.count("/") > 1}:
            with suppress(OSError):  # it is not empty
                folder.rmdir()

    def list(self, prefix: str = "") -> Iterator[Listed]:
        for folder, _, names in os.walk(self._path / prefix):
            for path in (Path(folder, name) for name in names):
                try:
                    found = path.stat()
                except FileNotFoundError:
                    continue
                yield Listed(path.relative_to(self._path).as_posix(), found.st_size, found.st_mtime)
