"""A filter is applied or refused, and never ignored."""

from collections import Counter
from collections.abc import Iterator
from typing import Any, get_args, get_origin

from fastapi import Request
from fastapi.dependencies.models import Dependant

from dgl_bot.api.errors import ApiError
from dgl_bot.text.spelling import suggestion

_ALSO_CALLED = {
    "pr": "pull",
    "number": "pull",
    "commit": "sha",
    "job": "stage",
    "per_page": "limit",
    "page": "cursor",
}
_ALWAYS = ("key",)
"""The command line adds a link's key to every call."""


def _parameters(dependant: Dependant) -> Iterator[tuple[str, Any]]:
    yield from ((field.alias, field.field_info.annotation) for field in dependant.query_params)
    for inner in dependant.dependencies:
        yield from _parameters(inner)


def _choices(kind: Any) -> set[object]:
    return (
        {kind}
        if isinstance(kind, str)
        else {choice for inner in get_args(kind) for choice in _choices(inner)}
    )


def _is_list(kind: Any) -> bool:
    return get_origin(kind) is list or any(map(_is_list, get_args(kind)))


async def known_parameters(request: Request) -> None:
    if not (given := request.query_params.multi_items()):
        return
    known = dict(_parameters(request.scope["route"].dependant))
    for name, value in given:
        if name not in known and name not in _ALWAYS:
            by_value = (other for other, kind in known.items() if value in _choices(kind))
            meant = next(by_value, _ALSO_CALLED.get(name.lower(), name))
            listed = ", ".join(f"`{each}`" for each in known if each not in _ALWAYS) or "none"
            message = (
                f"There is no parameter `{name[:100]}` here{suggestion(meant, known)} It takes {listed}."
            )
            raise ApiError(422, "invalid", message)
    for name, count in Counter(name for name, _ in given).items():
        if count > 1 and not _is_list(known.get(name)):
            raise ApiError(
                422, "invalid", f"The parameter `{name}` takes one value, and is given {count} times."
            )
