"""The subcommands that start or stop a build. They need an admin token."""

import json
from typing import TYPE_CHECKING, Annotated

import typer

from dgl_bot.cli.remote.connection import (
    DEFAULT_URL,
    AsJson,
    BuildName,
    Timeout,
    TokenFile,
    Url,
    build_path,
    connected,
    pull_path,
    repo_path,
)
from dgl_bot.cli.remote.reading import NO_RESULT, PANEL

if TYPE_CHECKING:
    from dgl_bot.cli.remote.client import Client, Json

commands = typer.Typer()
_Watch = Annotated[bool, typer.Option("--watch", help="Wait for the build, and exit as `watch` does.")]


def _report(
    client: "Client", build: "Json", as_json: bool, watch: bool = False, timeout: float | None = None
) -> None:
    from dgl_bot.cli.remote import following, views

    if not as_json:
        views.heading(client, build)
    elif not watch:
        print(json.dumps(build))
    if watch:
        raise typer.Exit(following.watch(client, f"/builds/{build['id']}", as_json, timeout))


@commands.command(rich_help_panel=PANEL)
def run(
    pull: Annotated[
        str | None,
        typer.Argument(
            help="As owner/repo#12, or its number. With --branch, the repository if there are several."
        ),
    ] = None,
    instance: Annotated[str | None, typer.Argument(help="What to measure on. Without it, CI runs.")] = None,
    tests: Annotated[str, typer.Argument(help="Suites, parts of names or patterns, with commas.")] = "all",
    branch: Annotated[str | None, typer.Argument(help="Default: the pull request's target.")] = None,
    by_hand: Annotated[
        str | None, typer.Option("--branch", metavar="NAME", help="Build this branch, and no pull request.")
    ] = None,
    stages: Annotated[
        list[str] | None, typer.Option("--stage", help="With --branch: only this one, and what it needs.")
    ] = None,
    sha: Annotated[
        str | None, typer.Option(help="Run only if this is the head. An outsider's commit needs it, in full.")
    ] = None,
    bisect: Annotated[bool, typer.Option("--bisect", help="Find the commit that caused a slowdown.")] = False,
    watch: _Watch = False,
    timeout: Timeout = None,
    as_json: AsJson = False,
    url: Url = DEFAULT_URL,
    token_file: TokenFile = None,
) -> None:
    """Start CI or a regression run on a pull request, or build a branch."""
    from dgl_bot.commands.words import selection

    if bisect and instance is None:
        raise typer.BadParameter("--bisect needs an instance and tests")
    if by_hand is None and (pull is None or stages):
        raise typer.BadParameter("name a pull request, or a --branch; --stage goes only with that")
    if by_hand is not None and instance is not None:
        raise typer.BadParameter("--branch runs stages; the branch to compare with is the fourth argument")
    if timeout and not watch:
        raise typer.BadParameter("--timeout needs --watch")
    asked: dict[str, object] = {"command": "ci"} if by_hand is None else {"branch": by_hand, "stages": stages}
    if instance is not None:
        command = "bisect" if bisect else "run"
        asked = {"command": command, "instance": instance, "tests": selection(tests), "branch": branch}
    with connected(url, token_file, trouble=NO_RESULT if watch else 1) as client:
        owner = (
            pull_path(client, pull or "")
            if by_hand is None
            else repo_path(client, pull, "as the first argument")
        )
        _report(client, client.post(f"{owner}/builds", **asked, sha=sha), as_json, watch, timeout)


@commands.command(rich_help_panel=PANEL)
def retry(
    build: BuildName,
    watch: _Watch = False,
    timeout: Timeout = None,
    as_json: AsJson = False,
    url: Url = DEFAULT_URL,
    token_file: TokenFile = None,
) -> None:
    """Run the stages of a CI build again that did not pass."""
    if timeout and not watch:
        raise typer.BadParameter("--timeout needs --watch")
    with connected(url, token_file, build, NO_RESULT if watch else 1) as client:
        new = client.post(f"{build_path(client, build)}/retry")
        client.key = None  # a link's key opens only the old build
        _report(client, new, as_json, watch, timeout)


@commands.command(rich_help_panel=PANEL)
def cancel(
    build: BuildName, as_json: AsJson = False, url: Url = DEFAULT_URL, token_file: TokenFile = None
) -> None:
    """Stop a build."""
    with connected(url, token_file, build) as client:
        _report(client, client.post(f"{build_path(client, build)}/cancel"), as_json)
