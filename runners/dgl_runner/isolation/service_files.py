"""Recognises a service's settings, data folders, blob stores and backups, which no job is to read."""

import contextlib
import math
import os
import re
from collections.abc import Callable, Collection, Iterator
from pathlib import Path

import zstandard

MAX_ENTRIES = 100_000
MAX_FOUND = 500
"""Each takes a mount of its own to cover."""

_NAMES = re.compile(r"dgl-bot.*\.(y.*ml|db).*|\.env", re.DOTALL)
_OWNER_MARK = re.compile(rb"[0-9a-f]{64}\s*")
_BACKUP_START = re.compile(rb'manifest\.json\0.{498}\{"backup":', re.DOTALL)
"""The first header of its tar archive, and the start of that file."""
_START_BYTES = 1024


class TooLarge(Exception):
    """The message follows the folder's name."""


def directly_in(folder: str) -> Iterator[Path]:
    """A quick look, mostly at names. Without `Path.glob`, which takes ten times as long for each job."""
    if _is_store(folder):
        yield Path(folder)
        return
    with contextlib.suppress(OSError), os.scandir(folder) as entries:
        for entry in entries:
            with contextlib.suppress(OSError):  # one odd link must not end the search
                if (
                    _NAMES.fullmatch(entry.name)
                    or (entry.is_dir() and _is_store(entry.path))
                    or (".zst" in entry.name and entry.is_file() and _is_backup(entry.path))
                ):
                    yield Path(entry)


def search(
    top: Path, skipped: Collection[Path], check: Callable[[], None], depth: float = math.inf
) -> tuple[list[Path], list[Path]]:
    """The backups under any name, and all else that is private or cannot be read. Raises `TooLarge`.

    Links are not followed: a job finds at their ends only what it is shown anyway.
    """
    files, private = _listed(top.resolve(), {str(path.resolve()) for path in skipped}, check, depth)
    backups = []
    for file in files:
        check()
        try:
            if _is_backup(file):
                backups.append(Path(file))
        except OSError:  # A container's root could read it.
            private.append(Path(file))
    if len(backups) + len(private) > MAX_FOUND:
        raise TooLarge(f"has over {MAX_FOUND} private or unreadable files")
    return backups, private


def _listed(
    top: Path, skipped: Collection[str], check: Callable[[], None], depth: float
) -> tuple[list[str], list[Path]]:
    """The files to read, and what is private by its name or layout. It refuses before any is read."""
    if not top.is_dir():
        return [str(top)] * top.is_file(), []
    files, private, pending, count = [], [], [(str(top), 1)], 0
    while pending:
        check()
        folder, level = pending.pop()
        if _is_store(folder):
            private.append(Path(folder))
            continue
        try:
            with os.scandir(folder) if level <= depth else contextlib.nullcontext(()) as entries:
                for entry in entries:
                    if (count := count + 1) > MAX_ENTRIES:
                        raise TooLarge(f"has over {MAX_ENTRIES:,} files and folders")
                    if entry.path in skipped:
                        continue
                    if _NAMES.fullmatch(entry.name):
                        private.append(Path(entry))
                    elif entry.is_dir(follow_symlinks=False):
                        pending.append((entry.path, level + 1))
                    elif entry.is_file(follow_symlinks=False):
                        files.append(entry.path)
        except OSError:
            private.append(Path(folder))
    return files, private


def _is_store(folder: str) -> bool:
    """A data folder, or one of blobs."""
    if os.access(f"{folder}/dgl-bot.db", os.F_OK):
        return True
    if os.access(f"{folder}/mirrors", os.F_OK) and any(Path(folder).glob("mirrors/*/*.git")):
        return True
    if os.access(owner := f"{folder}/owner", os.F_OK) and Path(owner).is_file():
        try:
            with Path(owner).open("rb") as file:
                return bool(_OWNER_MARK.fullmatch(file.read(_START_BYTES)))
        except OSError:
            return True
    return False


def _is_backup(path: str) -> bool:
    with open(path, "rb", buffering=0) as file:  # noqa: PTH123
        start = file.read(_START_BYTES)
        if start.startswith(zstandard.FRAME_HEADER):
            file.seek(0)
            with contextlib.suppress(zstandard.ZstdError):
                start = zstandard.ZstdDecompressor().stream_reader(file).read(_START_BYTES)
    return bool(_BACKUP_START.match(start))
