"""Whether a mirror is still what git made it."""

import hashlib
from pathlib import Path

from dgl_bot.git import GitError, git

_CHECKSUM_BYTES = 20


def damage_of(path: Path) -> str | None:
    """It reads each pack once and unpacks none, which `git fsck` would take many minutes for."""
    for file in (*path.glob("objects/pack/pack-*.pack"), *path.glob("objects/pack/pack-*.idx")):
        if not _fits_its_checksum(file):
            return f"{file.name} does not match its checksum"
    try:
        git(path, "fsck", "--no-full", "--no-dangling", "--no-progress")
    except GitError as error:
        return " ".join(f"{error} {error.output[:200].decode(errors='replace')}".split())
    return None


def _fits_its_checksum(path: Path) -> bool:
    digest = hashlib.sha1(usedforsecurity=False)
    try:
        with path.open("rb") as file:
            left = path.stat().st_size - _CHECKSUM_BYTES
            while left > 0 and (piece := file.read(min(left, 2**20))):
                digest.update(piece)
                left -= len(piece)
            return file.read() == digest.digest()
    except FileNotFoundError:  # merged into another just now
        return True
