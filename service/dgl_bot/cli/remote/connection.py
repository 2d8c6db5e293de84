"""Which service a command talks to, and which build or pull request it names."""

import os
import re
import sys
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated
from urllib.parse import parse_qs, urlsplit

import typer

from dgl_bot.cli.shared import a_time, parser

if TYPE_CHECKING:
    from dgl_bot.cli.remote.client import Client

DEFAULT_URL = "http://127.0.0.1:8000"
_TOKEN_VARIABLE = "DGL_BOT_TOKEN"
MAX_TOKEN_BYTES = 4096
_PULL = r"(?:(?P<repo>\w[\w.-]*/[\w.-]+)#|#)(?P<pull>[0-9]{1,9})"
_LINK = re.compile(r"(?P<service>https?://.+?)(?:/api/v1)?/builds/(?P<id>[0-9]{1,9})(?:[/?#].*)?")

Url = Annotated[str, typer.Option(envvar="DGL_BOT_URL", help="The service.")]
TokenFile = Annotated[
    Path | None, typer.Option(help=f"Holds the token. Default: the variable {_TOKEN_VARIABLE}.")
]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON, as REST gives it.")]
Timeout = Annotated[
    float | None,
    typer.Option(parser=parser(a_time), metavar="TIME", help="Stop watching after so long: 30m."),
]
BuildName = Annotated[
    str,
    typer.Argument(
        metavar="BUILD",
        help="An id; owner/repo#12 for a pull request's newest build, or owner/repo#12/3 for its third; "
        "or a link from a comment.",
    ),
]


def read_token(file: Path) -> str:
    from dgl_bot.cli.remote.client import ServiceError
    from dgl_runner.text import decode

    try:
        with file.open("rb") as opened:
            data = opened.read(MAX_TOKEN_BYTES + 1)
    except OSError as error:
        raise ServiceError(f"{file}: {error.strerror}") from None
    if len(data) > MAX_TOKEN_BYTES:
        raise ServiceError(f"The token file {file} is over the limit of {MAX_TOKEN_BYTES} bytes.")
    try:
        if token := decode(data).strip():
            return token
    except ValueError as error:
        raise ServiceError(f"{file} {error}.") from None
    raise ServiceError(f"{file} is empty.")


@contextmanager
def connected(url: str, token_file: Path | None, build: str = "", trouble: int = 1) -> Iterator["Client"]:
    """A link names its own service, which gets the token only if it is the one at `url`."""
    from dgl_bot.cli.remote.client import Client, ServiceError
    from dgl_bot.cli.terminal import plain

    try:
        token = read_token(token_file) if token_file else os.environ.get(_TOKEN_VARIABLE, "").strip()
        key = None
        if link := _LINK.fullmatch(build.strip()):
            token = token if link["service"] == url.rstrip("/") else ""
            url, key = link["service"], parse_qs(urlsplit(link[0]).query).get("key", [None])[0]
        with closing(Client(url, token, key)) as client:
            yield client
    except ServiceError as error:
        print(plain(str(error)), file=sys.stderr)
        raise typer.Exit(trouble) from None


def pull_path(client: "Client", given: str) -> str:
    """The repository may be left out where the caller sees only one."""
    from dgl_bot.cli.remote.client import ServiceError

    given = given.strip()
    found = re.fullmatch(_PULL, f"#{given}" if given.isdecimal() else given, re.ASCII)
    if not found:
        raise ServiceError(f"{given!r} is not a pull request, such as owner/repo#12.")
    repo = repo_path(client, found["repo"], f"as in owner/repo#{found['pull']}")
    return f"{repo}/pulls/{found['pull']}"


def repo_path(client: "Client", given: str | None, how: str) -> str:
    from dgl_bot.cli.remote.client import ServiceError

    if given and not re.fullmatch(r"\w[\w.-]*/(?!\.+$)[\w.-]+", given, re.ASCII):
        raise ServiceError(f"{given!r} is not a repository, such as owner/repo.")
    repos = [given] if given else [repo["name"] for repo in client.items("/repos", 2)]
    if len(repos) != 1:
        raise ServiceError(f"Name the repository too, {how}.")
    return f"/repos/{repos[0]}"


def build_path(client: "Client", given: str) -> str:
    from dgl_bot.cli.remote.client import ServiceError

    given = given.strip()
    if link := _LINK.fullmatch(given):
        return f"/builds/{link['id']}"
    if re.fullmatch(r"[0-9]{1,9}", given):
        return f"/builds/{given}"
    found = re.fullmatch(rf"(?P<whole>{_PULL})(?:/(?P<number>[0-9]{{1,9}}))?", given, re.ASCII)
    if not found:
        raise ServiceError(f"{given!r} is not a build: give an id, owner/repo#12, owner/repo#12/3 or a link.")
    pull = pull_path(client, found["whole"])
    build = (
        client.get(f"{pull}/builds/{found['number']}") if found["number"] else client.get(pull)["last_build"]
    )
    if build is None:
        raise ServiceError("This pull request has no builds yet.")
    return f"/builds/{build['id']}"
