"""A stage's `matrix`: one stage for each combination of its values."""

import itertools
import json
import math
import re
from typing import Any

from dgl_bot.config import lists, reader
from dgl_bot.config.fields import did_you_mean, problem
from dgl_bot.config.variables import matrix_variable

MAX_CELLS = 100
_FOR_THE_SHELL = ("run", "setup", "env", "matrix")
"""There a value arrives as a variable, and so stays text."""
_USE = re.compile(r"\$\{(MATRIX_\w+)\}|\$(MATRIX_\w+)")

Cell = dict[str, str]
"""The values, by their variables."""


def cells_of(given: Any) -> list[Cell]:
    if not isinstance(given, dict) or not given:
        raise problem(
            "expected names, each with a list of values, such as {python: ['3.11', '3.13']}", "matrix"
        )
    lowered = {key.lower(): value for key, value in given.items()}
    axes = {
        _variable(key): _values(key, value)
        for key, value in lowered.items()
        if key not in ("exclude", "include")
    }
    if len(axes) + len(lowered.keys() & {"exclude", "include"}) < len(given):
        raise problem("two of its names stand for the same variable", "matrix")
    if (count := math.prod(map(len, axes.values()))) > MAX_CELLS:
        raise _too_many(count)
    cells = (
        [dict(zip(axes, values, strict=True)) for values in itertools.product(*axes.values())] if axes else []
    )
    for unwanted in _listed(lowered, "exclude"):
        if not any(unwanted.items() <= cell.items() for cell in cells):
            raise problem(f"no cell that is left has {', '.join(unwanted.values())}", "matrix", "exclude")
        cells = [cell for cell in cells if not unwanted.items() <= cell.items()]
    for wanted in (extra := _listed(lowered, "include")):
        if wanted.keys() != (names := axes or extra[0]).keys():
            raise problem(
                f"each adds one cell, and needs just these: {', '.join(names)}", "matrix", "include"
            )
        cells += [] if wanted in cells else [{name: wanted[name] for name in names}]
        if len(cells) > MAX_CELLS:
            raise _too_many(len(cells))
    if not cells:
        raise problem("no cell is left", "matrix")
    return cells


def _too_many(count: int) -> Exception:
    return problem(f"it has {min(count, 10**12):,} cells or more; the limit is {MAX_CELLS}", "matrix")


def _variable(axis: str) -> str:
    if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_-]{0,63}", axis):
        raise problem("a name is up to 64 letters, digits, dashes and underscores", "matrix", axis)
    return matrix_variable(axis)


def _values(axis: str, given: Any) -> list[str]:
    values = lists.items(given) if isinstance(given, str) else given
    if not values or not isinstance(values, list) or not all(isinstance(each, str) for each in values):
        raise problem(
            "expected a list of plain values; for several that belong together, use `include`", "matrix", axis
        )
    return list(dict.fromkeys(values))


def _listed(matrix: dict[str, Any], key: str) -> list[Cell]:
    given = matrix.get(key) or []
    given = [given] if isinstance(given, dict) else given
    if not all(isinstance(each, dict) and all(isinstance(v, str) for v in each.values()) for each in given):
        raise problem("expected a list of cells, such as [{python: '3.11', torch: nightly}]", "matrix", key)
    return [{_variable(axis): value for axis, value in each.items()} for each in given]


def filled_in(stage: dict[str, Any], cells: list[Cell]) -> list[dict[str, Any]]:
    """The stage's keys, once for each cell."""
    size = len(json.dumps(stage, ensure_ascii=False))
    longest = max(len(value) for cell in cells for value in cell.values())
    if len(cells) * (size + longest * json.dumps(stage).count("MATRIX_")) > reader.MAX_EXPANDED_CHARS // 4:
        raise problem(
            f"its cells have more than {reader.MAX_EXPANDED_CHARS // 4:,} characters in all", "matrix"
        )
    return [{key: _filled(key, value, cell) for key, value in stage.items()} for cell in cells]


def _filled(key: str, given: Any, cell: Cell) -> Any:
    def value(use: re.Match[str]) -> str:
        if (name := use[1] or use[2]) not in cell:
            raise problem(f"its matrix sets no {name[:80]}; {did_you_mean(name, list(cell))}", key)
        return cell[name]

    if key.lower() == "env" and isinstance(given, dict):
        _USE.sub(value, " ".join(map(str, given.values())))  # only for its error
    if key.lower() in _FOR_THE_SHELL:
        return given
    if isinstance(given, list):
        return [_filled(key, item, cell) for item in given]
    if key.lower() == "name" and isinstance(given, str) and not _USE.search(given):
        return f"{given} ({', '.join(filter(None, cell.values()))})"
    return _USE.sub(value, given) if isinstance(given, str) else given
