"""The options of the `dgl-runner` command, and their checks."""

import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

import httpx
import typer
from pydantic import TypeAdapter, ValidationError

from dgl_runner import protocol, system
from dgl_runner.isolation import service_files
from dgl_runner.isolation.access import Mount
from dgl_runner.machine.host import Use
from dgl_runner.text import parse_size
from dgl_runner.workspace.variables import TOKEN_VARIABLE

Python = Annotated[
    str | None, typer.Option(metavar="PATH", help="What `python` is in a job. Default: the runner's own.")
]
Sandbox = Annotated[
    Use,
    typer.Option(
        envvar="DGL_RUNNER_SANDBOX",
        case_sensitive=False,
        help="bubblewrap: where it works, or else fail, or never.",
    ),
]
Docker = Annotated[
    Use,
    typer.Option(
        envvar="DGL_RUNNER_DOCKER", case_sensitive=False, help="The same, for jobs with an `image`."
    ),
]
MinFree = Annotated[
    str,
    typer.Option(
        envvar="DGL_RUNNER_MIN_FREE", metavar="SIZE", help="With less room on the disk, take no jobs."
    ),
]
DEFAULT_MIN_FREE = "1GB"

_MOUNT_WORDS = re.compile(r"(:(ro|rw|public|unsearched))+\Z", re.IGNORECASE)


def checked_url(text: str) -> str:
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


def checked_labels(options: list[str] | None) -> list[str]:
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


def checked_variables(options: list[str] | None) -> list[str]:
    names = _items(options)
    if TOKEN_VARIABLE in map(system.variable_name, names):
        raise typer.BadParameter("A job never gets the runner's token.", param_hint="--pass-env")
    if any("=" in name for name in names):
        raise typer.BadParameter("Give a name alone; the value is the runner's own.", param_hint="--pass-env")
    return names


def checked_size(text: str) -> int:
    try:
        return parse_size(text)
    except ValueError as error:
        raise typer.BadParameter(f"{text!r}: {error}.", param_hint="--min-free") from None


def checked_mounts(options: list[str] | None, hidden: Sequence[Path]) -> list[Mount]:
    mounts = [_mount(option) for option in options or []]
    closed = [mount.path for mount in mounts if not mount.public]
    for mount in mounts:
        try:
            if mount.public and mount.searched:
                service_files.search(mount.path, [*hidden, *closed], lambda: None)
        except service_files.TooLarge as error:
            raise typer.BadParameter(
                f"{mount.path} {error}, too many to search for a service's files before each untrusted job. "
                "If it will never hold any, add :unsearched.",
                param_hint="--mount",
            ) from None
    return mounts


def _mount(option: str) -> Mount:
    name = _MOUNT_WORDS.sub("", option)
    words = set(option[len(name) :].lower().split(":"))
    path = Path(os.path.abspath(Path(name).expanduser()))  # noqa: PTH100
    if not name or not path.exists() or path == path.parent:
        fault = "is not a folder or file below the root, followed at most by :ro, :rw, :public or :unsearched"
    elif {"ro", "rw"} <= words:
        fault = "has both :ro and :rw"
    elif "unsearched" in words and "public" not in words:
        fault = "has :unsearched without :public"
    else:
        return Mount(path, "rw" in words, "public" in words, "unsearched" not in words)
    raise typer.BadParameter(f"{option!r} {fault}.", param_hint="--mount")
