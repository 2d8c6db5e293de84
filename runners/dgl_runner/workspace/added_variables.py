"""`$DGL_ENV`: the file in which one command sets variables for the next ones."""

import os
import re
import stat
from pathlib import Path

from dgl_runner import system
from dgl_runner.text import clip, decode

NAME = "DGL_ENV"
MAX_BYTES = 128 * 1024
_LINE = re.compile(r"([A-Za-z_][A-Za-z0-9_]*)=([^\0]*)")


def offer(file: Path, variables: dict[str, str]) -> None:
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_bytes(b"")
    file.chmod(0o666)  # A container may have another user.
    variables[NAME] = str(file)


def take(file: Path, variables: dict[str, str]) -> None:
    """Sets what the file holds. Raises `ValueError`."""
    try:
        text = decode(_content(file))
    except OSError as error:
        raise ValueError(f"${NAME} cannot be read: {error.strerror}.") from error
    except ValueError as error:
        raise ValueError(f"${NAME} {error}.") from error
    for line in filter(None, (line.removeprefix("\ufeff").lstrip() for line in re.split(r"\r?\n", text))):
        if not (found := _LINE.fullmatch(line)):
            start = clip(line.partition("=")[0], 40)
            raise ValueError(f'A line of ${NAME} is not NAME=value, on one line. It starts with "{start}".')
        variables[system.variable_name(found[1])] = found[2]


def _content(file: Path) -> bytes:
    """The job may have put a link to one of the runner's own files there, or a pipe."""
    flags = os.O_RDONLY | sum(getattr(os, name, 0) for name in ("O_NOFOLLOW", "O_NONBLOCK", "O_BINARY"))
    with os.fdopen(os.open(file, flags), "rb") as opened:
        if not stat.S_ISREG(os.fstat(opened.fileno()).st_mode):
            raise ValueError("is no longer a file")
        if len(data := opened.read(MAX_BYTES + 1)) > MAX_BYTES:
            raise ValueError(f"is over the limit of {MAX_BYTES // 1024} KiB")
    return data
