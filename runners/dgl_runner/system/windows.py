"""The names of `posix.py`, for Windows."""

import contextlib
import os
import shlex
import shutil
import signal
import stat
import subprocess
import sys
from pathlib import Path
from typing import Any

assert sys.platform == "win32"

import msvcrt  # noqa: E402

LABEL = "win64"
DEFAULT_SHELL = "cmd"
DRAIN_SIGNAL = signal.SIGBREAK
VENV_SCRIPTS = "Scripts"
UNFIT_FOR_WORK_DIR = ";%&^"
INHERITED_VARIABLES: tuple[str, ...] = (
    "PATH",
    "PATHEXT",
    "COMSPEC",
    "OS",
    "SYSTEMROOT",
    "SYSTEMDRIVE",
    "WINDIR",
    "TEMP",
    "TMP",
    "COMPUTERNAME",
    "USERNAME",
    "USERPROFILE",
    "HOMEDRIVE",
    "HOMEPATH",
    "APPDATA",
    "LOCALAPPDATA",
    "PROGRAMDATA",
    "PROGRAMFILES",
    "PROGRAMFILES(X86)",
    "PROGRAMW6432",
    "COMMONPROGRAMFILES",
    "PSMODULEPATH",
    "NUMBER_OF_PROCESSORS",
    "PROCESSOR_ARCHITECTURE",
    "CUDA_PATH",
    "SSL_CERT_FILE",
)
# Into a pipe, Python would write in the ANSI code page, and fail on any character outside it.
JOB_VARIABLES = {"PYTHONUNBUFFERED": "1", "PYTHONIOENCODING": "utf-8"}

_EXTENDED = "\\\\?\\"
_FIRST_CRASH_CODE = 0x80000000
_CRASHES = {
    0xC0000005: "an access violation",
    0xC00000FD: "a stack overflow",
    0xC0000135: "a DLL was not found",
    0xC000013A: "Ctrl-C",
    0xC0000409: "it aborted",
}


def variable_name(name: str) -> str:
    return name.upper()


def take_variable(name: str) -> str:
    return os.environ.pop(name, "")


def split_command(text: str) -> list[str]:
    return shlex.split(text.replace("\\", "\\\\"))


def offer_python(folder: Path, interpreter: Path) -> list[Path]:
    # No launcher: a batch file that starts another without `call` never gets control back.
    home = interpreter.parent
    return [home, *(extra for extra in (home / "Scripts", home / "Library" / "bin") if extra.is_dir())]


def long_path(path: Path) -> Path:
    text = os.path.abspath(path)  # noqa: PTH100
    if text.startswith(_EXTENDED):
        return path
    return Path(f"{_EXTENDED}UNC{text[1:]}" if text.startswith("\\\\") else _EXTENDED + text)


def is_link(path: Path) -> bool:
    """A junction is one too, and anyone may make it."""
    try:
        return path.lstat().st_reparse_tag in (stat.IO_REPARSE_TAG_SYMLINK, stat.IO_REPARSE_TAG_MOUNT_POINT)
    except OSError:
        return False


def make_link(path: Path, target: str) -> None:
    """Without the privilege for links, a file that holds the target, as git makes."""
    with contextlib.suppress(OSError):
        path.symlink_to(Path(target))
    if not os.path.lexists(path):
        path.write_text(target, encoding="utf-8")


def copy_file(source: Path, target: Path) -> None:
    shutil.copy2(source, target)


def free_inodes(path: Path) -> int | None:
    return None


def hand_down(descriptor: int) -> tuple[int, dict[str, Any]]:
    os.set_handle_inheritable(handle := msvcrt.get_osfhandle(descriptor), True)
    return handle, {"startupinfo": subprocess.STARTUPINFO(lpAttributeList={"handle_list": [handle]})}


def describe_exit(code: int) -> str:
    code &= 0xFFFFFFFF
    if code < _FIRST_CRASH_CODE:
        return f"exited with {code}"
    return f"exited with 0x{code:08X}" + (f" ({_CRASHES[code]})" if code in _CRASHES else "")
