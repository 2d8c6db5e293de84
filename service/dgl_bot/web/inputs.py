"""What pages take from an address. A form sends a field that was left empty as an empty text."""

from typing import Annotated, Any

from fastapi import Query
from fastapi.exceptions import RequestValidationError
from pydantic import BeforeValidator, ValidationError
from sqlalchemy import ColumnElement, SQLColumnExpression

from dgl_runner.text import MAX_NAME_CHARS, clip

_MAX_WORDS = 20


def _none_if_blank(given: Any) -> Any:
    return (given.strip() or None) if isinstance(given, str) else given


Blank = BeforeValidator(_none_if_blank)
Text = Annotated[str, Query(max_length=MAX_NAME_CHARS)]
Number = Annotated[Annotated[int, Query(ge=1, lt=2**31)] | None, Blank]
PageNumber = Annotated[int, Query(ge=1, lt=2**31), BeforeValidator(lambda given: _none_if_blank(given) or 1)]


def complaint(error: RequestValidationError | ValidationError) -> str:
    """What is wrong with an address or a form, for somebody who has typed it."""
    first = error.errors()[0]
    name, limits = first["loc"][-1], first.get("ctx", {})
    if "max_length" in limits:
        return f"`{name}` can have at most {limits['max_length']:,} characters."
    choices = limits.get("expected", "").replace("'", "`")
    advice = f" It can be {choices}." if choices else ""
    return f"`{name}` cannot be `{clip(str(first['input']), 80)}`.{advice}"


def with_words(name: SQLColumnExpression[str], search: str) -> list[ColumnElement[bool]]:
    """A name must hold each word of a search. SQLite ignores the case of ASCII letters only."""
    return [name.icontains(word, autoescape=True) for word in search.split()[:_MAX_WORDS]]
