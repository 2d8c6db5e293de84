"""Finds a pipeline's paths in the workspace, and never outside it."""

import os
from collections import Counter
from collections.abc import Callable, Sequence
from itertools import islice
from pathlib import Path, PurePath

MAX_MATCHES = 500_000
MAX_WAYS_TO_A_FOLDER = 100


class PathError(Exception):
    """A pattern or a path cannot be used. The message says why."""


def is_inside(path: Path, workspace: Path) -> bool:
    """Whether `path`, with every link followed, is in `workspace`, which must be free of links itself."""
    return Path(os.path.realpath(path)).is_relative_to(workspace)


def matches(workspace: Path, pattern: str, below: Path | None = None) -> list[Path]:
    """The files and folders that a name or a glob stands for. `**` spans folders."""
    start, relative = below or workspace, PurePath(pattern)
    if not pattern.strip():
        raise PathError("An empty path names nothing.")
    if relative.anchor or ".." in relative.parts:
        raise PathError(f'"{pattern}" must be relative to the workspace, without "..".')
    try:
        # A name such as `out[1].xml` means itself where it exists.
        literal = start / relative
        found = [literal] if os.path.lexists(literal) else _glob(start, pattern)
    except (ValueError, OSError, RecursionError) as error:
        raise PathError(f'"{pattern}" cannot be searched for: {error}.') from error
    for path in found:
        if not is_inside(path, workspace) or not (path == workspace or is_inside(path.parent, workspace)):
            raise PathError(f'"{path.relative_to(workspace)}" leads out of the workspace through a link.')
    return sorted(found)


def left_out(workspace: Path, patterns: Sequence[str]) -> Callable[[Path], bool]:
    """Whether one of those patterns that start with `!` matches a path, or a folder above it."""
    found = {path for each in patterns if each.startswith("!") for path in matches(workspace, each[1:])}
    return lambda path: bool(found) and not found.isdisjoint((path, *path.parents))


def _glob(start: Path, pattern: str) -> list[Path]:
    """A level at a time, since links that lead back would multiply the search at each."""
    found, parts = [start], PurePath(pattern).parts
    for level, part in enumerate(parts, 1):
        if max(Counter(map(os.path.realpath, found)).values(), default=0) > MAX_WAYS_TO_A_FOLDER:
            raise PathError(f'"{pattern}" reaches one folder through more than {MAX_WAYS_TO_A_FOLDER} links.')
        step = part if level == len(parts) else f"{part}/"
        found = list(islice((path for folder in found for path in folder.glob(step)), MAX_MATCHES + 1))
        if len(found) > MAX_MATCHES:
            raise PathError(f'"{pattern}" matches more than {MAX_MATCHES:,} files and folders.')
        found = list(dict.fromkeys(found))
    return found
