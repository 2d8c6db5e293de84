"""What a checkout holds at one moment."""

import hashlib
import os
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple


class Stamp(NamedTuple):
    digest: str
    time: int
    """In nanoseconds."""


def files_below(top: Path) -> Iterator[Path]:
    """Files and links, relative to `top`, without git's own and Python's bytecode."""
    for parent, folders, files in os.walk(top):
        links = [name for name in folders if Path(parent, name).is_symlink()]
        folders[:] = [name for name in folders if name not in (".git", "__pycache__")]
        yield from (Path(parent, name).relative_to(top) for name in (*files, *links) if name != ".git")


def stamps(checkout: Path) -> dict[str, Stamp]:
    found = {}
    for file in files_below(checkout):
        if (path := checkout / file).is_symlink():
            digest = str(path.readlink())
        else:
            with path.open("rb") as content:
                digest = hashlib.file_digest(content, "sha256").hexdigest()
        found[file.as_posix()] = Stamp(digest, path.lstat().st_mtime_ns)
    return found


def is_untouched(path: Path, stamp: Stamp) -> bool:
    return os.path.lexists(path) and path.lstat().st_mtime_ns == stamp.time


def restore_times(checkout: Path, now: dict[str, Stamp], before: dict[str, Stamp]) -> None:
    """A file that is as it was gets its old time, in `now` too, or `make` would take it for changed."""
    for name, stamp in now.items():
        if (old := before.get(name)) and old.digest == stamp.digest and not (checkout / name).is_symlink():
            os.utime(checkout / name, ns=(old.time, old.time))
            now[name] = Stamp(old.digest, (checkout / name).lstat().st_mtime_ns)
