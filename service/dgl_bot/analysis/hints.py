"""Opt-in advice on the shape of a pull request."""

import re
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass

from pathspec import GitIgnoreSpec

from dgl_bot.config.settings import Hint
from dgl_bot.forges.protocol import PullRequest
from dgl_bot.mirrors.mirror import MergeError, Mirror

MAX_CORE_LINES = 200
_CATEGORY = re.compile(r"\s*(?:(?:wip|draft):\s*|\[(?:wip|draft)\]\s*)*+\[\s*[^\]\s][^\]]*\]", re.IGNORECASE)
_NOT_CORE = GitIgnoreSpec.from_lines(
    ["test/", "tests/", "test_*", "*_test.*", "doc/", "docs/", "*.md", "*.rst", "example/", "examples/"]
)


@dataclass(frozen=True)
class Hints:
    no_category: bool = False
    too_many_lines: int = 0


def find_hints(wanted: Collection[Hint], pull: PullRequest, mirror: Mirror) -> Hints:
    lines = 0
    if "size" in wanted and (tip := mirror.tip(pull.base_ref)):
        with suppress(MergeError):
            changed = mirror.changed_lines(mirror.fork_point(tip, pull.head_sha), pull.head_sha)
            lines = sum(count for name, count in changed.items() if not _NOT_CORE.match_file(name.lower()))
    return Hints(
        "title" in wanted and not _CATEGORY.match(pull.title), lines if lines > MAX_CORE_LINES else 0
    )
