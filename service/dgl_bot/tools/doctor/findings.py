"""What a check finds."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Finding:
    level: Literal["ok", "warning", "problem"]
    check: str
    """`settings`, `git`, `storage`, `service`, `public_url`, `token`, `name`, `fetch`, `webhook`, `pipeline`
    or `runners`."""
    repo: str | None
    text: str
    remedy: str | None


@dataclass(frozen=True)
class Check:
    name: str
    repo: str | None = None

    def ok(self, text: str) -> Finding:
        return Finding("ok", self.name, self.repo, text, None)

    def warning(self, text: str, remedy: str) -> Finding:
        """It works in part, or cannot be told."""
        return Finding("warning", self.name, self.repo, text, remedy)

    def problem(self, text: str, remedy: str) -> Finding:
        return Finding("problem", self.name, self.repo, text, remedy)
