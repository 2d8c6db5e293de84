"""YAML -> a validated model, or errors that give the file, the line and the cause.

Every scalar is read as text and the model converts it, so `3.10`, `no` and `on` stay what was typed.
"""

import re
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, TypeVar

import yaml
from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

MAX_BYTES = 256 * 1024
_QUOTE_IT = "; put quotes around a value that starts with `!`"
TOO_LARGE = f"the file is larger than {MAX_BYTES // 1024} KiB"
MAX_DEPTH = 20
MAX_VALUES = 50_000
MAX_EXPANDED_CHARS = 4 * 2**20
_MAX_PROBLEMS = 10

Model = TypeVar("Model", bound=BaseModel)
_Path = tuple[str, ...]
_Expand = Callable[[str, _Path], str]
"""Rewrites a key or a value, given the keys above it. It may raise ValueError."""


class FileError(Exception):
    """A file that cannot be used. The message has one line for each problem."""


@dataclass
class Document:
    name: str
    values: dict[str, Any] = field(default_factory=dict)
    lines: dict[_Path, int] = field(default_factory=dict)

    def validate(self, model: type[Model]) -> Model:
        try:
            return model.model_validate(self.values)
        except ValidationError as error:
            problems = [self._describe(problem) for problem in error.errors()[:_MAX_PROBLEMS]]
            raise FileError("\n".join(problems)) from None

    def _describe(self, problem: ErrorDetails) -> str:
        steps = (*problem["loc"], *problem.get("ctx", {}).get("at", ()))
        path = tuple(str(step) for step in steps if step != "[key]")
        known = tuple(step.lower() for step in path)
        while known and known not in self.lines:
            known = known[:-1]
        place = f"{self.name}:{self.lines[known]}" if known else self.name
        message = _PLAIN_WORDS.get(problem["type"], problem["msg"].removeprefix("Value error, "))
        return ": ".join(part for part in (place, ".".join(path)[:200], message) if part)


_PLAIN_WORDS = {
    "missing": "this key is required",
    "model_type": "expected keys with values",
    "dict_type": "expected keys with values",
    "list_type": "expected a list",
    "string_type": "expected text; put quotes around a value that holds `: `, or starts with `[` or `{`",
}


def parse(data: bytes, name: str, expand: _Expand = lambda text, _: text, below: _Path = ()) -> Document:
    """Read a file whose top level is a mapping, or what stands `below` some keys of one."""
    if len(data) > MAX_BYTES:
        raise FileError(f"{name}: {TOO_LARGE}")
    document = Document(name)
    try:
        _check_size(data)
        root = yaml.compose(data, Loader=yaml.BaseLoader)
        values = None if root is None else _Converter(document.lines, expand).convert(root, below)
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        cause = ", ".join(part for part in (error.context, error.problem) if part)
        raise FileError(f"{name}:{line}: {cause}{_advice(cause, data)}") from None
    except (yaml.YAMLError, ValueError, OverflowError):
        raise FileError(f"{name}: the file holds something other than text; save it as UTF-8") from None
    if not isinstance(values, dict | None):
        raise FileError(f"{name}:1: expected keys with values at the top level")
    document.values = values or {}
    return document


def _advice(cause: str, data: bytes) -> str:
    """For the slips of pasting, which YAML's own words do not give away."""
    if "'\\t'" in cause:
        return "; indent with spaces, not tabs"
    if re.search(r"\btag\b", cause):
        return _QUOTE_IT
    if "'`'" in cause:
        return "; remove Markdown's ``` lines, or put quotes around a value that starts with a backtick"
    if (found := data.find("\u00a0".encode())) >= 0:
        line = data.count(b"\n", 0, found) + 1
        return f"; line {line} has a no-break space, which YAML does not take for a space"
    return ""


def _problem(text: str, mark: Any) -> yaml.MarkedYAMLError:
    return yaml.MarkedYAMLError(problem=text, problem_mark=mark)


def _past(limit: str, node: yaml.Node) -> yaml.MarkedYAMLError:
    return _problem(f"once its aliases and variables are expanded, the file {limit}", node.start_mark)


def _check_size(data: bytes) -> None:
    """Runs first, because composing recurses, and keeps a kilobyte for each value."""
    depth = values = 0
    for event in yaml.parse(data, Loader=yaml.BaseLoader):
        depth += isinstance(event, yaml.CollectionStartEvent) - isinstance(event, yaml.CollectionEndEvent)
        values += isinstance(event, yaml.NodeEvent)
        if (tag := getattr(event, "tag", None)) and not tag.startswith("tag:yaml.org,2002:"):
            raise _problem(f"YAML takes `{tag[:100]}` for a tag, and drops it{_QUOTE_IT}", event.start_mark)
        if depth > MAX_DEPTH:
            raise _problem(f"values are nested more than {MAX_DEPTH} deep", event.start_mark)
        if values > MAX_VALUES:
            raise _problem(f"the file has more than {MAX_VALUES:,} keys and values", event.start_mark)


def _lacks_its_colon(key: yaml.Node, value: yaml.Node) -> bool:
    between = str(key.end_mark.buffer)[key.end_mark.index : value.end_mark.index]
    return value.value == "" and value.start_mark.index >= key.end_mark.index and ":" not in between


class _Converter:
    """Nodes -> plain values, noting each one's line. Aliases are counted as often as they are used."""

    def __init__(self, lines: dict[_Path, int], expand: _Expand) -> None:
        self._lines = lines
        self._expand = expand
        self._values = 0
        self._chars = 0

    def convert(self, node: yaml.Node, path: _Path, depth: int = 0) -> Any:
        self._values += 1
        if self._values > MAX_VALUES:
            raise _past(f"has more than {MAX_VALUES:,} values", node)
        if depth > MAX_DEPTH:
            raise _past(f"is nested more than {MAX_DEPTH} deep", node)
        self._lines.setdefault(path, node.start_mark.line + 1)
        if isinstance(node, yaml.SequenceNode):
            return [self.convert(item, (*path, str(i)), depth + 1) for i, item in enumerate(node.value)]
        if isinstance(node, yaml.MappingNode):
            return self._mapping(node, path, depth + 1)
        if isinstance(node, yaml.ScalarNode) and not node.style and node.value in ("", "~", "null"):
            return None
        return self._expanded(node, path)

    def _expanded(self, node: yaml.Node, path: _Path) -> str:
        try:
            text = self._expand(self._text(node), path)
        except ValueError as error:
            raise _problem(str(error), node.start_mark) from None
        self._chars += max(len(text), len(node.value))
        if self._chars > MAX_EXPANDED_CHARS:
            raise _past(f"has more than {MAX_EXPANDED_CHARS:,} characters", node)
        return text

    def _text(self, node: yaml.Node) -> str:
        text = node.value
        if not isinstance(text, str):
            raise _problem("a key must be plain text", node.start_mark)
        if "\0" in text or text.encode(errors="ignore").decode() != text:
            raise _problem("an escape here does not stand for a usable character", node.start_mark)
        return text

    def _mapping(self, node: yaml.MappingNode, path: _Path, depth: int) -> dict[str, Any]:
        merged: list[dict[str, Any]] = []
        own: dict[str, Any] = {}
        for key_node, value_node in node.value:
            key = self._expanded(key_node, path)
            if node.flow_style and _lacks_its_colon(key_node, value_node):
                advice = (
                    "between `{` and `}` a comma ends a value, so put quotes around one that holds a comma"
                )
                raise _problem(f"a key here has no value; {advice}", key_node.start_mark)
            if key == "<<":
                sources = value_node.value if isinstance(value_node, yaml.SequenceNode) else [value_node]
                for source in sources:
                    if not isinstance(source, yaml.MappingNode):
                        raise _problem("`<<` takes an alias of keys with values", key_node.start_mark)
                    merged.append(self.convert(source, path, depth))
            elif key in own:
                raise _problem(f"the key `{key[:100]}` is given twice", key_node.start_mark)
            else:
                self._lines[(*path, key.lower())] = key_node.start_mark.line + 1
                own[key] = self.convert(value_node, (*path, key.lower()), depth)
        return {key: value for part in (*reversed(merged), own) for key, value in part.items()}
