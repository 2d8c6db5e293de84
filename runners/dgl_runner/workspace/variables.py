"""The variables that a job's commands see."""

import itertools
import os
import shutil
import subprocess
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path

from dgl_runner import references, system
from dgl_runner.workspace import pythons

TOKEN_VARIABLE = "DGL_RUNNER_TOKEN"
MAX_VALUE_CHARS = 128 * 1024

Execute = Callable[[list[str], Path, dict[str, str]], tuple[int, str]]
"""Runs a command in a folder with these variables, and gives its exit code and output."""


class SetupError(Exception):
    """Commands cannot be given what they run in. The message says why."""


def inherited_variables(pass_env: Iterable[str]) -> dict[str, str]:
    """The few of the runner's own variables that a job may see."""
    return passed_variables([*system.INHERITED_VARIABLES, *pass_env]) | system.JOB_VARIABLES


def passed_variables(names: Iterable[str]) -> dict[str, str]:
    wanted = set(map(system.variable_name, names)) - {TOKEN_VARIABLE}
    return {name: os.environ[name] for name in sorted(wanted) if name in os.environ}


def _execute(argv: list[str], cwd: Path, variables: dict[str, str]) -> tuple[int, str]:
    done = subprocess.run(
        argv, cwd=cwd, env=variables, stdin=subprocess.DEVNULL, capture_output=True, errors="replace"
    )
    return done.returncode, done.stdout + done.stderr


def job_variables(
    workspace: Path,
    scratch: Path,
    python: str | None,
    inherited: Mapping[str, str],
    variables: Mapping[str, str],
    env: Sequence[tuple[str, str]],
    venv: bool | str,
    *,
    execute: Execute = _execute,
    venv_folder: Path | None = None,
) -> dict[str, str]:
    """The full environment of a job's commands. Raises `SetupError`.

    Each call makes a folder of its own in `scratch`, which holds `python` or the virtual environment.
    Where `python` is None, the commands run in an image, which has its own or none.
    `venv_folder` is a place for the virtual environment instead, and may hold one already.
    """
    given = {**inherited, **variables, "WORKSPACE": str(workspace.absolute())}
    result = {system.variable_name(name): value for name, value in given.items()}
    interpreter = find_interpreter(python) if python else Path("python3")
    if isinstance(venv, str):
        interpreter = _of_version(venv, python, inherited)
    # The same path in every job, since a cached build folder remembers where Python was.
    names = (scratch.absolute() / f"python-{number}" for number in itertools.count(1))
    folder = venv_folder or next(name for name in names if not os.path.lexists(name))
    is_made = folder.exists()
    if python:
        folder.mkdir(parents=True, exist_ok=True)
    first = []
    if venv and not is_made:
        code, output = execute([str(interpreter), "-m", "venv", str(folder)], scratch, dict(inherited))
        if code != 0:
            raise SetupError(f"{interpreter} could not make a virtual environment: {output.strip()[-1000:]}")
    if venv:
        result["VIRTUAL_ENV"] = str(folder)
        first = [folder / system.VENV_SCRIPTS]
    elif python:
        first = system.offer_python(folder, interpreter)
    result["PATH"] = os.pathsep.join([*map(str, first), result.get("PATH") or os.defpath])
    for name, value in env:
        result[system.variable_name(name)] = _expand(name, value, result)
    for name, value in result.items():
        if not name or "=" in name or "\0" in name + value:
            raise SetupError(f"The variable {name!r} cannot be set: it has a NUL, or no usable name.")
    return result


def _expand(name: str, value: str, known: Mapping[str, str]) -> str:
    try:
        return references.expand(value, lambda used: known.get(system.variable_name(used)), MAX_VALUE_CHARS)
    except ValueError as error:
        raise SetupError(f"The variable {name!r} cannot be set: {error}.") from None


def _of_version(version: str, python: str | None, inherited: Mapping[str, str]) -> Path:
    if python is None:
        return Path(f"python{version}")
    if (found := pythons.find(version, python, inherited)) is None:
        raise SetupError(
            f"`venv` asks for Python {version}, and there is no working `python{version}` on PATH."
        )
    return Path(found)


def find_interpreter(python: str) -> Path:
    """An absolute path with its links unresolved, since a venv's `python` is a link out of the venv."""
    found = shutil.which(python)
    if found is None:
        raise SetupError(f"The Python interpreter {python} does not exist or cannot be executed.")
    return Path(found).absolute()
