"""The one way in which patterns are read: of files, and of branches and tags.

Other tools' spellings are rewritten where they have one meaning, and refused where they may have another.
"""

import re
from collections.abc import Sequence
from fnmatch import fnmatchcase
from functools import partial
from pathlib import PurePosixPath, PureWindowsPath
from typing import Annotated

from pydantic import AfterValidator

from dgl_bot.config.lists import Items, Words, each_to_several

MAX_CHOICES = 100
MAX_CHARS = 4096
_BRACES = re.compile(r"\{([^{},]*,[^{}]*)\}")
_WORKSPACE = re.compile(r"^(?:\$\{WORKSPACE\}|\$WORKSPACE)(?:[/\\]|$)")
_ELSEWHERE = re.compile(r"\$\{|(?:^|/)\$[A-Za-z_]+(?:/|$)|^~(?:/|$)|^%\w+%")
_SEVERAL = re.compile(r"[/*]\s+\S|\s[!*]|\.\w+\s+\S*[/*.]|;")
_LIKE_A_REGEX = re.compile(r"^\^|\$$|\\\.|\]\+|\||\w/\.\*$")
_TO_CACHE = (
    "To keep a folder outside it, point its tool at the cache, as in `env: {HF_HOME: '${DGL_CACHE_DIR}/hf'}`"
)


def _choices(pattern: str) -> list[str]:
    """`*.{py,cc}` is two patterns."""
    if len(pattern) > MAX_CHARS:
        raise ValueError(f"a pattern has at most {MAX_CHARS:,} characters")
    done, waiting = [], [pattern]
    while waiting:
        if found := _BRACES.search(text := waiting.pop(0)):
            waiting += [
                text[: found.start()] + each.strip() + text[found.end() :] for each in found[1].split(",")
            ]
        else:
            done.append(text)
        if len(done) + len(waiting) > MAX_CHOICES:
            raise ValueError(f"the braces of one pattern may stand for at most {MAX_CHOICES} patterns")
    return list(dict.fromkeys(done))


def _refuse_lookalikes(pattern: str) -> None:
    plain = re.sub(r"\[[^]]*\](?!\+)", "_", pattern)
    if _LIKE_A_REGEX.search(plain):
        raise ValueError(f"`{pattern[:80]}` looks like a regular expression; in a glob, `*` is any text")
    if {plain[:1], plain[-1:]} & {"'", '"'}:
        raise ValueError(f"`{pattern[:80]}` still has its quotes; write a list as ['a', 'b']")
    if "," in plain or _SEVERAL.search(plain):
        listed = ", ".join(f"'{each}'" for each in re.split(r"[,;\s]+", pattern[:200]))
        raise ValueError(
            f"this looks like several patterns; write [{listed}]. In one name, write `[,]`, `[;]` or `[ ]`"
        )


def _segment(part: str) -> str:
    """`**.py`, as Actions has it, is such a file at any depth."""
    if "**" not in part or part == "**":
        return part
    if "**" in part.strip("*"):
        raise ValueError(
            f"`**` stands for folders, so it needs its own slashes, as in `a*/**/*b`: see `{part[:40]}`"
        )
    return "**/" * part.startswith("**") + re.sub(r"\*+", "*", part)


def of_files(given: str) -> list[str]:
    """Each may start with `!`, and with `/` where it is tied to the top."""
    sign, pattern = "!" * given.startswith("!"), given.removeprefix("!").strip()
    pattern = _WORKSPACE.sub("./", pattern)
    if _ELSEWHERE.search(pattern):
        raise ValueError(
            f"a path starts at the workspace, and takes no `~` and no variable but a matrix's. {_TO_CACHE}"
        )
    found = []
    for choice in _choices(pattern):
        _refuse_lookalikes(choice)
        found.append(sign + "/".join(map(_segment, choice.split("/"))))
    return found


def inside_checkout(path: str) -> str:
    portable = _WORKSPACE.sub("./", path).replace("\\", "/")
    if (
        not path
        or PureWindowsPath(path).anchor
        or ".." in PurePosixPath(portable).parts
        or _ELSEWHERE.search(portable)
    ):
        raise ValueError("expected a path from the repository's root, without `..` or a variable")
    return portable


def _of_workspace(given: str) -> list[str]:
    found = of_files(given.replace("\\", "/"))
    return ["!" * each.startswith("!") + inside_checkout(each.removeprefix("!")) for each in found]


def _takes_something(patterns: list[str]) -> list[str]:
    if patterns and all(each.startswith("!") for each in patterns):
        raise ValueError("`!` leaves out of what an earlier pattern has taken, and there is none")
    return patterns


def _of_refs(kind: str, given: str) -> list[str]:
    sign, pattern = "!" * given.startswith("!"), given.removeprefix("!").removeprefix(f"refs/{kind}/")
    if pattern.startswith("refs/"):
        raise ValueError("write a branch under `branches` and a tag under `tags`, without `refs/`")
    if not pattern or "${" in pattern:
        raise ValueError("expected a name, or a pattern such as release/*")
    for choice in (found := _choices(pattern)):
        _refuse_lookalikes(choice)
    return [sign + choice for choice in found]


def has_ref(patterns: Sequence[str], name: str) -> bool:
    """The last pattern that matches decides. `*` stands for any text, slashes included."""
    matching = (each for each in reversed(patterns) if fnmatchcase(name, each.removeprefix("!")))
    return not next(matching, "!").startswith("!")


Files = Annotated[
    list[str], AfterValidator(each_to_several(_of_workspace)), AfterValidator(_takes_something), Items
]
_Refs = Annotated[list[str], Words]
Branches = Annotated[
    _Refs, AfterValidator(each_to_several(partial(_of_refs, "heads"))), AfterValidator(_takes_something)
]
Tags = Annotated[
    _Refs, AfterValidator(each_to_several(partial(_of_refs, "tags"))), AfterValidator(_takes_something)
]
