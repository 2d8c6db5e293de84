"""JSON Schemas of the two files, for editors. They are made from the readers' models, so they cannot lag.

A model describes a value once it has been read. These describe what may be typed: the readers take every
scalar as text, where an editor sees a number, a flag or a string.
"""

from typing import Any, Literal

from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue
from pydantic_core import core_schema as core

from dgl_bot.config import fields, pipeline, settings
from dgl_bot.text.units import duration

FileKind = Literal["pipeline", "settings"]

_SCALARS = ["string", "number", "boolean"]
_FLAGS = ("true", "false", "yes", "no", "on", "off", "t", "f", "y", "n", "0", "1")
_VARIABLE = r"\$\{\w+"


def _in_any_case(words: tuple[str, ...] | list[str]) -> str:
    """JSON Schema's patterns take no flags."""
    spelled = ("".join(f"[{c.lower()}{c.upper()}]" if c.isalpha() else c for c in word) for word in words)
    return f"(?:{'|'.join(spelled)})"


_DURATION = rf"^\s*(?:[0-9]+(?:\.[0-9]+)?\s*{_in_any_case(list(fields.TIME_UNITS))}\s*)+$"


class _AsTyped(GenerateJsonSchema):
    def _text(self, pattern: str) -> JsonSchemaValue:
        return {"type": "string", "pattern": pattern}

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False

    def sort(self, value: JsonSchemaValue, parent_key: str | None = None) -> JsonSchemaValue:
        return value

    def generate_inner(self, schema: Any) -> JsonSchemaValue:
        found = super().generate_inner(schema)
        return {"type": _SCALARS} if found.get("format") in ("password", "path") else found

    def str_schema(self, schema: core.StringSchema) -> JsonSchemaValue:
        return super().str_schema(schema) | {"type": _SCALARS}

    def bool_schema(self, schema: core.BoolSchema) -> JsonSchemaValue:
        return {"anyOf": [{"type": "boolean"}, {"enum": [0, 1]}, self._text(f"^{_in_any_case(_FLAGS)}$")]}

    def int_schema(self, schema: core.IntSchema) -> JsonSchemaValue:
        return {"anyOf": [super().int_schema(schema), self._text(r"^[+-]?[0-9_]+$")]}

    def float_schema(self, schema: core.FloatSchema) -> JsonSchemaValue:
        return {"anyOf": [super().float_schema(schema), self._text(r"^[+-]?[0-9.]+$")]}

    def literal_schema(self, schema: core.LiteralSchema) -> JsonSchemaValue:
        words = schema["expected"]
        return {"anyOf": [{"enum": words}, self._text(f"^{_in_any_case(words)}$")]}

    def function_before_schema(self, schema: core.BeforeValidatorFunctionSchema) -> JsonSchemaValue:
        """Such a function is there to take more spellings than the type behind it."""
        if schema["function"]["function"] is fields.seconds:
            return self._text(_DURATION)
        read = super().function_before_schema(schema)
        if schema.get("json_schema_input_schema"):
            return read
        choices = read.get("anyOf", [read])
        if lists := [choice for choice in choices if choice.get("type") == "array"]:
            several = self._text(r"[\s,]")
            return {"anyOf": [*choices, *(choice["items"] for choice in lists), several]}
        if any(choice.get("type") in ("integer", "number") for choice in choices):
            return {"type": ["string", "number"]}
        return read

    def default_schema(self, schema: core.WithDefaultSchema) -> JsonSchemaValue:
        found = super().default_schema(schema)
        default = found.pop("default", None)
        if default and found.get("pattern", "").startswith(_DURATION):
            default = duration(default)
        elif found.get("type") == "string" and not isinstance(default, str):
            default = None  # it is in the form that the reader makes of the text
        shown = {} if default in (None, "", []) or isinstance(default, dict) else {"default": default}
        # A key without a value counts as absent.
        return self.get_flattened_anyof([found, {"type": "null"}]) | shown

    def model_schema(self, schema: core.ModelSchema) -> JsonSchemaValue:
        return super().model_schema(schema) | {"additionalProperties": False}


class _WithVariables(_AsTyped):
    """In the settings, any value may come from `${VAR}`."""

    def _text(self, pattern: str) -> JsonSchemaValue:
        return super()._text(f"{pattern}|{_VARIABLE}")


def schema(kind: FileKind) -> dict[str, Any]:
    if kind == "pipeline":
        title, found = pipeline.FILE_NAME, pipeline.Pipeline.model_json_schema(schema_generator=_AsTyped)
    else:
        title, found = (
            settings.FILE_NAME,
            settings.Settings.model_json_schema(schema_generator=_WithVariables),
        )
    return {"$schema": GenerateJsonSchema.schema_dialect, **found, "title": title}
