"""The kinds of value that both files use."""

import re
from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, model_validator
from pydantic_core import PydanticCustomError

from dgl_bot.config import variables
from dgl_bot.config.lists import Words
from dgl_runner.protocol import LABEL_PATTERN
from dgl_runner.text import nearest

MAX_DURATION = 30 * 86400
MAX_VARIABLES = 1000
MAX_ENV_CHARS = 100_000
TIME_UNITS = {
    **dict.fromkeys(("s", "sec", "secs", "second", "seconds"), 1),
    **dict.fromkeys(("m", "min", "mins", "minute", "minutes"), 60),
    **dict.fromkeys(("h", "hr", "hrs", "hour", "hours"), 3600),
    **dict.fromkeys(("d", "day", "days"), 86400),
}
_AMOUNT = re.compile(r"([0-9]+(?:\.[0-9]+)?)\s*([a-z]+)\s*")


def problem(message: str, *at: str | int) -> PydanticCustomError:
    """An error about a key below the value that is being validated."""
    return PydanticCustomError("file", "{message}", {"at": at, "message": message})


def did_you_mean(word: str, choices: list[str]) -> str:
    if guess := nearest(word, choices):
        return f"did you mean `{guess}`?"
    return f"the choices are {', '.join(choices)}"


class Section(BaseModel):
    """Keys with values. Keys may be in any letter case, and a key without a value counts as absent."""

    model_config = ConfigDict(frozen=True, hide_input_in_errors=True, use_attribute_docstrings=True)

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            return given
        values = {}
        for key, value in given.items():
            name = key.lower()
            if name not in cls.model_fields:
                raise problem(f"unknown key; {did_you_mean(key, list(cls.model_fields))}", key)
            if name in values:
                raise problem("this key is given twice", key)
            if value is not None:
                values[name] = value
        return values


def seconds(given: Any) -> float:
    text = str(given).strip().lower()
    amounts = _AMOUNT.findall(text) if len(text) <= 100 else []
    if not amounts or _AMOUNT.sub("", text) or any(unit not in TIME_UNITS for _, unit in amounts):
        raise ValueError("expected a time with its unit, such as 30s, 40m or 1h30m")
    total = sum(float(number) * TIME_UNITS[unit] for number, unit in amounts)
    if not 0 < total <= MAX_DURATION:
        raise ValueError("a time must be more than zero and at most 30 days")
    return total


def label(given: str) -> str:
    variables.refuse_expressions(given)
    name = given.strip().lower()
    if not re.fullmatch(LABEL_PATTERN, name) or name.endswith("."):
        raise ValueError("a label is up to 64 ASCII letters, digits, dashes, underscores and inner dots")
    return name


def _variable_name(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", name):
        raise ValueError("a variable's name is letters, digits and underscores, and starts with no digit")
    return name


def at_most(limit: int, what: str) -> BeforeValidator:
    """Counts before any item is validated, which pydantic's `max_length` does not."""

    def check(given: Any) -> Any:
        if isinstance(given, list | dict) and len(given) > limit:
            raise ValueError(f"there are {len(given):,} {what}; the limit is {limit:,}")
        return given

    return BeforeValidator(check)


def _small_env(env: dict[str, str]) -> dict[str, str]:
    """Each job stores its own copy."""
    if (size := sum(len(name) + len(value) for name, value in env.items())) > MAX_ENV_CHARS:
        raise ValueError(f"the variables have {size:,} characters; the limit is {MAX_ENV_CHARS:,}")
    return env


def _spelled_out(env: dict[str, str]) -> dict[str, str]:
    done = {}
    for name, value in env.items():
        try:
            done[name] = variables.spelled_out(
                value, lambda used: used in env or variables.is_set_in_a_job(used)
            )
        except ValueError as error:
            raise problem(str(error), name) from None
    return done


AnyCase = BeforeValidator(lambda value: value.strip().lower() if isinstance(value, str) else value)
OneOrMany = BeforeValidator(lambda value: [value] if isinstance(value, str) else value)

Duration = Annotated[float, BeforeValidator(seconds)]
Texts = Annotated[list[str], OneOrMany]
"""Commands, which nothing splits."""
Labels = Annotated[list[Annotated[str, AfterValidator(label)]], Words]
_EmptyIfAbsent = BeforeValidator(
    lambda value: "" if value is None else value, json_schema_input_type=str | None
)
Env = Annotated[
    dict[Annotated[str, AfterValidator(_variable_name)], Annotated[str, _EmptyIfAbsent]],
    AfterValidator(_small_env),
    AfterValidator(_spelled_out),
    at_most(MAX_VARIABLES, "variables"),
]
