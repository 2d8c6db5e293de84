"""The `dgl-bot` command. Each subcommand imports what it needs, so that the light ones start at once."""

import json
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from enum import StrEnum
from pathlib import Path
from typing import Annotated, NoReturn

import typer

app = typer.Typer(
    help="A CI bot and regression service for pull requests.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
token_app = typer.Typer(help="Tokens for runners, readers and admins.", no_args_is_help=True)
app.add_typer(token_app, name="token")

_Config = Annotated[
    Path | None,
    typer.Option(envvar="DGL_BOT_CONFIG", help="The settings. Default: dgl-bot-server.yml, if it exists."),
]


class _Role(StrEnum):
    RUNNER = "runner"
    READ = "read"
    ADMIN = "admin"


def _fail(message: object) -> NoReturn:
    print(message, file=sys.stderr)
    raise typer.Exit(1)


@contextmanager
def _failing_on(*kinds: type[Exception]) -> Iterator[None]:
    from dgl_bot.files.reader import FileError
    from dgl_bot.git import GitError

    expected: tuple[type[Exception], ...] = (FileError, GitError, OSError, *kinds)
    try:
        yield
    except expected as error:
        _fail(error)


@app.command()
def demo(
    once: Annotated[bool, typer.Option("--once", help="Exit when the story ends.")] = False,
    port: Annotated[
        int | None, typer.Option(min=0, max=65535, help="Default: 8000, or any free port.")
    ] = None,
) -> None:
    """Play a whole pull request on the loader, with nothing to set up."""
    from dgl_bot.demo import DemoError
    from dgl_bot.demo.story import play

    with _failing_on(DemoError):
        play(once, port)


@app.command()
def serve(
    config: _Config = None,
    host: Annotated[str, typer.Option(help="The address to listen on.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535)] = 8000,
) -> None:
    """Migrate the database, then serve."""
    from dgl_bot import server
    from dgl_bot.files.settings import read_settings
    from dgl_bot.store.database import UnusableDatabaseError

    with _failing_on(UnusableDatabaseError):
        server.serve(read_settings(config), host, port)


@token_app.command("create")
def create_token(
    role: Annotated[_Role, typer.Option(case_sensitive=False)],
    name: Annotated[str | None, typer.Option(help="On the local forge, the author of its comments.")] = None,
    labels: Annotated[
        str, typer.Option(help="a,b: the labels that its runners may have. Default: any.")
    ] = "",
    repos: Annotated[str, typer.Option(help="a/b,c/d: the repositories that it opens. Default: all.")] = "",
    untrusted: Annotated[
        bool, typer.Option("--untrusted", help="Its runners take outsiders' code too.")
    ] = False,
    config: _Config = None,
) -> None:
    """Print a new token. It cannot be shown again."""
    from dgl_bot.bot import open_database
    from dgl_bot.files.fields import label
    from dgl_bot.files.settings import read_settings, repository_name
    from dgl_bot.store import tokens
    from dgl_bot.store.database import UnusableDatabaseError

    if role != _Role.RUNNER and (labels or untrusted):
        _fail("--labels and --untrusted go with --role runner only")
    if name is not None and not (0 < len(name) <= 100 and name.isprintable()):
        _fail("--name takes 1 to 100 printable characters")
    with _failing_on(ValueError, UnusableDatabaseError):
        label_list = [label(item) for item in labels.split(",") if item.strip()]
        repo_list = [repository_name(item.strip()) for item in repos.split(",") if item.strip()]
        settings = read_settings(config)
        for repo in sorted(set(repo_list) - settings.repositories.keys()):
            print(f"warning: the settings have no repository {repo}", file=sys.stderr)
        with open_database(settings).write() as session:
            secret = tokens.create_token(
                session, time.time(), role.value, name, label_list, repo_list, untrusted
            )
    print(secret)


@app.command()
def parse(
    name: Annotated[str, typer.Option(help="The mention that the bot answers to.")] = "dgl-bot",
) -> None:
    """Read a comment on standard input, and print its commands as JSON."""
    from dgl_bot.commands import parser
    from dgl_bot.commands.model import Invalid
    from dgl_bot.reports import usage

    def as_json(found: parser.Parsed) -> dict[str, object]:
        if isinstance(found, Invalid):
            return {"error": usage.invalid(found, name)}
        return {"command": found.verb} | {
            key: value for key, value in asdict(found).items() if value is not None
        }

    comment = sys.stdin.buffer.read(4 * (parser.MAX_COMMENT_CHARS + 2)).decode("utf-8-sig", errors="replace")
    print(json.dumps([as_json(found) for found in parser.parse(comment, name)], separators=(",", ":")))


@app.command()
def check(
    file: Annotated[Path | None, typer.Argument(help="Default: .dgl-bot.yml and dgl-bot-server.yml.")] = None,
) -> None:
    """Validate a pipeline or settings file."""
    from dgl_bot.files import check as checking

    with _failing_on():
        for path in [file] if file else checking.default_files():
            print(checking.check(path))


@app.command()
def compare(
    base: Annotated[str, typer.Argument(help="A branch, tag or commit.")],
    tests: Annotated[
        str, typer.Option(help="Suites, parts of names or regular expressions, with commas.")
    ] = "all",
    list_only: Annotated[bool, typer.Option("--list", help="Only list the selected benchmarks.")] = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False,
    kind: Annotated[
        str | None, typer.Option(help="pytest-benchmark, asv or command, in place of a pipeline file.")
    ] = None,
    path: Annotated[Path | None, typer.Option(help="The suite's folder or file.")] = None,
    run: Annotated[str | None, typer.Option(help="The command, for --kind command.")] = None,
    imports: Annotated[
        list[str] | None,
        typer.Option(help="With --kind: a package that each side must import from its own copy."),
    ] = None,
) -> None:
    """Compare the working tree's benchmarks with BASE, here, without a server."""
    from dgl_bot import compare as local
    from dgl_bot.commands.words import selection
    from dgl_bot.reports import benchmarks
    from dgl_runner.measure import driver
    from dgl_runner.measure.plan import MeasureError

    def say(line: str) -> None:
        print(line, file=sys.stderr)

    with _failing_on(MeasureError):
        root = local.repository_root()
        pipeline = local.pipeline_for(root, kind, path, run, imports or [])
        with local.planned(root, base, local.select_work(pipeline, selection(tests))) as plan:
            if list_only:
                names = driver.list_benchmarks(plan, say)
                print(
                    json.dumps({"benchmarks": [{"name": n} for n in names]}) if as_json else "\n".join(names)
                )
                return
            result = driver.compare(plan, say)
    if as_json and result.outcome != "error":
        print(json.dumps({"base": plan.base.commit, **result.model_dump(include={"benchmarks"})}))
    elif result.benchmarks:
        print(benchmarks.in_terminal(result.benchmarks))
    if result.outcome != "succeeded":
        _fail(result.message)
    if any(
        row.verdict == "slower" and pipeline.suites[row.suite].fail_on_regression for row in result.benchmarks
    ):
        _fail("A suite with `fail_on_regression` is slower.")


def main() -> None:
    app(prog_name="dgl-bot")
