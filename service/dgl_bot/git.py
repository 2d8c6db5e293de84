"""Running git, in the repository whose top is the given folder and in no other."""

import errno
import os
import re
import shutil
import subprocess
import tempfile
import threading
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import IO

LEAST_VERSION = (2, 38)
"""The first that merges without a working tree."""
_TIMEOUT = 30 * 60
_LOCATING = {
    *("GIT_DIR", "GIT_COMMON_DIR", "GIT_WORK_TREE", "GIT_IMPLICIT_WORK_TREE", "GIT_PREFIX", "GIT_INDEX_FILE"),
    *("GIT_OBJECT_DIRECTORY", "GIT_ALTERNATE_OBJECT_DIRECTORIES", "GIT_QUARANTINE_PATH", "GIT_NAMESPACE"),
    *("GIT_CONFIG", "GIT_SHALLOW_FILE", "GIT_GRAFT_FILE"),
}
_ALWAYS = {
    "credential.helper": "",
    "core.hooksPath": os.devnull,
    "http.lowSpeedLimit": "1",
    "http.lowSpeedTime": "60",
}


class GitError(Exception):
    def __init__(self, message: str, code: int | None = None, output: bytes = b"", said: str = "") -> None:
        super().__init__(message)
        self.code = code
        self.output = output
        self.is_an_answer = code == 1 and bool(output or not said)
        """git looked and says no, as to a merge that conflicts. Otherwise it could not look."""


def variables_of_no_repository() -> dict[str, str]:
    """This process's, without those by which a hook points every git at its own repository."""
    return {name: value for name, value in os.environ.items() if name not in _LOCATING}


def git_environment(config: Mapping[str, str]) -> dict[str, str]:
    """Settings travel in the environment, so that a token is never in a command line or a file."""
    env = variables_of_no_repository()
    config = {**_ALWAYS, **config}
    for index, (key, value) in enumerate(config.items()):
        env |= {f"GIT_CONFIG_KEY_{index}": key, f"GIT_CONFIG_VALUE_{index}": value}
    return env | {"GIT_CONFIG_COUNT": str(len(config)), "GIT_TERMINAL_PROMPT": "0", "LC_ALL": "C"}


def _environment(folder: Path, args: Sequence[str], config: Mapping[str, str] | None) -> dict[str, str]:
    """Names the repository outright. From a damaged one, git would search the folders above for another."""
    env = git_environment(config or {})
    if args[0] not in ("init", "clone"):
        env["GIT_DIR"] = ".git" if os.path.lexists(folder / ".git") else "."
    return env


def _run(
    folder: Path,
    args: Sequence[str],
    env: Mapping[str, str],
    given: Iterable[bytes] | None,
    output: IO[bytes] | int = subprocess.PIPE,
) -> bytes:
    with ExitStack() as stack:
        stdin: IO[bytes] | int = subprocess.DEVNULL
        if given is not None:
            stdin = stack.enter_context(tempfile.TemporaryFile(dir=folder))
            stdin.writelines(given)
            stdin.seek(0)
        try:
            command = ["git", "-C", str(folder), *args]
            done = subprocess.run(
                command, env=env, stdin=stdin, stdout=output, stderr=subprocess.PIPE, timeout=_TIMEOUT
            )
        except FileNotFoundError:
            raise GitError("git is not installed, or not on PATH") from None
        except subprocess.TimeoutExpired:
            raise GitError(f"git {args[0]} took more than {_TIMEOUT // 60} minutes") from None
    if done.returncode:
        cause = done.stderr.decode(errors="replace").strip()[-500:]
        if os.strerror(errno.ENOSPC) in cause or _is_full(folder):
            # No GitError, which could be taken for a conflict, or for a commit that does not exist.
            raise OSError(errno.ENOSPC, f"The disk is full, and git {args[0]} failed: {cause}")
        raise GitError(f"git {args[0]} failed: {cause}", done.returncode, done.stdout, cause)
    return done.stdout


def _is_full(folder: Path) -> bool:
    """git does not always say so. A read-only file system has no room either, and git needs none there."""
    with suppress(OSError):
        return shutil.disk_usage(folder).free < 2**16 and os.access(folder, os.W_OK)
    return False


def git_bytes(folder: Path, *args: str, given: Iterable[bytes] | None = None) -> bytes:
    return _run(folder, args, _environment(folder, args, None), given)


def ask_around(folder: Path, *options: str) -> str:
    """What `git rev-parse` says of the repository that a folder is in, which may lie further up."""
    return (
        _run(folder, ("rev-parse", *options), git_environment({}), None).decode(errors="replace").rstrip("\n")
    )


def git(
    folder: Path,
    *args: str,
    config: Mapping[str, str] | None = None,
    env: Mapping[str, str] | None = None,
    given: Iterable[bytes] | None = None,
) -> str:
    """`given` is its standard input."""
    output = _run(folder, args, {**_environment(folder, args, config), **(env or {})}, given)
    return output.decode(errors="replace").rstrip("\n")


def git_stream(folder: Path, *args: str, given: Iterable[bytes] | None = None) -> Iterator[bytes]:
    """For more output than memory should hold."""
    with tempfile.TemporaryFile(dir=folder) as output:
        _run(folder, args, _environment(folder, args, None), given, output)
        output.seek(0)
        while piece := output.read(2**20):
            yield piece


@contextmanager
def git_pipe(
    folder: Path,
    *args: str,
    config: Mapping[str, str] | None = None,
    env: Mapping[str, str] | None = None,
    given: Iterable[bytes] = (),
) -> Iterator[IO[bytes]]:
    """Its output while it runs. Raises `GitError` on leaving, if it failed."""
    with tempfile.TemporaryFile() as stdin, tempfile.TemporaryFile() as errors:
        stdin.writelines(given)
        stdin.seek(0)
        with subprocess.Popen(
            ["git", "-C", str(folder), *args],
            env={**_environment(folder, args, config), **(env or {})},
            stdin=stdin,
            stdout=subprocess.PIPE,
            stderr=errors,
        ) as process:
            assert process.stdout
            watchdog = threading.Timer(_TIMEOUT, process.kill)
            watchdog.daemon = True
            watchdog.start()
            try:
                yield process.stdout
                code = process.wait()
            finally:
                watchdog.cancel()
                process.kill()
        if code:
            errors.seek(0)
            raise GitError(
                f"git {args[0]} failed: {errors.read(1000).decode(errors='replace').strip()}", code
            )


def checked_version() -> str:
    """Raises `GitError` if git is missing, or too old for the service."""
    version = git(Path.cwd(), "version")
    if tuple(map(int, re.findall(r"\d+", version)[:2])) < LEAST_VERSION:
        raise GitError("{} is too old: the service needs {}.{} to merge".format(version, *LEAST_VERSION))
    return version


def refs(folder: Path, prefix: str, below: str = "") -> dict[str, str]:
    """The commits of the refs below a prefix such as `refs/heads/`, by their short names.

    `below` narrows the search to a name, and those under it.
    """
    fields = "%(refname) %(objecttype) %(objectname) %(*objecttype) %(*objectname)"
    listing = git(folder, "for-each-ref", f"--format={fields}", prefix + below)
    rows = (line.rstrip(" ").split(" ") for line in listing.split("\n") if line)
    return {row[0].removeprefix(prefix): row[-1] for row in rows if row[-2] == "commit"}
