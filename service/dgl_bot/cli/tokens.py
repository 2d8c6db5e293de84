"""`dgl-bot token`."""

import json
import sys
import time
from datetime import UTC, datetime
from enum import StrEnum
from typing import Annotated, Any

import typer

from dgl_bot.cli.shared import Config, database, fail, failing_on

commands = typer.Typer(help="Tokens for runners, readers and admins.", no_args_is_help=True)


class _Role(StrEnum):
    RUNNER = "runner"
    READ = "read"
    ADMIN = "admin"


@commands.command("create")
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
    config: Config = None,
) -> None:
    """Print a new token. It cannot be shown again."""
    from dgl_bot.config.fields import label
    from dgl_bot.config.settings import repository_name
    from dgl_bot.store import tokens

    if role != _Role.RUNNER and (labels or untrusted):
        fail("--labels and --untrusted go with --role runner only")
    if name is not None and not (0 < len(name) <= 100 and name.isprintable()):
        fail("--name takes 1 to 100 printable characters")
    with failing_on(ValueError):
        label_list = [label(item) for item in labels.split(",") if item.strip()]
        repo_list = [repository_name(item.strip()) for item in repos.split(",") if item.strip()]
    with database(config, may_be_new=True) as (settings, db):
        for repo in sorted(set(repo_list) - settings.repositories.keys()):
            print(f"warning: the settings have no repository {repo}", file=sys.stderr)
        with db.write() as session:
            secret = tokens.create_token(
                session, time.time(), role.value, name, label_list, repo_list, untrusted
            )
    print(secret)


@commands.command("list")
def list_tokens(
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False, config: Config = None
) -> None:
    """Show every token, but not its secret."""
    from dgl_bot.cli import terminal
    from dgl_bot.store import tokens

    with database(config) as (_, db), db.read() as session:
        listed: list[dict[str, Any]] = [
            {key: getattr(token, key) for key in ("id", "name", "role", "labels", "repos", "untrusted")}
            | {"created_at": _moment(token.created_at), "revoked_at": _moment(token.revoked_at)}
            for token in tokens.list_tokens(session)
        ]
    if as_json:
        print(json.dumps(listed, indent=2))
        return
    rows = []
    for each in listed:
        role = each["role"] + (", untrusted" if each["untrusted"] else "")
        scopes = (",".join(each[key]) or "any" for key in ("labels", "repos"))
        rows.append((each["id"], each["name"], role, *scopes, each["created_at"], each["revoked_at"]))
    if rows:
        terminal.table(("Id", "Name", "Role", "Labels", "Repositories", "Created", "Revoked"), rows)
    else:
        terminal.say("No tokens.")


def _moment(seconds: float | None) -> str | None:
    return None if seconds is None else f"{datetime.fromtimestamp(seconds, UTC):%Y-%m-%dT%H:%M:%SZ}"


@commands.command("revoke")
def revoke_token(
    token: Annotated[str, typer.Argument(help="Its id, its name, or the token itself.")],
    config: Config = None,
) -> None:
    """End a token for good. Its runners lose their jobs to others, and exit."""
    from dgl_bot.store import tokens

    with failing_on(ValueError), database(config) as (_, db), db.write() as session:
        revoked = tokens.revoke_token(session, time.time(), token.strip())
    print(f"Token {revoked.id} ({revoked.name}) is revoked.")
