"""When a suite's benchmarks are compared on a pull request without a command."""

from contextlib import suppress
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator, TypeAdapter, ValidationError

from dgl_bot.config import fields

MAX_LABEL_CHARS = 100


def forge_label(given: str) -> str:
    """Forges ignore a label's letter case."""
    if not 0 < len(name := given.strip().casefold()) <= MAX_LABEL_CHARS:
        raise ValueError(f"a pull request's label is 1 to {MAX_LABEL_CHARS} characters")
    return name


class PullRequests(fields.Section):
    label: Annotated[str, AfterValidator(forge_label)] | None = None
    """Only while the pull request has this label. Default: at each trusted push."""
    instance: Annotated[str, AfterValidator(fields.label)] = "cpu"
    """What to measure on, as in `run`."""
    affected: bool = True
    """Time only what the change can reach."""


def _flag_or_keys(given: Any) -> Any:
    if isinstance(given, dict):
        return given
    with suppress(ValidationError):
        return {} if TypeAdapter(bool).validate_python(given) else None
    raise ValueError("expected true, false, or keys such as {label: benchmark}")


FlagOrKeys = Annotated[
    PullRequests | None, BeforeValidator(_flag_or_keys, json_schema_input_type=bool | PullRequests | None)
]
