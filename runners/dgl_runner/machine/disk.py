"""How much room the work folder has."""

import os
import shutil
from pathlib import Path

from dgl_runner import system
from dgl_runner.text import show_size

_BYTES_PER_INODE = 2**16
"""A floor of 1 GiB stands for one of 16,384 files as well."""
_FULL_BYTES = 2**20


def shortage(path: Path, floor: int) -> str | None:
    """What is under the floor, as a sentence."""
    existing = next(folder for folder in (path, *path.parents) if os.path.exists(folder))  # noqa: PTH110
    try:
        free, inodes = shutil.disk_usage(existing).free, system.free_inodes(existing)
    except OSError as error:
        return f"Its disk cannot be read: {error.strerror}."
    if free < floor:
        return f"Its disk has {show_size(free)} free, under the floor of {show_size(floor)}."
    if inodes is not None and inodes < (wanted := floor // _BYTES_PER_INODE):
        return f"Its disk has room for {inodes:,} more files, under the floor of {wanted:,}."
    return None


def is_full(path: Path) -> bool:
    return shortage(path, _FULL_BYTES) is not None
