"""Reading a comment or a file as the service would."""

import json
import sys
from dataclasses import asdict
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from dgl_bot.cli.shared import failing_on

commands = typer.Typer()


@commands.command()
def parse(
    name: Annotated[str, typer.Option(help="The mention that the bot answers to.")] = "dgl-bot",
) -> None:
    """Read a comment on standard input, and print its commands as JSON."""
    from dgl_bot.commands import parser
    from dgl_bot.commands.model import Invalid, Parsed
    from dgl_bot.handlers import verbs

    def as_json(found: Parsed) -> dict[str, object]:
        if isinstance(found, Invalid):
            return {"error": verbs.explain(found, name)}
        given = {key: value for key, value in asdict(found).items() if key != "verb" and value is not None}
        return {"command": found.verb, **given}

    comment = sys.stdin.buffer.read(4 * (parser.MAX_COMMENT_CHARS + 2)).decode("utf-8-sig", errors="replace")
    print(json.dumps([as_json(found) for found in verbs.parse(comment, name)], separators=(",", ":")))


@commands.command()
def check(
    file: Annotated[Path | None, typer.Argument(help="Default: .dgl-bot.yml and dgl-bot-server.yml.")] = None,
) -> None:
    """Validate a pipeline or settings file."""
    from dgl_bot.config import check as checking

    with failing_on():
        for path in [file] if file else checking.default_files():
            print(checking.check(path))


class File(StrEnum):
    PIPELINE = "pipeline"
    SETTINGS = "settings"


@commands.command()
def schema(file: Annotated[File, typer.Argument(case_sensitive=False)]) -> None:
    """Print the JSON Schema of a pipeline or settings file, for an editor."""
    from dgl_bot.config import schemas

    print(json.dumps(schemas.schema(file.value), indent=2))
