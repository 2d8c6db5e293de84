"""A stage's `paths`: which changed files call for it."""

import re
from collections.abc import Collection, Sequence
from typing import Annotated, Any

import re2
from pathspec import PathSpec
from pydantic import AfterValidator

from dgl_bot.config.globs import of_files
from dgl_bot.config.lists import Items, each_to_several

MAX_PATTERNS = 5000
MAX_PATTERN_CHARS = 100_000


def path_filter(patterns: list[str]) -> PathSpec[Any]:
    """The last pattern that matches a file decides. git itself would not let `!docs/` overrule `*`."""
    only_exceptions = all(pattern.startswith("!") for pattern in patterns)
    lines = ["*", *patterns] if only_exceptions else patterns
    try:
        # On RE2, since an outsider names the files.
        return PathSpec.from_lines("gitignore", lines, backend="re2")
    except (re.error, re2.error, ValueError) as error:
        raise ValueError(
            f"a pattern is not valid, or they are too many for one stage: {error!s:.200}"
        ) from None


def is_touched(patterns: list[str], files: Collection[str], submodules: Collection[str]) -> bool:
    """A submodule that moved counts as a change to everything below it."""
    return any(path_filter(patterns).match_files({*files} - {*submodules})) or any(
        _reaches_into(patterns, each) for each in submodules
    )


def _reaches_into(patterns: Sequence[str], folder: str) -> bool:
    for pattern in reversed(patterns):
        own = pattern.removeprefix("!")
        if own == pattern and _may_lie_below(own, folder):
            return True
        if own != pattern and path_filter([own]).match_file(f"{folder}/\1"):  # It leaves all of it out.
            return False
    return all(pattern.startswith("!") for pattern in patterns)


def _may_lie_below(pattern: str, folder: str) -> bool:
    if "/" not in pattern.rstrip("/"):
        return True
    parts, depth = pattern.strip("/").split("/"), folder.count("/") + 1
    start = parts[: min(depth, parts.index("**")) if "**" in parts else depth]
    return not start or path_filter(["/" + "/".join(start)]).match_file(f"{folder}/\1")


def idle(patterns: Sequence[str], files: Collection[str], submodules: Collection[str]) -> list[str]:
    """Those that match no file."""
    return [
        each
        for each in patterns
        if not is_touched([each.removeprefix("!")], files, submodules if "/" in each.strip("/") else ())
    ]


def _as_in_gitignore(given: str) -> list[str]:
    # Before a letter or a star, a backslash is that of Windows.
    pattern = re.sub(r"\\(?=[\w*]|$)", "/", given.strip())
    if not pattern.lstrip("!"):
        raise ValueError("a pattern is empty")
    found = of_files(re.sub(r"^(!?)\.$", r"\1./", pattern))
    # A stage that is skipped looks like one that passed, so a doubt is not left to chance.
    if any(re.search(r"\s", re.sub(r"\[[^]]*\]|\\ ", "", each)) for each in found):
        listed = ", ".join(f"'{each}'" for each in pattern[:200].split())
        raise ValueError(f"this looks like several patterns; write [{listed}]. In one name, write `[ ]`")
    return [
        re.sub(r"^(!?)\./", r"\1/", each) if each.lstrip("!") != "./" else each.replace("./", "*")
        for each in found
    ]


Patterns = Annotated[list[str], AfterValidator(each_to_several(_as_in_gitignore)), Items]
