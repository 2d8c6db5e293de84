"""What a comparison is asked to do."""

from pathlib import Path

from pydantic import BaseModel

from dgl_runner.protocol import BenchmarkWork


class MeasureError(Exception):
    """The comparison cannot be made. The message says why, in plain text with names in backticks."""


class Checkout(BaseModel):
    path: Path
    """A disposable copy: the comparison writes into it."""
    commit: str


class Plan(BaseModel):
    work: BenchmarkWork
    base: Checkout
    head: Checkout
    python: str
    """The project's interpreter, which runs the benchmarks."""
    base_python: str | None = None
    """Another one for the base."""
    is_one_code: bool = False
    """Only the two interpreters are compared, so each may import the project from wherever it does."""
    scratch: Path
    """A folder outside both checkouts. Whoever made the plan removes it."""
    variables: dict[str, str]
    """Set for both sides, before each suite's `env`."""
    inherited: dict[str, str] | None = None
    """What comes before `variables`. None: the driver's own variables."""
    drivers_python: str | None = None
    """What starts the driver's interpreter again, where `sys.executable` does not."""
    seconds: float | None = None
    """By then it should have ended, with whatever verdicts it has."""
    journal: Path | None = None
    """A file to which it adds an `Interim` on a line whenever it has news."""
    setup_log: Path | None = None
    """Takes what set-up commands print, which is otherwise said."""
    kept: Path | None = None
    """A folder that later comparisons of this repository get too, for the suites' `cache`."""
    keeps_environments: bool = False
    """Virtual environments stay in `kept` too. Later comparisons have their checkouts at the same paths."""
