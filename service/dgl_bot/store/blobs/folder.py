"""Blobs in a folder."""

import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from dgl_bot.store.blobs.base import PIECE_BYTES, Listed


def _sync_names(folder: Path) -> None:
    """Or a power cut could keep a file's row and lose its name. Windows opens no folder, and needs none."""
    if os.name == "posix":
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


class Folder:
    def __init__(self, path: Path) -> None:
        self._path = path
        self.place = str(path)
        self.lost: set[str] = set()

    def write(self, key: str, pieces: Iterable[bytes]) -> None:
        path = self._path / key
        is_new_folder = not path.parent.exists()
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
            for folder in path.parents[: key.count("/") + 1 if is_new_folder else 1]:
                _sync_names(folder)
        except BaseException:
            self.delete([key])
            raise

    def stream(self, key: str) -> Iterator[bytes]:
        with (self._path / key).open("rb") as file:
            while piece := file.read(PIECE_BYTES):
                yield piece

    def read_each(self, keys: Iterable[str]) -> Iterator[bytes]:
        for key in keys:
            try:
                yield (self._path / key).read_bytes()
            except FileNotFoundError:
                yield b""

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
