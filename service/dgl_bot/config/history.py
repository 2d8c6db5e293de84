"""When a suite's benchmarks are measured on the default branch."""

from datetime import UTC, datetime
from typing import Annotated, Self

from cronsim import CronSim, CronSimError
from pydantic import AfterValidator, model_validator

from dgl_bot.config.fields import Section, label, problem


def _cron(given: str) -> str:
    if len(given.split()) != 5:
        raise ValueError("expected the five fields of cron, in UTC, such as '0 3 * * *'")
    try:
        next(CronSim(given, datetime(2000, 1, 1, tzinfo=UTC)))
    except (CronSimError, StopIteration) as error:
        raise ValueError(f"this cron schedule is not valid: {str(error) or 'it never comes'}") from None
    return " ".join(given.split())


class History(Section):
    instance: Annotated[str, AfterValidator(label)] = "cpu"
    """What to measure on, as in `run`."""
    push: bool = False
    """Measure after each push to the default branch."""
    schedule: Annotated[str, AfterValidator(_cron)] | None = None
    """Measure at these times: the five fields of cron, in UTC."""
    issues: bool = False
    """Bisect each slowdown, and open an issue that names its cause."""

    @model_validator(mode="after")
    def _has_an_occasion(self) -> Self:
        if not self.push and not self.schedule:
            raise problem("give `push: true`, a `schedule`, or both")
        return self
