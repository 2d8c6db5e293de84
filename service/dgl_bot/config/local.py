"""The `path` of a repository on the local forge."""

from pathlib import Path

from dgl_bot.git import GitError, ask_around


def unusable(path: Path) -> str | None:
    """Why the local forge cannot serve a path."""
    try:
        facts = ask_around(path, "--is-shallow-repository", "--show-object-format", "--show-prefix")
    except GitError as error:
        return f"{path} is not a git repository that can be read: {error}"
    shallow, hashes, *inside = facts.split("\n")
    if inside:
        return f"{path} is a folder inside a repository; `path` must be the repository's top"
    if shallow == "true":
        return f"{path} is a shallow clone; run `git fetch --unshallow` there"
    return None if hashes == "sha1" else f"{path} uses {hashes}, and only SHA-1 repositories are supported"
