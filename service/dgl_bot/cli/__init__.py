"""The `dgl-bot` command. Each subcommand imports what it needs, so that the light ones start at once."""

import io
import sys

import typer

from dgl_bot.cli import comparison, first_hour, history, keys, service, texts, tokens
from dgl_bot.cli.remote import acting, reading

app = typer.Typer(
    help="A CI bot and regression service for pull requests.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
for module in (first_hour, service, texts, comparison, reading, acting):
    app.add_typer(module.commands)
app.add_typer(history.commands, name="history")
app.add_typer(tokens.commands, name="token")
app.add_typer(keys.commands, name="key")


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # a status line starts with an emoji
    app(prog_name="dgl-bot")
