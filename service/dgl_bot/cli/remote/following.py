"""Following a build or its logs as they happen."""

import codecs
import json
import sys
import time
from collections.abc import Iterable, Iterator

from dgl_bot.cli import terminal
from dgl_bot.cli.remote import views
from dgl_bot.cli.remote.client import Client, Json

_EXIT_CODES = {"succeeded": 0, "failed": 1, "error": 3, "cancelled": 4, "overrun": 4}
_FIRST_BYTE_OF_FIRST_ATTEMPT = "1:0"
_NOT_STARTED = ("waiting", "queued")


def watch(client: Client, path: str, as_json: bool, timeout: float | None) -> int:
    """Returns the exit code for the build's result."""
    if timeout:
        client.deadline = time.monotonic() + timeout
    shown: dict[str, str] = {}
    for build in client.events(f"{path}/events"):
        changed = [stage for stage in build["stages"] if shown.get(stage["name"]) != stage["status"]]
        shown |= {stage["name"]: stage["status"] for stage in changed}
        if changed and not as_json and build["finished_at"] is None:
            _tell(client, path, changed)
    if as_json:
        print(json.dumps(build))
    else:
        views.build(client, build)
    return _EXIT_CODES.get(build["status"], _EXIT_CODES["error"])


def _tell(client: Client, path: str, stages: list[Json]) -> None:
    waits = client.items(f"{path}/queue") if any(stage["status"] == "queued" for stage in stages) else []
    why = {wait["stage"]: f". {wait['message']}" for wait in waits if wait["reason"] not in ("needs", "next")}
    for stage in stages:
        name = stage["name"]
        terminal.say(
            f"{time.strftime('%H:%M:%S')} {name}: ", terminal.state(stage["status"]), why.get(name, "")
        )


def print_log(client: Client, path: str, stage: str | None, follow: bool, as_json: bool) -> None:
    if as_json:
        for piece in _pieces(client, path, stage, follow):
            print(json.dumps(piece), flush=True)
        return
    if follow and client.get(path)["stages"]:  # without any, the log is why the build could not run
        output: Iterable[bytes] = _with_headings(_pieces(client, path, stage, follow), named=stage is None)
    else:
        output = client.download(f"{path}/log/raw" if stage else f"{path}/log", stage=stage)
    if sys.stdout.isatty():
        output = (
            text.encode() for text in terminal.only_colours(codecs.iterdecode(output, "utf-8", "replace"))
        )
    for data in output:
        sys.stdout.buffer.write(data)
        sys.stdout.buffer.flush()


def _pieces(client: Client, path: str, stage: str | None, follow: bool) -> Iterator[Json]:
    if stage:
        names: Iterable[str] = [stage]
    else:
        names = _as_they_start(client, path) if follow else [s["name"] for s in client.get(path)["stages"]]
    for name in names:
        yield from client.events(f"{path}/log/events", follow, _FIRST_BYTE_OF_FIRST_ATTEMPT, stage=name)


def _as_they_start(client: Client, path: str) -> Iterator[str]:
    """Each stage once. The next is chosen only when the caller is done with the one before."""
    done: set[str] = set()
    while True:
        for build in client.events(f"{path}/events"):
            left = [stage for stage in build["stages"] if stage["name"] not in done]
            started = [stage["name"] for stage in left if stage["status"] not in _NOT_STARTED]
            if started:
                break
        else:
            return
        done.add(started[0])
        yield started[0]


def _with_headings(pieces: Iterable[Json], named: bool) -> Iterator[bytes]:
    current, gap = None, ""
    for piece in pieces:
        which = (piece["stage"], piece["attempt"])
        if which != current and (named or piece["attempt"] > 1):
            again = f", attempt {piece['attempt']}" if piece["attempt"] > 1 else ""
            yield f"{gap}===== {piece['stage']}{again} =====\n".encode()
        current, gap = which, "\n"
        yield piece["text"].encode()
