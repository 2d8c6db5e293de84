"""A suite of the pipeline file."""

import re
import shlex
import unicodedata
from contextlib import suppress
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    PlainValidator,
    TypeAdapter,
    ValidationError,
    model_validator,
)

from dgl_bot.config import lists
from dgl_bot.config.fields import (
    AnyCase,
    Duration,
    problem,
)
from dgl_bot.config.history import History
from dgl_bot.config.lists import Words
from dgl_bot.config.pull_requests import FlagOrKeys
from dgl_bot.config.runnable import RepoPath, Runnable
from dgl_runner.protocol import MAX_SHARDS
from dgl_runner.suite_kinds import SUITE_KINDS

MAX_ARGS_CHARS = 10_000
MAX_THRESHOLDS = 200


def suite_name(given: str) -> str:
    name = unicodedata.normalize("NFC", given)
    if not re.fullmatch(r"\w[\w-]{0,63}", name) or name.lower() == "all":
        raise ValueError("a suite's name is up to 64 letters, digits, dashes and underscores, and not `all`")
    return name


def fraction(given: Any) -> float:
    text = str(given).strip()
    try:
        value = float(text[:-1]) / 100 if text.endswith("%") else float(text)
    except ValueError:
        value = 0
    if not 0 < value < 1:
        raise ValueError("expected a share between 0 and 100%, such as 5% or 0.05")
    return value


def _flag_or_items(given: Any) -> bool | list[str]:
    with suppress(ValidationError):
        return TypeAdapter(bool).validate_python(given)
    items = lists.names(given)
    if not isinstance(items, list) or not all(isinstance(item, str) and item.lstrip("!") for item in items):
        raise ValueError("expected true, false, or a list of benchmarks such as [accuracy, '!error_rate']")
    return items


def _words(given: Any) -> Any:
    if isinstance(given, str) and len(given) > MAX_ARGS_CHARS:
        raise ValueError(f"it has {len(given):,} characters; the limit is {MAX_ARGS_CHARS:,}")
    return shlex.split(given) if isinstance(given, str) else given


if TYPE_CHECKING:
    _SuiteKind = str
else:
    _SuiteKind = Literal["tests", *SUITE_KINDS]

SuiteName = Annotated[str, AfterValidator(suite_name)]
_Words = Annotated[list[str], BeforeValidator(_words)]
_Share = Annotated[float, BeforeValidator(fraction)]
_Measure = Annotated[Literal["time", "memory"], AnyCase]


class Suite(Runnable):
    kind: Annotated[_SuiteKind, AnyCase]
    """`tests` runs on both sides. The other kinds are benchmarks, measured in pairs."""
    path: RepoPath = ""
    """The folder or file of benchmarks."""
    root: RepoPath | None = None
    """What both sides take from the head."""
    args: _Words = Field(default=[])
    """More arguments for pytest."""
    imports: Annotated[list[str], Words] = Field(default=[])
    """Packages that each side must import from its own checkout or virtual environment."""
    exclude: Annotated[list[str], BeforeValidator(lists.names)] = Field(default=[])
    """Benchmarks to leave out."""
    threshold: _Share = 0.02
    """The least change that counts, as 5% or 0.05."""
    thresholds: dict[str, _Share] = Field(default={}, max_length=MAX_THRESHOLDS)
    """Other thresholds for some benchmarks, which are matched like `exclude`. The last match decides."""
    measure: Annotated[list[_Measure], Words] = Field(default=["time"], min_length=1)
    """`memory` adds a row for each benchmark, with the most bytes that its call held at once."""
    higher_is_better: Annotated[bool | list[str], PlainValidator(_flag_or_items)] = Field(default=[])
    """True, false, or the benchmarks whose value should be high."""
    budget: Duration | None = None
    """A time after which the verdicts reached so far are given."""
    shards: int = Field(default=1, ge=1, le=MAX_SHARDS)
    """Spreads the suite over at most so many runners at once."""
    fail_on_regression: bool = False
    """A slowdown fails the commit status."""
    pull_requests: FlagOrKeys = None
    """Compares pull requests without a command: `true` at each trusted push, or by a label."""
    history: History | None = None
    """Also measures the default branch."""

    @model_validator(mode="after")
    def _keys_fit_kind(self) -> Self:
        for_benchmarks = Suite.model_fields.keys() - Runnable.model_fields.keys() - {"kind"}
        if kind := SUITE_KINDS.get(self.kind):
            of_some_kinds = {key for each in SUITE_KINDS.values() for key in each.keys}
            required, foreign = kind.required, {"junit"} | of_some_kinds - {*kind.keys}
        else:
            required, foreign = "run", for_benchmarks
        if not getattr(self, required):
            raise problem(f"a suite of kind `{self.kind}` needs this key", required)
        if misplaced := sorted(foreign & self.model_fields_set):
            raise problem(f"a suite of kind `{self.kind}` does not take this key", misplaced[0])
        if kind and (unfit := [each for each in self.measure if each not in kind.measures]):
            why = "its commands can report that as a value of their own"
            raise problem(f"a suite of kind `{self.kind}` cannot measure `{unfit[0]}`; {why}", "measure")
        return self
