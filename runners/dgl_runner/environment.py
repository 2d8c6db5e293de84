"""The variables that a job's commands see, and the shell that runs them."""

import os
import re
import shlex
import shutil
import subprocess
import tempfile
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path

from dgl_runner import system

TOKEN_VARIABLE = "DGL_RUNNER_TOKEN"
MAX_VALUE_CHARS = 128 * 1024

_REFERENCE = re.compile(r"\$\{([A-Za-z_][A-Za-z0-9_]*)\}")

Execute = Callable[[list[str], Path, dict[str, str]], tuple[int, str]]
"""Runs a command in a folder with these variables, and gives its exit code and output."""


class SetupError(Exception):
    """Commands cannot be given what they run in. The message says why."""


def inherited_variables(pass_env: Iterable[str]) -> dict[str, str]:
    """The few of the runner's own variables that a job may see."""
    names = {*system.INHERITED_VARIABLES, *pass_env} - {TOKEN_VARIABLE}
    return {name: os.environ[name] for name in sorted(names) if name in os.environ} | {
        "PYTHONUNBUFFERED": "1"
    }


def _execute(argv: list[str], cwd: Path, variables: dict[str, str]) -> tuple[int, str]:
    done = subprocess.run(
        argv, cwd=cwd, env=variables, stdin=subprocess.DEVNULL, capture_output=True, errors="replace"
    )
    return done.returncode, done.stdout + done.stderr


def job_variables(
    workspace: Path,
    scratch: Path,
    python: str,
    inherited: Mapping[str, str],
    variables: Mapping[str, str],
    env: Sequence[tuple[str, str]],
    venv: bool,
    *,
    execute: Execute = _execute,
) -> dict[str, str]:
    """The full environment of a job's commands. Raises `SetupError`.

    Each call makes a folder of its own in `scratch`, which holds `python` or the virtual environment.
    """
    result = {**inherited, **variables, "WORKSPACE": str(workspace.absolute())}
    interpreter = find_interpreter(python)
    scratch.mkdir(parents=True, exist_ok=True)
    folder = Path(tempfile.mkdtemp(prefix="python-", dir=scratch.absolute()))
    if venv:
        code, output = execute([str(interpreter), "-m", "venv", str(folder)], folder, dict(inherited))
        if code != 0:
            raise SetupError(f"{interpreter} could not make a virtual environment: {output.strip()[-1000:]}")
        result["VIRTUAL_ENV"] = str(folder)
        first = [folder / system.VENV_SCRIPTS]
    else:
        for name in ("python", "python3"):
            system.write_launcher(folder, name, interpreter)
        first = [folder, interpreter.parent]
    result["PATH"] = os.pathsep.join([*map(str, first), result.get("PATH") or os.defpath])
    for name, value in env:
        result[name] = _expand(name, value, result)
    for name, value in result.items():
        if not name or "=" in name or "\0" in name + value:
            raise SetupError(f"The variable {name!r} cannot be set: it has a NUL, or no usable name.")
    return result


def _expand(name: str, value: str, known: Mapping[str, str]) -> str:
    # Measured before it is built: a few references to references would otherwise fill the memory.
    size = len(value) + sum(len(known.get(m[1], "")) - len(m[0]) for m in _REFERENCE.finditer(value))
    if size > MAX_VALUE_CHARS:
        raise SetupError(f"The variable {name!r} has {size:,} characters; the limit is {MAX_VALUE_CHARS:,}.")
    return _REFERENCE.sub(lambda match: known.get(match[1], ""), value)


def find_interpreter(python: str) -> Path:
    """An absolute path with its links unresolved, since a venv's `python` is a link out of the venv."""
    found = shutil.which(python)
    if found is None:
        raise SetupError(f"The Python interpreter {python} does not exist or cannot be executed.")
    return Path(found).absolute()


def shell_command(script: str, shell: str | None, scratch: Path) -> list[str]:
    """The argv that runs `script`, which is saved in `scratch`. Raises `SetupError`."""
    try:
        program = shlex.split(shell or "") or shlex.split(system.DEFAULT_SHELL)
    except ValueError as error:
        raise SetupError(f"The shell {shell!r} cannot be read: {error}.") from error
    scratch.mkdir(parents=True, exist_ok=True)
    # A folder of its own, because Python puts a script's folder on its import path.
    path = Path(tempfile.mkdtemp(prefix="run-", dir=scratch.absolute())) / "script"
    path.write_text(script.replace("\r\n", "\n") + "\n", encoding="utf-8")
    return [*program, str(path)]
