"""`dgl-bot init` and `dgl-bot doctor`."""

import json
import os
import sys
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any

import typer

from dgl_bot.cli.shared import Config, fail, failing_on
from dgl_bot.cli.texts import File
from dgl_bot.config.forges import ForgeName

commands = typer.Typer()


@commands.command()
def init(
    forge: Annotated[
        ForgeName | None, typer.Option(case_sensitive=False, help="Default: by the remote `origin`.")
    ] = None,
    public_url: Annotated[
        str | None, typer.Option(help="Where the forge can reach the service. Without it, the bot polls.")
    ] = None,
    venv: Annotated[
        bool,
        typer.Option(help="Whether each job installs the project, or uses the runner's Python as it is."),
    ] = True,
    only: Annotated[
        File | None, typer.Option(case_sensitive=False, help="Make one of the two files.")
    ] = None,
    actions: Annotated[
        bool, typer.Option("--actions", help="Write workflows for GitHub Actions, which need no service.")
    ] = False,
    label: Annotated[
        str | None, typer.Option(help="With --actions: measure only the pull requests that have this label.")
    ] = None,
    force: Annotated[bool, typer.Option("--force", help="Replace a file that is there.")] = False,
    show: Annotated[bool, typer.Option("--print", help="Print the files, and write nothing.")] = False,
) -> None:
    """Write a pipeline file and settings for the repository that you are in."""
    from dgl_bot.config import pipeline as pipeline_file
    from dgl_bot.config import settings as settings_file
    from dgl_bot.tools.init import pipeline, settings, writing
    from dgl_bot.tools.init.checkout import Checkout, InitError

    if (actions and (forge or public_url or only or not venv)) or (label is not None and not actions):
        raise typer.BadParameter("--label needs --actions, and that goes only with --force and --print")
    if actions:
        _init_actions(label, force, show)
        return
    public_url = public_url and public_url.strip().rstrip("/")
    with failing_on(InitError):
        checkout = Checkout(Path.cwd())
        made = {}
        if only != File.SETTINGS:
            made[File.PIPELINE] = pipeline.draft(checkout, venv)
        if only != File.PIPELINE:
            made[File.SETTINGS] = settings.draft(checkout, forge, public_url)
        texts = {
            kind: writing.as_text(kind.value, draft, public_url) for kind, draft in made.items() if draft
        }
        for kind, text in texts.items():
            path = checkout.root / (pipeline_file if kind == File.PIPELINE else settings_file).FILE_NAME
            if show:
                print(f"--- # {path.name}\n{text}", end="")
            elif writing.write(path, text, force):
                print(f"Wrote {os.path.relpath(path)}{_summary(made[kind])}")
            else:
                print(f"Left {os.path.relpath(path)} as it is. `--only {kind} --force` replaces it.")
    for note in checkout.notes:
        print(f"note: {note}", file=sys.stderr)
    if texts.keys() != made.keys():
        fail(
            f"No tests or benchmarks were found, so write {pipeline_file.FILE_NAME} yourself. The least is\n"
            "  stages: [{name: Unit test, run: YOUR COMMAND}]"
        )
    if not show:
        print(f"Commit and push {pipeline_file.FILE_NAME}. Then `dgl-bot doctor` says what is left to do.")
        if any(suite["kind"] != "tests" for suite in made.get(File.PIPELINE, {}).get("suites", {}).values()):
            print("`dgl-bot compare HEAD` tries the benchmarks here and now, on your uncommitted changes.")


def _init_actions(label: str | None, force: bool, show: bool) -> None:
    from dgl_bot.config.pipeline import FILE_NAME
    from dgl_bot.tools.init import pipeline, workflows, writing
    from dgl_bot.tools.init.checkout import Checkout, InitError

    with failing_on(InitError):
        checkout, action = Checkout(Path.cwd()), workflows.own_action()
        for name, text in workflows.texts(action, label, bool(checkout.text(".gitmodules").strip())).items():
            if show:
                print(f"--- # {name}\n{text}", end="")
                continue
            (path := checkout.root / name).parent.mkdir(parents=True, exist_ok=True)
            shown = os.path.relpath(path)
            print(
                f"Wrote {shown}"
                if writing.write(path, text, force)
                else f"Left {shown} as it is. `--force` replaces it."
            )
        suites = {} if checkout.has(FILE_NAME) else pipeline.draft(checkout, True).get("suites", {})
    if not checkout.has(FILE_NAME) and all(suite["kind"] == "tests" for suite in suites.values()):
        print(f"note: No suite of benchmarks was found. Name yours in {FILE_NAME}.", file=sys.stderr)
    if action == workflows.PLACEHOLDER:
        print(
            f"note: In both files, replace {action} with dgl-bot's repository and a tag or commit.",
            file=sys.stderr,
        )
    if not show:
        print("Commit both. The second takes effect once it is on the default branch.")


def _summary(draft: dict[str, Any]) -> str:
    lines = [
        *(f"stage {stage['name']}: {stage['run']}" for stage in draft.get("stages", ())),
        *(
            f"suite {name}: {suite['kind']}" + (f" in {suite['path']}" if "path" in suite else "")
            for name, suite in draft.get("suites", {}).items()
        ),
        *(
            f"repository {name}: forge {keys['forge']}"
            for name, keys in draft.get("repositories", {}).items()
        ),
        *(
            f"set the variable {value[2:-1]}"
            for keys in draft.get("repositories", {}).values()
            for value in keys.values()
            if value.startswith("${")
        ),
    ]
    return "".join(f"\n  {line}" for line in lines)


@commands.command()
def doctor(
    config: Config = None,
    url: Annotated[
        str | None,
        typer.Option(envvar="DGL_BOT_URL", help="The service, where the settings have no public_url."),
    ] = None,
    hooks_token_file: Annotated[
        Path | None,
        typer.Option(help="A forge token of an admin of the repository, used only to read its webhooks."),
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False,
) -> None:
    """Check the set-up, and say how to fix what is wrong. Exits with 1 if there is a problem."""
    from dgl_bot.cli import terminal
    from dgl_bot.cli.remote.client import ServiceError
    from dgl_bot.cli.remote.connection import DEFAULT_URL, read_token
    from dgl_bot.tools.doctor.examination import examine

    with failing_on(ServiceError):
        hooks_token = read_token(hooks_token_file) if hooks_token_file else None
    findings = []
    for found in examine(config, url or DEFAULT_URL, hooks_token):
        findings.append(found)
        if not as_json:
            subject = " ".join(filter(None, (found.repo, found.check)))
            terminal.say(
                terminal.state(found.level), " " * (8 - len(found.level)), f"{subject}: {found.text}"
            )
            if found.remedy:
                terminal.say(f"        -> {found.remedy}")
    if as_json:
        print(json.dumps([asdict(found) for found in findings]))
    if any(found.level == "problem" for found in findings):
        raise typer.Exit(1)
