"""Which two states are compared."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from dgl_bot.git import GitError, git, refs
from dgl_bot.text.spelling import suggestion
from dgl_runner.measure.plan import MeasureError
from dgl_runner.text import count

_NO_FETCH = {"GIT_ALLOW_PROTOCOL": "none"}
"""A partial clone would fetch a commit that it lacks."""
_UNSHALLOW = "`git fetch --unshallow`"


@dataclass(frozen=True)
class Revisions:
    base: str
    head: str
    base_name: str
    """As it was given."""
    with_working_tree: bool = False
    """The head has its uncommitted changes."""


def resolve(root: Path, base: str, head: str | None, say: Callable[[str], None]) -> Revisions:
    """`A..B` is `A B`. `A...B` holds B against its merge base with A, as in `git diff`."""
    if head is not None:
        return Revisions(_commit(root, base), _commit(root, head), base)
    dots = "..." if "..." in base else ".."
    first, is_range, second = base.partition(dots)
    first, second = first or "HEAD", second or "HEAD"
    tip, sha = _commit(root, first if is_range else base), _commit(root, second)
    if is_range and dots == "..":
        return Revisions(tip, sha, first)
    # In the middle of a merge, the working tree descends from both of its parents.
    heads = [sha]
    if not is_range and (merging := _find(root, "MERGE_HEAD")):
        heads.append(merging)
    return Revisions(_merge_base(root, first, tip, heads, say), sha, first, not is_range)


def has_uncommitted(root: Path, sides: Revisions) -> bool:
    changes = ("status", "--porcelain", "--untracked-files=normal")
    return sides.with_working_tree and bool(git(root, *changes, env={"GIT_OPTIONAL_LOCKS": "0"}))


def _merge_base(root: Path, name: str, tip: str, heads: list[str], say: Callable[[str], None]) -> str:
    try:
        shared = git(root, "merge-base", tip, *heads)
    except GitError as error:
        if error.code != 1:
            raise
        if not _is_shallow(root):
            raise MeasureError(
                f"`{name}` shares no history with the head. `compare {name} HEAD` compares them as they are."
            ) from None
        say(f"The base is {name} itself: this shallow clone lacks the merge base. {_UNSHALLOW} gets it.")
        return tip
    if shared != tip:
        ahead = count(int(git(root, "rev-list", "--count", f"{shared}..{tip}")), "commit")
        say(f"{name} has moved on by {ahead}. The base is the merge base, {shared[:10]}.")
    return shared


def _find(root: Path, name: str) -> str | None:
    with suppress(GitError):
        return git(root, "rev-parse", "--verify", "--end-of-options", f"{name}^{{commit}}", env=_NO_FETCH)
    return None


def _commit(root: Path, name: str) -> str:
    """A branch goes before a tag of its name, as in a `run` comment."""
    for candidate in (f"refs/heads/{name}", name, f"origin/{name}"):
        if sha := _find(root, candidate):
            return sha
    known = (ref for kind in ("heads", "tags", "remotes") for ref in refs(root, f"refs/{kind}/"))
    message = f"There is no branch, tag or commit `{name}`{suggestion(name, known)}"
    if _is_shallow(root):
        fetch = 'git fetch --unshallow origin "+refs/heads/*:refs/remotes/origin/*"'
        message += f" This clone is shallow: `{fetch}` gets the rest."
    raise MeasureError(message)


def _is_shallow(root: Path) -> bool:
    return git(root, "rev-parse", "--is-shallow-repository") == "true"
