"""The versions of Python that a job can ask for with `venv`."""

import os
import re
import shutil
import subprocess
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path

_NAME = re.compile(r"python3\.[0-9]{1,2}t?(\.exe)?")
_ASK = (
    "import sys; print('%d.%d' % sys.version_info[:2] + 't' * ('t' in getattr(sys, 'abiflags', ''))); "
    "print(sys.executable)"
)


def installed(default: str, variables: Mapping[str, str]) -> dict[str, str]:
    """Each one's interpreter, by its version. The first on `PATH` counts, after the default one."""
    return dict(reversed(list(_working(default, variables))))


def find(version: str, default: str, variables: Mapping[str, str]) -> str | None:
    return next((path for found, path in _working(default, variables) if found == version), None)


def _working(default: str, variables: Mapping[str, str]) -> Iterator[tuple[str, str]]:
    """Each is asked, since pyenv has a program for every version, and most of them fail."""
    for program in dict.fromkeys([default, *_candidates(variables.get("PATH", os.defpath))]):
        with suppress(OSError, ValueError, subprocess.SubprocessError):
            version, interpreter = _output([program, "-I", "-c", _ASK], variables).splitlines()[-2:]
            yield version, interpreter


def _candidates(path: str) -> Iterator[str]:
    for folder in filter(Path.is_absolute, map(Path, path.split(os.pathsep))):
        with suppress(OSError):
            yield from (str(each) for each in sorted(folder.glob("python3.*")) if _NAME.fullmatch(each.name))
    if launcher := shutil.which("py.exe", path=path):  # Windows has no names with a version.
        with suppress(OSError, subprocess.SubprocessError):
            yield from re.findall(r"(?m)[A-Za-z]:\\.*\.exe$", _output([launcher, "-0p"], os.environ))


def _output(command: list[str], variables: Mapping[str, str]) -> str:
    return subprocess.run(
        command,
        env=variables,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        errors="replace",
        timeout=30,
        check=True,
    ).stdout
