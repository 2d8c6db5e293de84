"""Lets a trusted job fetch LFS files and submodules where `origin` is a repository on this machine."""

import subprocess
from pathlib import Path

from dgl_runner.jobs.job import Job

VARIABLES = {
    "GIT_CONFIG_COUNT": "1",
    "GIT_CONFIG_KEY_0": "protocol.file.allow",
    "GIT_CONFIG_VALUE_0": "always",
}
"""git clones no submodule from a path without that, and ignores it in the checkout's own settings."""
HOME_SETTINGS = "[safe]\n\tdirectory = *\n"
"""The repositories may be another user's. git ignores this one in the variables."""


def repositories(job: Job) -> list[Path]:
    """Their git folders alone, since a working copy may hold anything.

    The submodules are those set up in `origin` itself. A commit's `.gitmodules` could name any path.
    """
    found: list[Path] = []
    pending = [job.assignment.source.origin] if job.assignment.trusted else []
    while pending:
        folder = _git_folder(Path(pending.pop().removeprefix("file://")))
        is_hidden = folder and any(
            folder.resolve().is_relative_to(path.resolve()) for path in job.host.hidden
        )
        if folder and not is_hidden and folder not in found:
            found.append(folder)
            pending += _submodule_urls(folder)
    return found


def _git_folder(path: Path) -> Path | None:
    try:
        folders = (path / ".git", path) if path.is_absolute() else ()
        return next(
            (each for each in folders if (each / "HEAD").is_file() and (each / "objects").is_dir()), None
        )
    except OSError:
        return None


def _submodule_urls(folder: Path) -> list[str]:
    command = [
        "git",
        "config",
        "--null",
        f"--file={folder / 'config'}",
        "--get-regexp",
        r"^submodule\..*\.url$",
    ]
    try:
        listed = subprocess.run(
            command, cwd=folder.anchor, capture_output=True, errors="surrogateescape"
        ).stdout
    except OSError:  # There is no git.
        return []
    return [entry.partition("\n")[2] for entry in listed.split("\0")]
