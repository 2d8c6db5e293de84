"""Running git."""

import os
import subprocess
from collections.abc import Mapping
from pathlib import Path

_TIMEOUT = 30 * 60
# These would point git at another repository when the command is run from a hook.
_LOCATING = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_OBJECT_DIRECTORY", "GIT_NAMESPACE")
_ALWAYS = {
    "credential.helper": "",
    "core.hooksPath": os.devnull,
    "http.lowSpeedLimit": "1",
    "http.lowSpeedTime": "60",
}


class GitError(Exception):
    def __init__(self, message: str, code: int | None = None, output: bytes = b"") -> None:
        super().__init__(message)
        self.code = code
        self.output = output


def git_environment(config: Mapping[str, str]) -> dict[str, str]:
    """Settings travel in the environment, so that a token is never in a command line or a file."""
    env = {name: value for name, value in os.environ.items() if name not in _LOCATING}
    config = {**_ALWAYS, **config}
    for index, (key, value) in enumerate(config.items()):
        env |= {f"GIT_CONFIG_KEY_{index}": key, f"GIT_CONFIG_VALUE_{index}": value}
    return env | {"GIT_CONFIG_COUNT": str(len(config)), "GIT_TERMINAL_PROMPT": "0", "LC_ALL": "C"}


def git_bytes(
    folder: Path, *args: str, config: Mapping[str, str] | None = None, env: Mapping[str, str] | None = None
) -> bytes:
    try:
        done = subprocess.run(
            ["git", "-C", str(folder), *args],
            env={**git_environment(config or {}), **(env or {})},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=_TIMEOUT,
        )
    except FileNotFoundError:
        raise GitError("git is not installed, or not on PATH") from None
    except subprocess.TimeoutExpired:
        raise GitError(f"git {args[0]} took more than {_TIMEOUT // 60} minutes") from None
    if done.returncode:
        cause = done.stderr.decode(errors="replace").strip()[-500:]
        raise GitError(f"git {args[0]} failed: {cause}", done.returncode, done.stdout)
    return done.stdout


def git(
    folder: Path, *args: str, config: Mapping[str, str] | None = None, env: Mapping[str, str] | None = None
) -> str:
    return git_bytes(folder, *args, config=config, env=env).decode(errors="replace").rstrip("\n")


def refs(folder: Path, prefix: str) -> dict[str, str]:
    """The commits of the refs below a prefix such as `refs/heads/`, by their short names."""
    fields = "%(refname) %(objecttype) %(objectname) %(*objecttype) %(*objectname)"
    listing = git(folder, "for-each-ref", f"--format={fields}", prefix)
    rows = (line.rstrip(" ").split(" ") for line in listing.split("\n") if line)
    return {row[0].removeprefix(prefix): row[-1] for row in rows if row[-2] == "commit"}
