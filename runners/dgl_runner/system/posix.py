"""Shells, launchers, locks and exit codes on POSIX systems."""

import fcntl
import shlex
import signal
from pathlib import Path
from typing import IO

DEFAULT_SHELL = "sh -e"
VENV_SCRIPTS = "bin"
INHERITED_VARIABLES = (
    "PATH",
    "HOME",
    "USER",
    "LOGNAME",
    "LANG",
    "LC_ALL",
    "LC_CTYPE",
    "TZ",
    "TMPDIR",
    "LD_LIBRARY_PATH",
    "SSL_CERT_FILE",
    "SSL_CERT_DIR",
    "CUDA_VISIBLE_DEVICES",
)


def write_launcher(folder: Path, name: str, program: Path) -> None:
    """Make `name` in `folder` run `program`. A symbolic link would take Python out of its venv."""
    launcher = folder / name
    launcher.write_text(f'#!/bin/sh\nexec {shlex.quote(str(program))} "$@"\n', errors="surrogateescape")
    launcher.chmod(0o755)


def try_lock(file: IO[bytes]) -> bool:
    """Take a lock that lasts until the file is closed or this process ends."""
    try:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def describe_exit(code: int) -> str:
    """How a process ended, as the rest of a sentence about it."""
    if code >= 0:
        return f"exited with {code}"
    try:
        return f"was killed by {signal.Signals(-code).name}"
    except ValueError:
        return f"was killed by signal {-code}"
