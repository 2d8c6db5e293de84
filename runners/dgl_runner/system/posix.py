"""Variables, shells, files and exit codes on POSIX systems. `windows.py` has the same names."""

import contextlib
import ctypes
import fcntl
import os
import shlex
import shutil
import signal
from pathlib import Path
from typing import Any

LABEL = "cpu"
DEFAULT_SHELL = "sh -e"
DRAIN_SIGNAL = signal.SIGTERM
VENV_SCRIPTS = "bin"
UNFIT_FOR_WORK_DIR = ":"
"""Characters that the path of a job's folder cannot have, since it goes on PATH and into commands."""
INHERITED_VARIABLES: tuple[str, ...] = (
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
)
JOB_VARIABLES = {"PYTHONUNBUFFERED": "1"}

_FICLONE = 0x40049409


def variable_name(name: str) -> str:
    return name


def take_variable(name: str) -> str:
    """Remove a variable of this process, from `/proc/PID/environ` too, and give its value."""
    getenv = ctypes.CDLL(None).getenv
    getenv.restype = ctypes.c_void_p
    if address := getenv(os.fsencode(name)):
        ctypes.memset(address, 0, len(ctypes.string_at(address)))
    return os.environ.pop(name, "")


def split_command(text: str) -> list[str]:
    return shlex.split(text)


def offer_python(folder: Path, interpreter: Path) -> list[Path]:
    """The entries of PATH that make `python` the interpreter. A link would take it out of its venv."""
    for name in ("python", "python3"):
        script = f'#!/bin/sh\nexec {shlex.quote(str(interpreter))} "$@"\n'
        (folder / name).write_text(script, errors="surrogateescape")
        (folder / name).chmod(0o755)
    return [folder, interpreter.parent]


def long_path(path: Path) -> Path:
    """The same place, spelled so that what lies below it may have a path of any length."""
    return path


def is_link(path: Path) -> bool:
    return path.is_symlink()


def make_link(path: Path, target: str) -> None:
    path.symlink_to(target)


def copy_file(source: Path, target: Path) -> None:
    """With its mode and time. Where the file system can, the two share their blocks."""
    with source.open("rb") as original, target.open("xb") as copy:
        shared = False
        with contextlib.suppress(OSError):
            shared = fcntl.ioctl(copy, _FICLONE, original.fileno()) == 0
    if not shared:
        shutil.copyfile(source, target)
    shutil.copystat(source, target)


def free_inodes(path: Path) -> int | None:
    """None for a file system that makes them as it needs them."""
    status = os.statvfs(path)
    return status.f_favail if status.f_files else None


def hand_down(descriptor: int) -> tuple[int, dict[str, Any]]:
    """The number by which a child finds an open file, and the options with which `Popen` passes it on."""
    return descriptor, {"pass_fds": [descriptor]}


def describe_exit(code: int) -> str:
    """How a process ended, as the rest of a sentence about it."""
    if code >= 0:
        return f"exited with {code}"
    try:
        return f"was killed by {signal.Signals(-code).name}"
    except ValueError:
        return f"was killed by signal {-code}"
