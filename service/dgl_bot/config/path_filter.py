"""A stage's `paths`: which changed files call for it."""

import re
from typing import Annotated, Any

import re2
from pathspec import PathSpec
from pydantic import AfterValidator

from dgl_bot.config.fields import Texts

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


def _anchored(patterns: list[str]) -> list[str]:
    return [pattern.removeprefix(".") if pattern.startswith("./") else pattern for pattern in patterns]


Patterns = Annotated[Texts, AfterValidator(_anchored)]
