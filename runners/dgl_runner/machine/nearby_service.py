"""Whether a job without a sandbox could read a service's settings or data."""

import contextlib
import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

import psutil

from dgl_runner.isolation import service_files

_SERVES = re.compile(r"(^|[\0/\\])dgl[-_]bot(\.exe)?\0serve(\0|$)")
_USUAL_FOLDERS = ("/etc", "/etc/dgl-bot", "/var/lib", "~", "~/.local/share/dgl-bot", ".")


def find(folders: Iterable[Path]) -> str | None:
    """The first sign of one, in words: in `folders`, in the usual places, or among the processes."""
    return next(_signs(folders), None)


def _signs(folders: Iterable[Path]) -> Iterator[str]:
    named = [Path(path) for name in ("DGL_BOT_CONFIG", "DGL_BOT_DATA_DIR") if (path := os.environ.get(name))]
    places = [*map(str, folders), *map(os.path.expanduser, _USUAL_FOLDERS)]
    found = [path for place in places for path in service_files.directly_in(os.path.realpath(place))]
    # Many a project has a `.env` that is no service's.
    yield from (str(path) for path in named + found if path.name != ".env" and os.access(path, os.R_OK))
    if os.environ.get("DGL_BOT_DATABASE_URL"):
        yield "the variable DGL_BOT_DATABASE_URL"
    for process in psutil.process_iter():
        with contextlib.suppress(psutil.Error, OSError):
            if _SERVES.search("\0".join(process.cmdline())):
                # Only a user who may read its variables and files is told its folder.
                yield f"the service that runs in {process.cwd()}, as process {process.pid}"
