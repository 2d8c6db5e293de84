"""Turns an item of `setup` or `run` into a file, and into the command that runs it."""

import re
import secrets
from pathlib import Path, PureWindowsPath
from typing import NamedTuple

from dgl_runner import system
from dgl_runner.workspace.variables import SetupError


class _Recipe(NamedTuple):
    name: str = "script"
    options: tuple[str, ...] = ()
    before: str = ""
    after: str = ""
    newline: str = "\n"


# With CRLF, as cmd loses its place among labels otherwise.
_CMD = _Recipe(
    "script.cmd", ("/d", "/c", "call"), "@echo off\nchcp 65001 >nul\n", "\nexit %errorlevel%\n", "\r\n"
)
# Without a byte order mark, Windows PowerShell reads a file in the ANSI code page. Left to itself, it goes on
# after an error, exits with 0 whatever the last program did, and writes UTF-16 for `>`.
_POWERSHELL = _Recipe(
    "script.ps1",
    ("-NoLogo", "-NoProfile", "-NonInteractive", "-ExecutionPolicy", "Bypass", "-File"),
    "\ufeff$ErrorActionPreference = 'Stop'; [Console]::OutputEncoding = [Text.UTF8Encoding]::new(); "
    "$PSDefaultParameterValues['Out-File:Encoding'] = 'utf8'; "
    "$PSNativeCommandUseErrorActionPreference = $true; ",
    "\nif (Test-Path variable:LASTEXITCODE) { exit $LASTEXITCODE }\n",
)
# Without `pipefail`, a program that fails in front of `| tee` passes.
_WITH_PIPEFAIL = _Recipe(before="set -o pipefail; ")
_RECIPES = {"cmd": _CMD, "powershell": _POWERSHELL, "pwsh": _POWERSHELL}
_RECIPES |= dict.fromkeys(("bash", "zsh", "ksh"), _WITH_PIPEFAIL)
_PLAIN_SHELLS = ("sh", "dash", "ash")
# Debian's `sh` lacks it before Debian 13. bash then stands in, with the same `echo`.
_FINDING_PIPEFAIL = (
    'if (set -o pipefail) 2>/dev/null; then exec "$0" -o pipefail "$@"; fi; '
    'command -v bash >/dev/null && exec bash --posix -O xpg_echo -o pipefail "$@"; '
    'echo "A pipe needs bash, or a $0 with pipefail. Otherwise a failure in it would be lost." >&2; exit 2'
)
_PIPE = re.compile(r"(?<!\|)\|(?!\|)")
_CMD_REMARK = re.compile(r"@?(rem\b|::|$)", re.IGNORECASE)


def shell_command(script: str, shell: str | None, folder: Path) -> list[str]:
    """The argv that runs `script`, which is saved in `folder`. Raises `SetupError`."""
    try:
        program = system.split_command(shell or "") or system.split_command(system.DEFAULT_SHELL)
    except ValueError as error:
        raise SetupError(f"The shell {shell!r} cannot be read: {error}.") from error
    names = [PureWindowsPath(word).stem.lower() for word in program]
    # Another program may start the shell, as `env bash` and `conda run -n test bash` do.
    at = next((at for at, name in enumerate(names) if name in (*_RECIPES, *_PLAIN_SHELLS)), 0)
    recipe = _RECIPES.get(name := names[at], _Recipe())
    if recipe is _CMD:
        _check_is_one_line(script)
    elif recipe is _WITH_PIPEFAIL or name in _PLAIN_SHELLS:
        if not re.search(r"(^| )\+(\w*e|o errexit)", " ".join(program[at + 1 :])):  # asks to go on
            recipe = recipe._replace(before=f"set -e; {recipe.before}")
        if name in _PLAIN_SHELLS and _PIPE.search(script):
            program = [*program[: at + 1], "-c", _FINDING_PIPEFAIL, *program[at:]]
    # A folder of its own, because Python puts a script's folder on its import path.
    path = folder.absolute() / f"run-{secrets.token_hex(4)}" / recipe.name
    path.parent.mkdir(parents=True)
    text = recipe.before + script.replace("\r\n", "\n") + "\n" + recipe.after
    path.write_text(text, encoding="utf-8", newline=recipe.newline)
    return [*program, *recipe.options, str(path)]


def _check_is_one_line(script: str) -> None:
    lines = re.sub(r"\^\r?\n", "", script).splitlines()
    if sum(not _CMD_REMARK.match(line.strip()) for line in lines) > 1:
        raise SetupError(
            "`cmd` goes on after a line that fails, so it takes one line for each item. "
            "Make a list of them, or use `shell: powershell`."
        )
