"""Edits to one function or constant of a source file, which is given as text."""

import ast
import re
from collections.abc import Callable
from textwrap import indent

Edit = Callable[[str, str], str]
"""Takes the file's text and a function's name, with its class."""


def _function(text: str, name: str) -> ast.FunctionDef:
    node = ast.parse(text)
    for part in name.split("."):
        node = [each for each in node.body if getattr(each, "name", None) == part][-1]
    return node


def _with_lines(text: str, first: int, last: int, new: str) -> str:
    lines = text.split("\n")
    return "\n".join([*lines[: first - 1], *filter(None, [new]), *lines[last:]])


def starts_with(statement: str) -> Edit:
    def edit(text: str, name: str) -> str:
        function = _function(text, name)
        first = function.body[ast.get_docstring(function) is not None]
        line = min(each.lineno for each in (first, *getattr(first, "decorator_list", ())))
        return _with_lines(text, line, line - 1, indent(statement, " " * first.col_offset))

    return edit


def in_c_starts_with(statement: str) -> Edit:
    return lambda text, name: re.sub(
        rf"(?m)^{name}\([^)]*\)\s*\{{", rf"\g<0>\n    {statement}", text, count=1
    )


def swapped(old: str, new: str) -> Edit:
    def edit(text: str, name: str) -> str:
        function = _function(text, name)
        first = function.body[ast.get_docstring(function) is not None].lineno
        body = "\n".join(text.split("\n")[first - 1 : function.end_lineno])
        return _with_lines(text, first, function.end_lineno, body.replace(old, new))

    return edit


def uncached(text: str, name: str) -> str:
    (cache,) = (each for each in _function(text, name).decorator_list if "cache" in ast.unparse(each))
    return _with_lines(text, cache.lineno, cache.end_lineno, "")


def constant(name: str, value: str) -> Edit:
    def edit(text: str, _: str) -> str:
        (node,) = (each for each in ast.parse(text).body if re.match(rf"{name}\b", ast.unparse(each)))
        return _with_lines(text, node.lineno, node.end_lineno, f"{name} = {value}")

    return edit
