"""The `dgl-runner` command."""

import logging
import shutil
import sys
from pathlib import Path
from typing import Annotated

import httpx
import typer
from pydantic import TypeAdapter, ValidationError

from dgl_runner import hardware, protocol
from dgl_runner.client import Refused
from dgl_runner.credentials import TokenError, take_token
from dgl_runner.environment import TOKEN_VARIABLE, SetupError, find_interpreter, inherited_variables
from dgl_runner.job import Host
from dgl_runner.runner import Runner
from dgl_runner.workdir import WorkDir, WorkDirError

_app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False)


@_app.callback()
def _commands() -> None:
    """Runs the jobs of a dgl-bot service on this machine."""


@_app.command("start")
def _start(
    url: Annotated[str, typer.Option(help="The service, such as http://127.0.0.1:8000.")],
    work_dir: Annotated[Path, typer.Option(help="Where jobs run and caches are kept. One per runner.")],
    labels: Annotated[
        list[str] | None, typer.Option(metavar="A,B", help="The jobs to take. Default: the token's, or cpu.")
    ] = None,
    name: Annotated[
        str | None, typer.Option(help="Default: the host's name and a digest of the work folder's path.")
    ] = None,
    once: Annotated[bool, typer.Option("--once", help="Exit after one job.")] = False,
    python: Annotated[
        str | None, typer.Option(metavar="PATH", help="What `python` is in a job. Default: the runner's own.")
    ] = None,
    pass_env: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="A variable that jobs inherit. May be repeated.")
    ] = None,
    token_file: Annotated[
        Path | None,
        typer.Option(help=f"Holds the token, in place of {TOKEN_VARIABLE}. Waited for if absent."),
    ] = None,
) -> None:
    """Take jobs, one at a time, until stopped."""
    logging.basicConfig(format="%(asctime)s %(message)s", datefmt="%Y-%m-%d %H:%M:%S")
    logging.getLogger("dgl_runner").setLevel(logging.INFO)
    url, labels, pass_env = _checked_url(url), _checked_labels(labels), _checked_variables(pass_env)
    if name is not None and not 1 <= len(name.strip()) <= 200:
        raise typer.BadParameter("A name has 1 to 200 characters.", param_hint="--name")
    try:
        if shutil.which("git") is None:
            raise SetupError("The runner needs git, and there is none on PATH.")
        interpreter = str(find_interpreter(python or sys.executable))
        host = Host(url, WorkDir(work_dir), interpreter, inherited_variables(pass_env))
        hello = protocol.Hello(
            protocol=protocol.VERSION,
            name=name.strip() if name else host.work_dir.default_name(),
            labels=labels,
            hardware=hardware.describe(),
        )
        runner = Runner(host, hello)
        host.work_dir.remove_job_folders()
        runner.serve(take_token(token_file), once)
    except (Refused, SetupError, TokenError, WorkDirError) as error:
        typer.echo(f"dgl-runner: {error}", err=True)
        raise typer.Exit(1) from error


def _checked_url(text: str) -> str:
    text = text.strip().rstrip("/")
    try:
        url = httpx.URL(text)
    except httpx.InvalidURL as error:
        raise typer.BadParameter(str(error), param_hint="--url") from error
    if url.scheme not in ("http", "https") or not url.host or url.userinfo or url.query or url.fragment:
        raise typer.BadParameter(
            "It must look like https://ci.example.org, at most with a path.", param_hint="--url"
        )
    return str(url)


def _items(options: list[str] | None) -> list[str]:
    return [item.strip() for option in options or [] for item in option.split(",") if item.strip()]


def _checked_labels(options: list[str] | None) -> list[str]:
    labels = list(dict.fromkeys(label.lower() for label in _items(options)))
    if len(labels) > 64:
        raise typer.BadParameter("A runner has at most 64 labels.", param_hint="--labels")
    for label in labels:
        try:
            TypeAdapter(protocol.Label).validate_python(label)
        except ValidationError:
            rule = "up to 64 letters, digits, '.', '_' and '-', starting with a letter or digit"
            raise typer.BadParameter(f"{label!r} is not a label: {rule}.", param_hint="--labels") from None
    return labels


def _checked_variables(options: list[str] | None) -> list[str]:
    names = _items(options)
    if TOKEN_VARIABLE in names:
        raise typer.BadParameter("A job never gets the runner's token.", param_hint="--pass-env")
    if any("=" in name for name in names):
        raise typer.BadParameter("Give a name alone; the value is the runner's own.", param_hint="--pass-env")
    return names


def main() -> None:
    _app(prog_name="dgl-runner")
