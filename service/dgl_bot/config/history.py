"""When a suite's benchmarks are measured on the default branch."""

from typing import Annotated, Self

from pydantic import AfterValidator, model_validator

from dgl_bot.config.fields import Section, label, problem
from dgl_bot.config.schedule import Cron


class History(Section):
    instance: Annotated[str, AfterValidator(label)] = "cpu"
    """What to measure on, as in `run`."""
    push: bool = False
    """Measure after each push to the default branch."""
    schedule: Cron | None = None
    """Measure at these times: the five fields of cron, in UTC."""
    issues: bool = False
    """Bisect each slowdown, and open an issue that names its cause."""

    @model_validator(mode="after")
    def _has_an_occasion(self) -> Self:
        if not self.push and not self.schedule:
            raise problem("give `push: true`, a `schedule`, or both")
        return self
