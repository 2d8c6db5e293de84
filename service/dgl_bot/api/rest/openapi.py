"""What the OpenAPI description says beyond the routes' own types."""

from typing import Any

from fastapi import FastAPI
from pydantic.json_schema import models_json_schema

from dgl_bot.api.errors import ErrorReply
from dgl_bot.api.rest.examples import EXAMPLES
from dgl_bot.api.rest.schemas import End, LogPiece

INTRODUCTION = """\
Builds, their logs, tests and benchmarks, and the runners that make them.

- Send a token from `dgl-bot token create` as `Authorization: Bearer`. Reading a public repository takes none,
  and writing takes an admin's. The `key` of a link in a comment opens that one build.
- A list is `{"items": [...], "next": cursor}`. Pass `next` as `cursor` until it is null.
- Every refusal is `{"error": {"code": ..., "message": ...}}`.
"""
REFUSALS: dict[int | str, dict[str, Any]] = {
    "4XX": {"description": "The request was refused."},
    "5XX": {"description": "The service, its storage or the forge failed."},
}


def _reference(name: str) -> dict[str, str]:
    return {"$ref": f"#/components/schemas/{name}"}


class DescribedApi(FastAPI):
    def openapi(self) -> dict[str, Any]:
        if self.openapi_schema is None:
            document = super().openapi()
            _add_unseen_shapes(document["components"]["schemas"])
            _add_examples(document["components"]["schemas"])
            for path in document["paths"].values():
                for method, operation in path.items():
                    _complete(method, operation)
        return super().openapi()


def _add_unseen_shapes(schemas: dict[str, Any]) -> None:
    """Those that no route returns as its body."""
    models = (ErrorReply, LogPiece, End)
    _, found = models_json_schema(
        [(model, "serialization") for model in models], ref_template=_reference("{model}")["$ref"]
    )
    schemas.update(found["$defs"])


def _add_examples(schemas: dict[str, Any]) -> None:
    for name, schema in schemas.items():
        item = name.removeprefix("Page_").removesuffix("_")
        if item in EXAMPLES:
            schema["examples"] = [
                EXAMPLES[item] if item == name else {"items": [EXAMPLES[item]], "next": None}
            ]


def _complete(method: str, operation: dict[str, Any]) -> None:
    # FastAPI would give a refusal the media type of its route's answer.
    for status in REFUSALS:
        operation["responses"][status]["content"] = {"application/json": {"schema": _reference("ErrorReply")}}
    # A public repository and a signed link need no token.
    if method == "get" and "security" in operation:
        operation["security"].append({})
