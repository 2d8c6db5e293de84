"""The kinds of build, and how they differ. `builds/courses.py` has what each does between jobs."""

from dataclasses import dataclass
from typing import Literal

BuildKind = Literal["ci", "regression", "bisect", "merge_queue"]


@dataclass(frozen=True)
class Traits:
    title: str
    """The subject of its status line."""
    label: str
    """In lists and filters."""
    context: str | None
    """Of its commit status, which may name the `{instance}`. None if it passes no judgement on the head."""
    compares: bool = False
    """It holds the head against a base, on an instance. Otherwise it runs the pipeline's stages, each with
    a commit status, and can be retried."""
    has_sides: bool = False
    """Its tests run on the base too, in jobs of their own."""
    has_steps: bool = False
    """Only its first job is shown as a stage. The later ones are the steps of a search."""
    is_quiet: bool = False
    """It gets a comment only if it fails or cannot run."""
    base_wording: str = "{}"
    """How its base relates to the branch that was named."""


KINDS: dict[BuildKind, Traits] = {
    "ci": Traits("CI test", "CI", "ci"),
    "merge_queue": Traits("Merge queue test", "Merge queue", "ci", is_quiet=True),
    "regression": Traits(
        "Regression test", "Regression", "regression/{instance}", compares=True, has_sides=True
    ),
    "bisect": Traits(
        "Bisection",
        "Bisect",
        None,
        compares=True,
        has_steps=True,
        base_wording="the last commit shared with {}",
    ),
}
