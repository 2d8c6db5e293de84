"""The files in which the two checkouts differ, and what their names say about them."""

import filecmp
import re
from collections.abc import Collection
from pathlib import Path

from dgl_runner.measure.preparation.snapshot import files_below
from dgl_runner.protocol import Side

_PROSE = re.compile(
    r".*\.(md|rst|pyi)|(license|licence|copying|notice|authors|changelog|changes|readme|citation)([.-](txt|cff))?"
    r"|\.dgl-bot\.yml"  # Both sides are run by the same one.
    r"|\.(gitignore|editorconfig|mailmap|git-blame-ignore-revs|pre-commit-config\.yaml|readthedocs\.ya?ml)",
    re.IGNORECASE,
)
_PROSE_FOLDERS = {"doc", "docs", ".github"}
_BESIDE_THE_CODE = {*_PROSE_FOLDERS, "test", "tests", "testing", "example", "examples", "benchmarks"}
_SUBMODULE = re.compile(r"^\s*path\s*=\s*(.+?)\s*$", re.MULTILINE)


def _same(one: Path, other: Path) -> bool:
    if one.is_symlink() or other.is_symlink():
        return one.is_symlink() and other.is_symlink() and one.readlink() == other.readlink()
    return filecmp.cmp(one, other, shallow=False)


class Diff:
    """Taken once the base has the head's benchmark files, and before any set-up."""

    def __init__(self, base: Path, head: Path) -> None:
        old, new = set(files_below(base)), set(files_below(head))
        self.tracked: dict[Side, set[Path]] = {"base": old, "head": new}
        self.files = sorted(old ^ new | {file for file in old & new if not _same(base / file, head / file)})
        listed = (head / ".gitmodules").read_text(errors="replace") if Path(".gitmodules") in new else ""
        folders = {folder for file in new for folder in file.parents}
        self.unseen = [path for path in map(Path, _SUBMODULE.findall(listed)) if path not in folders]
        """Submodules that are not checked out, which a set-up may yet fetch."""


def is_prose(file: Path, code: Collection[Path]) -> bool:
    """Such a file matters only to what is seen to read it. In the folders of `code`, it may be data."""
    if file.suffix != ".pyi" and any(place != Path() and file.is_relative_to(place) for place in code):
        return False
    return file.parts[0] in _PROSE_FOLDERS or bool(_PROSE.fullmatch(file.name))


def is_beside_the_code(file: Path) -> bool:
    """Whether a Python file is a test, an example or the like, which no build uses."""
    return file.name.startswith("test_") or not _BESIDE_THE_CODE.isdisjoint(file.parts[:-1])
