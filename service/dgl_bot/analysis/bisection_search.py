"""The search for the commits that caused a slowdown. Pure.

Each step compares the head with one earlier commit, so every step runs the same benchmark files. Once a
commit is found, its part is taken off all readings that include it, and the search goes on for the rest.
"""

import math
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple, NotRequired, TypedDict

Mark = Literal["good", "bad", "broken", "unsure"]
"""`good` comes before the slowdown, and `bad` has some of it. The other two are stepped over."""

_FIRST_CUT = 0.25
"""The search looks for the first commit that has this share of what is left to explain."""
_ROUNDING = 1e-9
_BASE = ""
_Sum = dict[str, int]
"""Readings that are added or taken off, by their commits. One that cancels out adds no error."""


class Commit(TypedDict):
    sha: str
    tree: str
    parents: list[str]
    subject: str
    is_closed: NotRequired[bool]
    """It must not run, and is stepped over."""


class Reading(NamedTuple):
    """How much slower the head is than a commit, on a scale on which the commits' parts add up."""

    size: float
    error: float = 0


class Part(NamedTuple):
    commits: list[Commit]
    """The cause is one of these. Oldest first."""
    share: float


@dataclass
class Survey:
    parts: list[Part] = field(default_factory=list)
    wanted: Commit | None = None
    """The next to measure. The last part then has the suspects so far."""
    marks: dict[str, Mark] = field(default_factory=dict)


class Search:
    def __init__(
        self, commits: Sequence[Commit], whole: Reading, readings: Mapping[str, Reading | None], least: float
    ) -> None:
        """`commits` has parents before their children, and ends with the head.

        `whole` is the base's reading. A commit that did not run has None. No part is under `least`.
        """
        self._commits, self._tried, self._least = commits, readings.keys(), least + _ROUNDING
        self._avoided = {*readings, *(commit["sha"] for commit in commits if commit.get("is_closed"))}
        self._by_sha = {commit["sha"]: commit for commit in commits}
        # Sets of commits are bit masks.
        self._ancestors: dict[str, int] = {}
        for index, commit in enumerate(commits):
            self._ancestors[commit["sha"]] = 1 << index
            for parent in commit["parents"]:
                self._ancestors[commit["sha"]] |= self._ancestors.get(parent, 0)
        self._head = commits[-1]["sha"]
        known = {sha: reading for sha in self._by_sha if (reading := readings.get(sha))}
        self._readings = known | {self._head: Reading(0), _BASE: whole}
        self._unexplained: dict[str, _Sum] = {sha: {_BASE: 1, sha: -1} for sha in (*known, self._head)}
        """The slowdown that each measured commit has, less the parts that were found."""

    def survey(self) -> Survey:
        found = Survey(marks={sha: self._mark(sha, self._head, least_share=0) for sha in self._tried})
        settled: set[str] = set()
        while not found.wanted and (not settled or self._is_real(self._unexplained[self._head])):
            suspects, before = self._narrowed()
            if (last := suspects[-1]["sha"]) in settled:
                break
            settled.add(last)
            found.wanted = self._best_to_try(suspects)
            own = _less(self._unexplained[last], self._unexplained.get(before, {}))
            size, whole = self._add_up(own).size, self._readings[_BASE].size
            if found.wanted or size > min(self._least, whole / 2):
                found.parts.append(Part(suspects, size / whole))
            else:  # Several changes that are too small to name have added up.
                own = self._unexplained[last]
            for sha, terms in self._unexplained.items():
                if self._descends(sha, last):
                    self._unexplained[sha] = _less(terms, own)
        return found

    def _descends(self, sha: str, ancestor: str) -> bool:
        return self._ancestors[sha] | self._ancestors[ancestor] == self._ancestors[sha]

    def _add_up(self, terms: _Sum) -> Reading:
        size = sum(times * self._readings[sha].size for sha, times in terms.items())
        return Reading(size, math.hypot(*(times * self._readings[sha].error for sha, times in terms.items())))

    def _is_real(self, terms: _Sum) -> bool:
        size, error = self._add_up(terms)
        return size > max(self._least, error)

    def _mark(self, sha: str, end: str, least_share: float = _FIRST_CUT) -> Mark:
        """As to the slowdown that `end` has."""
        if sha not in self._unexplained:
            return "broken"
        has, total = (self._add_up(self._unexplained[each]).size for each in (sha, end))
        error = self._readings[sha].error
        if (has > least_share * total and self._is_real(self._unexplained[sha])) or has > max(
            total / 2, error
        ):
            return "bad"
        return "good" if total - has > error else "unsure"

    def _narrowed(self) -> tuple[list[Commit], str]:
        """The suspects, and the slowest of the commits just before them."""
        end = self._head
        while True:
            marks = {sha: self._mark(sha, end) for sha in self._unexplained if self._descends(end, sha)}
            first = next((sha for sha, mark in marks.items() if mark == "bad"), end)
            left = self._ancestors[first]
            for sha, mark in marks.items():
                # One on another branch that has a small part may have it from a common ancestor.
                is_clean = not self._is_real(self._unexplained[sha]) and not self._descends(sha, first)
                if mark == "good" and (is_clean or self._descends(first, sha)):
                    left &= ~self._ancestors[sha]
            suspects = [commit for index, commit in enumerate(self._commits) if left >> index & 1]
            parents = {sha for commit in suspects for sha in commit["parents"]} & marks.keys()
            parents -= {commit["sha"] for commit in suspects}
            before = max(sorted(parents), key=lambda sha: self._add_up(self._unexplained[sha]), default=_BASE)
            if self._best_to_try(suspects) or not self._is_real(self._unexplained.get(before, {})):
                return suspects, before
            own = _less(self._unexplained[first], self._unexplained[before])
            if self._is_real(own) and all(len(commit["parents"]) < 2 for commit in suspects):
                return suspects, before
            end = before  # It may only bring together what came earlier.

    def _best_to_try(self, suspects: Sequence[Commit]) -> Commit | None:
        """The one that best halves the suspects, away from any stepped over: breakage comes in runs."""
        mask = sum(1 << self._ancestors[commit["sha"]].bit_length() - 1 for commit in suspects)
        behind = {c["sha"]: (self._ancestors[c["sha"]] & mask).bit_count() for c in suspects[:-1]}
        avoided = [count for sha, count in behind.items() if sha in self._avoided]

        def worth(commit: Commit) -> int:
            count = behind[commit["sha"]]
            return min(count, len(suspects) - count, *(abs(count - other) for other in avoided))

        return max((c for c in suspects[:-1] if c["sha"] not in self._avoided), key=worth, default=None)


def _less(terms: _Sum, other: _Sum) -> _Sum:
    result = defaultdict(int, terms)
    for sha, times in other.items():
        result[sha] -= times
    return dict(result)


def shas(commits: Collection[Commit]) -> list[str]:
    return [commit["sha"] for commit in commits]
