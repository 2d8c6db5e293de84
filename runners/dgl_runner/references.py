"""`${NAME}` in a value, as the settings, the pipeline file and a runner all read it. Pure."""

import re
from collections.abc import Callable

DOLLAR = "${$}"
"""Stands for a dollar sign."""
REFERENCE = re.compile(
    r"\$\{(?:\$|(?P<name>[A-Za-z_][A-Za-z0-9_]*)(?::-(?P<fallback>(?:[^${}]|\$(?!\{))*+))?)\}"
)


def expand(text: str, look_up: Callable[[str], str | None], limit: int, strict: bool = False) -> str:
    """In one pass, so what a variable holds stays text. Raises `ValueError`.

    With `strict`, a variable without a fallback must be set.
    """
    size = len(text)

    def meaning(reference: re.Match[str]) -> str:
        nonlocal size
        name, fallback = reference["name"], reference["fallback"]
        value = look_up(name) if name else "$"
        if strict and value is None and fallback is None:
            raise ValueError(f"the environment variable {name[:200]} is not set")
        value = value or fallback or ""
        # Counted before it is built: a few references to references would otherwise fill the memory.
        if (size := size + len(value) - len(reference[0])) > limit:
            raise ValueError(f"this value expands to more than {limit:,} characters")
        return value

    return REFERENCE.sub(meaning, text)


def as_text(value: str) -> str:
    """What expands to exactly this."""
    return value.replace("$", DOLLAR)
