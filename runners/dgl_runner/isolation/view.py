"""Which of the machine's files a sandboxed job sees. All that is not named here is absent."""

import contextlib
import json
import os
import stat
import subprocess
import sys
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

import dgl_runner
from dgl_runner.isolation import service_files
from dgl_runner.isolation.access import Unusable

SYSTEM = tuple(
    Path("/", name) for name in ("usr", "bin", "sbin", "lib", "lib32", "lib64", "etc", "sys", "nix", "snap")
)

_LISTS_OF_PATHS = ("PATH", "LD_LIBRARY_PATH", "SSL_CERT_FILE", "SSL_CERT_DIR")
_ASK_PYTHON = "import json, sys; print(json.dumps([sys.executable, sys.prefix, sys.base_prefix, *sys.path]))"


def tools(pythons: Iterable[str], variables: Mapping[str, str]) -> list[Path]:
    """Where the jobs' Pythons, the runner's, and the programs on PATH live. Raises `Unusable`."""
    found = [Path(dgl_runner.__file__).parent]
    for interpreter in dict.fromkeys((*pythons, sys.executable)):
        found += [*_link_folders(Path(interpreter)), *_python_folders(interpreter, variables)]
    for name in _LISTS_OF_PATHS:
        for entry in map(Path, variables.get(name, "").split(os.pathsep)):
            # A program in /opt/NAME/bin needs the rest of /opt/NAME.
            found.append(Path(*entry.parts[:3]) if entry.parts[:2] == ("/", "opt") else entry)
    home = Path(variables.get("HOME", "/"))
    usable = (Path(os.path.normpath(path)) for path in found if path.is_absolute() and os.path.exists(path))  # noqa: PTH110
    return [path for path in dict.fromkeys(usable) if not home.resolve().is_relative_to(path.resolve())]


def _link_folders(program: Path) -> Iterator[Path]:
    yield program.parent
    while program.is_symlink():
        program = program.parent / program.readlink()
        yield program.parent


def _python_folders(python: str, variables: Mapping[str, str]) -> list[Path]:
    try:
        answer = subprocess.run(
            [python, "-c", _ASK_PYTHON],
            cwd="/",
            env=variables,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=60,
        )
        executable, *folders = json.loads(answer.stdout.splitlines()[-1])
    except (OSError, subprocess.SubprocessError, ValueError, IndexError) as error:
        raise Unusable(f"{python} does not say where its files are ({error}).") from error
    return [*_link_folders(Path(executable)), *map(Path, folders)]


def private(shown: Iterable[Path]) -> Iterator[Path]:
    """What must be covered although it lies in a visible folder. A job has the runner's user, even root."""
    yield from (
        path for path in Path("/etc").glob("dgl-*") if path.name.startswith(("dgl-bot", "dgl-runner"))
    )
    yield from _not_for_everyone("/etc")
    for folder in {os.path.realpath(folder) for folder in shown}:
        yield from service_files.directly_in(folder)


def _not_for_everyone(folder: str) -> Iterator[Path]:
    with contextlib.suppress(OSError), os.scandir(folder) as entries:
        for entry in entries:
            with contextlib.suppress(OSError):  # nor one file that has just gone
                if entry.is_symlink():
                    continue
                if not entry.stat().st_mode & stat.S_IROTH:
                    yield Path(entry)
                elif entry.is_dir():
                    yield from _not_for_everyone(entry.path)
