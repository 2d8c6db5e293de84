"""Whether a mirror is still what git made it."""

import hashlib
from collections.abc import Iterable
from contextlib import suppress
from functools import partial
from pathlib import Path

from dgl_bot.git import GitError, git

_CHECKSUM_BYTES = 20


def damage_of(path: Path) -> str | None:
    """It reads each pack once and unpacks none, which `git fsck` would take many minutes for."""
    for file in (*path.glob("objects/pack/pack-*.pack"), *path.glob("objects/pack/pack-*.idx")):
        with suppress(FileNotFoundError), file.open("rb") as content:  # it may have been merged just now
            if not fits_its_checksum(iter(partial(content.read, 2**20), b"")):
                return f"{file.name} does not match its checksum"
    try:
        git(path, "fsck", "--no-full", "--no-dangling", "--no-progress")
    except GitError as error:
        return " ".join(f"{error} {error.output[:200].decode(errors='replace')}".split())
    return None


def fits_its_checksum(pieces: Iterable[bytes]) -> bool:
    """Of a pack or its index, which end with the SHA-1 of all before it."""
    digest, end = hashlib.sha1(usedforsecurity=False), b""
    for piece in pieces:
        end += piece
        digest.update(end[:-_CHECKSUM_BYTES])
        end = end[-_CHECKSUM_BYTES:]
    return end == digest.digest()
