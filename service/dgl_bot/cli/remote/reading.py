"""The subcommands that only look."""

import json
from pathlib import Path
from typing import Annotated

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
)
from dgl_bot.cli.shared import failing_on

commands = typer.Typer()
PANEL = "With a running service"
NO_RESULT = 5
"""The exit code of watching when the service cannot tell the result, since 1 means that the build failed."""


@commands.command(rich_help_panel=PANEL)
def builds(
    repo: Annotated[list[str] | None, typer.Option(help="As owner/name.")] = None,
    pull: Annotated[list[int] | None, typer.Option(help="A pull request's number.")] = None,
    branch: Annotated[list[str] | None, typer.Option(help="Builds of this branch itself.")] = None,
    sha: Annotated[list[str] | None, typer.Option(help="A commit, or its start.")] = None,
    status: Annotated[
        list[str] | None, typer.Option(help="Such as running or failed. May be repeated.")
    ] = None,
    kind: Annotated[
        list[str] | None, typer.Option(help="ci, regression, bisect or merge_queue. May be repeated.")
    ] = None,
    limit: Annotated[int, typer.Option(min=1, max=100_000, help="The most to list.")] = 20,
    as_json: AsJson = False,
    url: Url = DEFAULT_URL,
    token_file: TokenFile = None,
) -> None:
    """List builds, newest first."""
    from dgl_bot.cli.remote import views

    words = {
        name: [word for each in given or () for word in each.lower().replace(",", " ").split()]
        for name, given in (("status", status), ("kind", kind))
    }
    with connected(url, token_file) as client:
        found = client.items("/builds", limit, repo=repo, pull=pull, branch=branch, sha=sha, **words)
    if as_json:
        print(json.dumps(found))
    else:
        views.builds(found)


@commands.command(rich_help_panel=PANEL)
def show(
    build: BuildName, as_json: AsJson = False, url: Url = DEFAULT_URL, token_file: TokenFile = None
) -> None:
    """Show a build with its stages, failing tests and verdicts."""
    from dgl_bot.cli.remote import views

    with connected(url, token_file, build) as client:
        path = build_path(client, build)
        found = client.get(path)
        if as_json:
            failing = client.items(f"{path}/tests", outcome=["failed", "error"])
            print(
                json.dumps(
                    found | {"failing_tests": failing, "benchmarks": client.items(f"{path}/benchmarks")}
                )
            )
        else:
            views.build(client, found)


@commands.command(rich_help_panel=PANEL)
def logs(
    build: BuildName,
    stage: Annotated[str | None, typer.Option(help="Only this stage's log, without a heading.")] = None,
    follow: Annotated[bool, typer.Option("--follow", "-f", help="Keep printing until it ends.")] = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print a line of JSON for each piece.")] = False,
    url: Url = DEFAULT_URL,
    token_file: TokenFile = None,
) -> None:
    """Print a build's logs."""
    from dgl_bot.cli.remote import following

    with connected(url, token_file, build) as client:
        following.print_log(client, build_path(client, build), stage, follow, as_json)


@commands.command(rich_help_panel=PANEL)
def watch(
    build: BuildName,
    timeout: Timeout = None,
    as_json: AsJson = False,
    url: Url = DEFAULT_URL,
    token_file: TokenFile = None,
) -> None:
    """Wait for a build. Exits with 0 if it succeeded, 1 if it failed, 3 for an error, 4 if it was stopped."""
    from dgl_bot.cli.remote import following

    with connected(url, token_file, build, NO_RESULT) as client:
        raise typer.Exit(following.watch(client, build_path(client, build), as_json, timeout))


@commands.command(rich_help_panel=PANEL)
def artifacts(
    build: BuildName,
    folder: Annotated[Path, typer.Argument(metavar="[DIR]", help="An empty or new folder.")] = Path(
        "artifacts"
    ),
    stage: Annotated[str | None, typer.Option(help="Only this stage's, without a folder of its own.")] = None,
    url: Url = DEFAULT_URL,
    token_file: TokenFile = None,
) -> None:
    """Download a build's artifacts, into a folder for each stage."""
    from dgl_bot.cli.remote.artifacts import download
    from dgl_bot.cli.terminal import say
    from dgl_bot.text.units import count

    with failing_on(), connected(url, token_file, build) as client:
        for name, target, files in download(client, build_path(client, build), stage, folder):
            say(f"{name}: {count(files, 'file')} in {target}")


@commands.command(rich_help_panel=PANEL)
def runners(as_json: AsJson = False, url: Url = DEFAULT_URL, token_file: TokenFile = None) -> None:
    """List the runners, and what each is doing."""
    from dgl_bot.cli.remote import views

    with connected(url, token_file) as client:
        found = client.items("/runners")
    if as_json:
        print(json.dumps(found))
    else:
        views.runners(found)


@commands.command(rich_help_panel=PANEL)
def queue(
    repo: Annotated[list[str] | None, typer.Option(help="As owner/name.")] = None,
    as_json: AsJson = False,
    url: Url = DEFAULT_URL,
    token_file: TokenFile = None,
) -> None:
    """List the jobs that have not started, and why each waits."""
    from dgl_bot.cli.remote import views

    with connected(url, token_file) as client:
        found = client.items("/queue", repo=repo)
    if as_json:
        print(json.dumps(found))
    else:
        views.queue(found)
