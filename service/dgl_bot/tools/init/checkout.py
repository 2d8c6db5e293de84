"""The repository that `init` looks at."""

import ast
import configparser
import io
import os
import shlex
import tomllib
import warnings
from contextlib import suppress
from functools import cached_property
from pathlib import Path, PurePosixPath
from typing import Any

from dgl_bot.git import GitError, ask_around, git_bytes
from dgl_runner.text import decode

MAX_FILE_BYTES = 2**20
_OTHER_PEOPLES = {"site-packages", "node_modules", "third_party", "thirdparty", "vendor", "_vendor"}


class InitError(Exception):
    pass


class Checkout:
    def __init__(self, inside: Path) -> None:
        try:
            self.root = Path(ask_around(inside, "--show-toplevel"))
        except GitError as error:
            raise InitError(f"`init` runs inside a git repository ({error}).") from None
        self.notes: list[str] = []
        """What the user should know of the result."""

    @cached_property
    def files(self) -> list[PurePosixPath]:
        """What git tracks or would track, without hidden folders and other people's code."""
        listing = git_bytes(self.root, "ls-files", "-z", "--cached", "--others", "--exclude-standard")
        paths = sorted({PurePosixPath(os.fsdecode(name)) for name in listing.split(b"\0") if name})
        environments = {path.parent for path in paths if path.name == "pyvenv.cfg"}
        return [
            path
            for path in paths
            if not any(part.startswith(".") or part in _OTHER_PEOPLES for part in path.parent.parts)
            and environments.isdisjoint(path.parents)
            and str(path).isprintable()
        ]

    def has(self, path: PurePosixPath | str) -> bool:
        return (self.root / path).is_file()

    def is_too_large(self, path: PurePosixPath | str) -> bool:
        return (self.root / path).stat().st_size > MAX_FILE_BYTES

    def data(self, path: PurePosixPath | str) -> bytes:
        """Nothing, for a file that is absent or too large."""
        if not self.has(path):
            return b""
        if self.is_too_large(path):
            self.note(f"{path} was not read, since it is larger than {MAX_FILE_BYTES // 2**20} MiB.")
            return b""
        return (self.root / path).read_bytes()

    def text(self, path: PurePosixPath | str) -> str:
        try:
            return io.StringIO(decode(self.data(path)), newline=None).read()
        except ValueError as error:
            raise InitError(f"{path}: the file {error}") from None

    def toml(self, path: PurePosixPath | str) -> dict[str, Any]:
        try:
            return tomllib.loads(self.text(path))
        except (tomllib.TOMLDecodeError, RecursionError) as error:
            raise InitError(f"{path}: this is not valid TOML: {error}") from None

    def ini(self, path: PurePosixPath | str) -> dict[str, dict[str, str]]:
        parser = configparser.ConfigParser(interpolation=None, strict=False, allow_no_value=True)
        try:
            parser.read_string(self.text(path), str(path))
        except configparser.Error as error:
            raise InitError(f"{path}: this cannot be read: {error}") from None
        return {name: {key: value or "" for key, value in parser[name].items()} for name in parser.sections()}

    def python(self, path: PurePosixPath | str) -> ast.Module:
        """An empty module, for one that this version of Python cannot read."""
        with (
            suppress(SyntaxError, ValueError, RecursionError, MemoryError),
            warnings.catch_warnings(action="ignore"),
        ):
            return ast.parse(self.data(path))
        return ast.Module([], [])

    def note(self, text: str) -> None:
        if text not in self.notes:
            self.notes.append(text)


def dig(table: object, *keys: str) -> Any:
    """A value deep in a parsed file, or None where the way there is missing."""
    for key in keys:
        table = table.get(key) if isinstance(table, dict) else None
    return table


def quoted(word: object) -> str:
    """For a command line. Double quotes where they do, since `cmd` knows no others."""
    text = str(word)
    if shlex.quote(text) == text or any(character in text for character in '"$`\\%!'):
        return shlex.quote(text)
    return f'"{text}"'
