"""The times at which stages and benchmarks run by themselves."""

from datetime import UTC, datetime
from typing import Annotated

from cronsim import CronSim, CronSimError
from pydantic import AfterValidator


def _cron(given: str) -> str:
    if len(given.split()) != 5:
        raise ValueError("expected the five fields of cron, in UTC, such as '0 3 * * *'")
    try:
        next(CronSim(given, datetime(2000, 1, 1, tzinfo=UTC)))
    except (CronSimError, StopIteration) as error:
        raise ValueError(f"this cron schedule is not valid: {str(error) or 'it never comes'}") from None
    return " ".join(given.split())


Cron = Annotated[str, AfterValidator(_cron)]


def last_occasion(cron: str, now: float) -> str:
    """Stands for the last time that it has named."""
    # Going back in time, the search leaves out its starting second.
    return f"{cron} {next(CronSim(cron, datetime.fromtimestamp(now + 1, UTC), reverse=True)).isoformat()}"
