"""Drafts as files."""

import sys
from pathlib import Path
from typing import Any

import yaml

from dgl_bot.config import reader
from dgl_bot.config.pipeline import Pipeline
from dgl_bot.config.schemas import FileKind
from dgl_bot.config.settings import Settings
from dgl_bot.tools.init.checkout import InitError

_HEADINGS = {
    "pipeline": "`stages` run on every push. The comment `@dgl-bot run cpu NAME` runs one of `suites`.",
    "settings": "For `dgl-bot serve`. ${NAME} stands for an environment variable: keep secrets there.",
}


class _Dumper(yaml.SafeDumper):
    """Lists indented under their keys, and nothing replaced by an alias."""

    def increase_indent(self, flow: bool = False, indentless: bool = False) -> None:
        super().increase_indent(flow, False)

    def ignore_aliases(self, data: Any) -> bool:
        return True


def as_text(kind: FileKind, draft: dict[str, Any], public_url: str | None) -> str:
    """Raises InitError unless the file's own reader takes it."""
    body = yaml.dump(draft, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=sys.maxsize)
    try:
        reader.parse(body.encode(errors="replace"), kind).validate(
            Pipeline if kind == "pipeline" else Settings
        )
    except reader.FileError as error:
        raise InitError(f"What was found does not make a valid file:\n{error}") from None
    schema = (
        f"# yaml-language-server: $schema={public_url}/api/v1/schemas/{kind}.json\n" if public_url else ""
    )
    return f"{schema}# {_HEADINGS[kind]}\n{body}"


def write(path: Path, text: str, replace: bool) -> bool:
    """False if something is there already. A link is replaced, and never followed."""
    if replace:
        path.unlink(missing_ok=True)
    try:
        with path.open("x", encoding="utf-8", newline="\n") as file:
            file.write(text)
    except FileExistsError:
        return False
    return True
