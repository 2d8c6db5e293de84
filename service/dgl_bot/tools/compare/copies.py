"""A disposable copy of a repository. It borrows the original's objects, and never writes there."""

import os
import re
import shutil
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path

from dgl_bot.git import GitError, git, git_bytes
from dgl_runner.measure.plan import MeasureError

_SUBMODULE = "160000"
_TO_REACH_REMOTES = re.compile(r"(remote|url|http|credential|lfs|filter\.lfs|submodule)\.|core\.sshcommand$")
_MISSED = re.compile(r"(?:No module named|cannot import name|No such file or directory:) '([^']+)'")
_LFS_POINTER = b"version https://git-lfs"


def make(source: Path, target: Path, sha: str, with_working_tree: bool, say: Callable[[str], None]) -> None:
    """With the submodules that `source` has checked out."""
    _borrow(source, target)
    _check_out(source, target, sha)
    if with_working_tree:
        _copy_working_tree(source, target)
    for (mode, commit, _), name in _entries(source if with_working_tree else target):
        if mode != _SUBMODULE:
            continue
        if (source / name / ".git").exists():
            commit = git(source / name, "rev-parse", "HEAD") if with_working_tree else commit
            make(source / name, target / name, commit, with_working_tree, say)
        else:
            say(
                f"The submodule {name} is not checked out. `git submodule update --init --recursive` gets it."
            )
        # Or a `git submodule update` in the set-up would undo an uncommitted change.
        git(target, "update-index", "--add", "--replace", "--cacheinfo", f"{_SUBMODULE},{commit},{name}")


def _entries(folder: Path) -> Iterator[tuple[list[str], str]]:
    """The index: each entry's fields, and its path."""
    for entry in git_bytes(folder, "ls-files", "-z", "--stage").split(b"\0")[:-1]:
        fields, _, name = os.fsdecode(entry).partition("\t")
        yield fields.split(), name


def _borrow(source: Path, target: Path) -> None:
    """Not a clone: its `origin` would be the original, which may itself lack history, blobs or LFS files."""
    target.mkdir(parents=True, exist_ok=True)
    object_format = git(source, "rev-parse", "--show-object-format")
    git(target, "init", "--quiet", "--template=", f"--object-format={object_format}")
    theirs, ours = source / git(source, "rev-parse", "--git-common-dir"), target / ".git"
    (ours / "objects/info/alternates").write_bytes(bytes(theirs.resolve() / "objects") + b"\n")
    if (theirs / "shallow").exists():
        shutil.copyfile(theirs / "shallow", ours / "shallow")
    with (ours / "config").open("ab") as config:
        for key, value in (*_settings(source), ("core.hooksPath", str(ours / "hooks"))):
            config.write(os.fsencode(_as_config(key, value)))
    # Tools such as setuptools-scm take the version from the tags.
    known = ("refs/heads", "refs/tags", "refs/remotes")
    listing = git_bytes(source, "for-each-ref", "--format=create %(refname) %(objectname)", *known)
    git(target, "update-ref", "--stdin", given=[listing])


def _settings(source: Path) -> Iterator[tuple[str, str]]:
    for entry in git_bytes(source, "config", "--local", "--includes", "--null", "--list").split(b"\0")[:-1]:
        key, has_value, value = os.fsdecode(entry).partition("\n")
        if key.startswith("remote.") and key.endswith(".url") and value.startswith("."):
            value = str((source / value).resolve())
        if _TO_REACH_REMOTES.match(key) and key != "lfs.storage":
            yield key, value if has_value else "true"


def _as_config(key: str, value: str) -> str:
    """Written to the file, since a value may be a token, which a command line would show."""

    def quoted(text: str) -> str:
        return '"{}"'.format(re.sub(r'["\\]', r"\\\g<0>", text).replace("\n", r"\n"))

    section, _, rest = key.partition(".")
    subsection, has_one, name = rest.rpartition(".")
    return f"[{section}{f' {quoted(subsection)}' if has_one else ''}]\n\t{name} = {quoted(value)}\n"


def _check_out(source: Path, target: Path, sha: str) -> None:
    """What the original lacks is fetched from its remote, with the user's own credential helpers."""
    own = {name: value for name, value in os.environ.items() if name.startswith("GIT_CONFIG_")}
    env, trouble = {"GIT_CONFIG_COUNT": "0"} | own, ""
    try:
        git(target, "cat-file", "-e", sha, env=env)
    except GitError:
        with suppress(GitError):  # a submodule's other commit; the checkout says that it is missing
            git(target, "fetch", "--quiet", "--no-tags", "--no-recurse-submodules", "origin", sha, env=env)
    try:
        git(target, "checkout", "--quiet", "--no-recurse-submodules", "--detach", sha, env=env)
        # git exits with 0 when it could not fetch a blob.
        if missing := git(target, "ls-files", "--deleted").partition("\n")[0]:
            trouble = f"it lacks {missing}"
    except GitError as error:
        trouble = str(error)
    if trouble:
        remedy = f"git fetch --refetch --no-filter origin {sha}"
        if "lfs" in trouble.lower():
            remedy = f"git lfs fetch origin {sha}"
        raise MeasureError(f"Commit {sha[:10]} cannot be checked out. Run `{remedy}` in {source}.\n{trouble}")


def _copy_working_tree(source: Path, target: Path) -> None:
    """What git tracks or would track, as it is now. What a sparse checkout leaves out stays as committed."""
    listing = git_bytes(source, "ls-files", "-z", "-t", "--cached", "--others", "--exclude-standard")
    tags = {os.fsdecode(entry[2:]): entry[:1] for entry in listing.split(b"\0")[:-1]}
    present = {name for name in tags if (source / name).is_symlink() or (source / name).is_file()}
    for (mode, _, _), name in _entries(target):
        if name not in present and tags.get(name) != b"S" and mode != _SUBMODULE:
            (target / name).unlink()
    for name in sorted(present):
        path = target / name
        if not present.isdisjoint(parent.as_posix() for parent in Path(name).parents):
            continue  # its folder has become a link
        if path.is_file() and _is_lfs_pointer(source / name):
            continue  # the base has the content too
        if path.is_dir() and not path.is_symlink():
            shutil.rmtree(path)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.unlink(missing_ok=True)
        shutil.copy(source / name, path, follow_symlinks=False)


def _is_lfs_pointer(path: Path) -> bool:
    if path.is_symlink():
        return False
    with path.open("rb") as file:
        return file.read(len(_LFS_POINTER)) == _LFS_POINTER


def ignored_files_named(root: Path, messages: list[str]) -> list[str]:
    """Of the files that no copy has because git ignores them, those that an error seems to miss."""
    missed = " ".join(name for message in messages for name in _MISSED.findall(message))
    words = set(re.findall(r"[\w-]+", missed))
    if not words:
        return []
    listing = git(root, "ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--directory")
    names = listing.split("\0")[:-1]
    return [
        name for name in names if Path(name).name.partition(".")[0] in words and not name.endswith(".pyc")
    ]
