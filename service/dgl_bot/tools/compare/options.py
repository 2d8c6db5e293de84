"""What `compare` and the action may change about the suites."""

import subprocess
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from dgl_bot.config.pipeline import Pipeline
from dgl_bot.tools.compare.suites import FROM_THE_CHECKOUT
from dgl_runner.measure.plan import MeasureError
from dgl_runner.protocol import BenchmarkWork

_FINDS = "import importlib.util, sys; sys.exit(not all(map(importlib.util.find_spec, sys.argv[1:])))"


@dataclass(frozen=True)
class Options:
    affected: bool = False
    memory: bool = False
    threshold: float | None = None
    budget: float | None = None
    fail_on_regression: bool = False
    python: str = sys.executable
    base_python: str | None = None

    def gated(self, pipeline: Pipeline) -> list[str]:
        return [
            name
            for name, suite in pipeline.suites.items()
            if suite.fail_on_regression or self.fail_on_regression
        ]

    def applied(self, work: BenchmarkWork, is_one_code: bool) -> BenchmarkWork:
        if self.affected and self.base_python:
            raise MeasureError(
                "`--affected` follows a change of the code, and would miss one of the environment."
            )
        work = work.model_copy(update={"affected": self.affected}, deep=True)
        for suite in work.suites:
            suite.threshold = self.threshold or suite.threshold
            if self.budget:
                suite.budget = self.budget / len(work.suites)
            if self.memory and "memory" not in suite.measure and "memory" in suite.traits.measures:
                suite.measure = [*suite.measure, "memory"]
            if self.base_python:
                suite.venv, suite.setup, suite.cache = False, [], []
                if not (
                    is_one_code and all(_has(each, suite.imports) for each in (self.python, self.base_python))
                ):
                    suite.env = [*FROM_THE_CHECKOUT.items(), *suite.env]
        return work


def _has(python: str, packages: Sequence[str]) -> bool:
    """Whether that environment has its own copy of the project."""
    asked = subprocess.run([python, "-c", _FINDS, *packages], cwd=Path(python).parent, capture_output=True)
    return bool(packages) and asked.returncode == 0
