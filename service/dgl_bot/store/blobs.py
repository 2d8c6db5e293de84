"""Files that are written once. A blob counts only when a row in SQL names it."""

import os
import uuid
from collections.abc import Iterable, Iterator
from pathlib import Path


class Blobs:
    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def put(self, prefix: str, suffix: str, pieces: Iterable[bytes]) -> str:
        """Store the bytes durably under a new key."""
        key = f"{prefix}/{uuid.uuid4().hex}{suffix}"
        path = self._folder / key
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            with path.open("wb") as file:
                file.writelines(pieces)
                file.flush()
                os.fsync(file.fileno())
        except BaseException:
            self.delete(key)
            raise
        return key

    def stream(self, key: str) -> Iterator[bytes]:
        with (self._folder / key).open("rb") as file:
            while piece := file.read(2**20):
                yield piece

    def delete(self, key: str) -> None:
        (self._folder / key).unlink(missing_ok=True)
