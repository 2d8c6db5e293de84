"""What each kind of build does when all of its jobs have ended."""

from collections.abc import Callable
from dataclasses import dataclass

from sqlalchemy.orm import Session

from dgl_bot.builds import bisection, outcome
from dgl_bot.builds.outcome import Outcome
from dgl_bot.reports.bisection import Tree
from dgl_bot.store.models import Build, BuildKind, Job


@dataclass(frozen=True)
class Course:
    next_job: Callable[[Session, Build], Job | None] = lambda session, build: None
    """One more job, which follows from those before it."""
    outcome: Callable[[Session, Build], Outcome] = outcome.of_stages
    """Asked once there is no next job."""
    findings: Callable[[Session, Build, Tree], list[str]] = lambda session, build, tree: []
    """Paragraphs of its own for the result comment."""


_SPECIAL: dict[BuildKind, Course] = {
    "bisect": Course(bisection.next_job, bisection.outcome, bisection.findings)
}


def course_of(build: Build) -> Course:
    return _SPECIAL.get(build.kind, Course())
