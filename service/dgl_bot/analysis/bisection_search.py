"""The search for the commit that caused a slowdown. Pure.

Each step compares the head with one earlier commit, so every step runs the same benchmark files.
"""

import math
from collections.abc import Mapping, Sequence
from typing import Literal, TypedDict

from dgl_bot.store.models import BenchmarkRecord

Mark = Literal["good", "bad", "broken", "unsure"]
"""`good` comes before the slowdown, and `bad` has it. The other two are stepped over."""


class Commit(TypedDict):
    sha: str
    tree: str
    parents: list[str]
    subject: str


class Search:
    def __init__(self, commits: Sequence[Commit], marks: Mapping[str, Mark]) -> None:
        """`commits` has parents before their children, and ends with the head."""
        self._commits, self._marks = commits, marks
        # Sets of commits are bit masks.
        self._ancestors: dict[str, int] = {}
        for index, commit in enumerate(commits):
            self._ancestors[commit["sha"]] = 1 << index
            for parent in commit["parents"]:
                self._ancestors[commit["sha"]] |= self._ancestors.get(parent, 0)
        self._open = self._ancestors[commits[-1]["sha"]]
        for sha, mark in marks.items():
            if mark == "bad":
                self._open &= self._ancestors[sha]
            elif mark == "good":
                self._open &= ~self._ancestors[sha]

    @property
    def suspects(self) -> list[Commit]:
        return [commit for index, commit in enumerate(self._commits) if self._open >> index & 1]

    def next(self) -> Commit | None:
        """The one that best halves the suspects, away from any stepped over: breakage comes in runs."""
        *earlier, _ = suspects = self.suspects
        behind = {c["sha"]: (self._ancestors[c["sha"]] & self._open).bit_count() for c in earlier}
        avoided = [count for sha, count in behind.items() if sha in self._marks]

        def worth(commit: Commit) -> int:
            count = behind[commit["sha"]]
            return min(count, len(suspects) - count, *(abs(count - other) for other in avoided))

        return max((c for c in earlier if c["sha"] not in self._marks), key=worth, default=None)


def judge(whole: BenchmarkRecord, step: BenchmarkRecord | None, same_machine: bool) -> Mark:
    """`whole` compared the head with the base, and `step` compared it with the commit in question."""
    if step is None or step.verdict not in ("slower", "faster", "unchanged", "inconclusive"):
        return "broken"
    figures = [whole.ratio, step.ratio, step.low, step.high]
    logs = [math.log(figure) for figure in figures if figure and figure > 0]
    # On other hardware the same slowdown has another size.
    if len(logs) < len(figures) or not same_machine:
        return "good" if step.verdict == "slower" else "unsure" if step.verdict == "inconclusive" else "bad"
    # As shares of the whole slowdown: 1 if all of it came after the commit, and 0 if none did.
    share, *bounds = (log / logs[0] for log in logs[1:])
    if share > 0.5:
        return "good" if min(bounds) > 0 else "unsure"
    return "bad" if max(bounds) < 1 else "unsure"
