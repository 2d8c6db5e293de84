"""What a step tells its workflow: log lines, annotations, outputs and the job's summary."""

import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Literal

from dgl_runner.text import clip

MAX_ANNOTATIONS = 10
"""GitHub shows so many of each kind for a step."""
_IN_A_TEXT, _IN_A_PROPERTY = "%\r\n", "%\r\n:,"
_COMMAND = re.compile(r"^(\s*:)(?=:)|(#)(?=#\[)", re.MULTILINE)


def say(text: str) -> None:
    """The runner would obey a line that starts with two colons."""
    print(_COMMAND.sub(r"\1\2 ", "\n".join(text.splitlines())), flush=True)


def _escaped(text: str, characters: str) -> str:
    return "".join(f"%{ord(each):02X}" if each in characters else each for each in text)


def annotate(level: Literal["error", "warning", "notice"], text: str, **properties: object) -> None:
    listed = ",".join(f"{name}={_escaped(str(value), _IN_A_PROPERTY)}" for name, value in properties.items())
    print(f"::{f'{level} {listed}'.strip()}::{_escaped(clip(text, 4000), _IN_A_TEXT)}", flush=True)


def _append(variable: str, text: str) -> None:
    if path := os.environ.get(variable):
        with Path(path).open("a", encoding="utf-8") as file:
            print(text, file=file)


def set_outputs(values: Mapping[str, object]) -> None:
    _append("GITHUB_OUTPUT", "\n".join(f"{name}={value}" for name, value in values.items()))


def summarise(markdown: str) -> None:
    _append("GITHUB_STEP_SUMMARY", markdown)
