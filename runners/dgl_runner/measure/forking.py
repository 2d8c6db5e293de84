"""Pays for a heavy import seldom, by forking both sides' workers from one fork server. Linux only.

A fork server per side would be wrong: all of a side's workers would inherit the same luck, and more pairs
would only make the bias look more certain.
"""

import contextlib
import json
import os
import random
import socket
import subprocess
import sys
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, Any

from dgl_runner.measure.preparation import own_folders
from dgl_runner.measure.preparation.sides import Site
from dgl_runner.measure.workers import BOOT, Event, Launch, Process
from dgl_runner.protocol import Side
from dgl_runner.system import APART, Guard

_QUICK_TO_IMPORT = {"numpy"}
_OWN_TO_A_SIDE = {"WORKSPACE", "GIT_COMMIT", "DGL_SIDE", "PYTHONPATH", "PATH", *own_folders.VARIABLES}
"""Variables that a forked worker can still set for itself. A library may read any other as it loads."""
_ANSWER_SECONDS = 300


@dataclass
class Recipe:
    """What a fork server loads for one suite."""

    python: str
    variables: dict[str, str]
    variables_at_import: dict[str, dict[str, str]]
    import_paths: dict[Side, list[str]]
    modules: dict[str, None] = field(default_factory=dict)
    files: set[tuple[str, str]] = field(default_factory=set)
    """Each top-level module that either side loaded, with its file."""

    def learn(self, reports: list[Event]) -> None:
        """Add the modules that both sides had loaded."""
        base, head = reports
        both = set(base["modules"])
        self.modules.update(dict.fromkeys(name for name in head["modules"] if name in both))
        self.files.update(base["files"].items(), head["files"].items())

    def key(self) -> str:
        settings = sorted(
            (lib, *each) for lib, own in self.variables_at_import.items() for each in own.items()
        )
        return json.dumps([self.python, self.variables, settings], sort_keys=True)


def recipe_for(sites: Mapping[Side, Site], collected: Mapping[Side, Event]) -> Recipe | None:
    """None where the sides differ in more than their checkouts, or where starting afresh is cheap."""
    if sys.platform != "linux":
        return None
    base, head = (
        (
            sites[side].python,
            {name: value for name, value in sites[side].variables.items() if name not in _OWN_TO_A_SIDE},
            collected[side]["libraries"]["variables"],
        )
        for side in sites
    )
    if base != head or set(head[2]) <= _QUICK_TO_IMPORT:
        return None
    recipe = Recipe(*head, {side: collected[side]["import_path"] for side in sites})
    recipe.learn([collected[side]["libraries"] for side in sites])
    return recipe


class ForkServerLost(Exception):
    pass


class _ForkServer:
    def __init__(self, recipe: Recipe, scratch: Path, guard: Guard) -> None:
        self._guard = guard
        self.hash_seed = str(random.SystemRandom().randrange(1, 2**32))
        self._line, theirs = socket.socketpair()
        self._line.settimeout(_ANSWER_SECONDS)
        with theirs:
            self._process = subprocess.Popen(
                [recipe.python, str(BOOT), "fork_server", str(theirs.fileno())],
                cwd=scratch,
                env={
                    "PYTHONHASHSEED": self.hash_seed,
                    **{name: os.environ[name] for name in ("PATH", "HOME") if name in os.environ},
                    **recipe.variables,
                },
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                pass_fds=[theirs.fileno()],
                **APART,
            )
        guard.watch(self._process.pid)
        self._lost = False
        self._loaded: set[str] = set()
        self._files: dict[str, str] = {}

    def ask(self, descriptors: tuple[int, ...] = (), **order: object) -> Any:
        if self._lost:
            raise ForkServerLost
        self._lost = True  # Until the answer is in: after Ctrl-C the next answer would be this one.
        data = json.dumps(order).encode() + b"\n"
        try:
            socket.send_fds(self._line, [data[:1]], descriptors)
            self._line.sendall(data[1:])
            with self._line.makefile("rb") as answers:
                answer = json.loads(answers.readline())
        except (OSError, ValueError) as error:
            raise ForkServerLost from error
        self._lost = False
        return answer

    def load(self, recipe: Recipe) -> bool:
        """False if a side would have taken any of these modules from elsewhere, such as its checkout."""
        if missing := [name for name in recipe.modules if name not in self._loaded]:
            self._files = self.ask(
                do="load", modules=["pytest", *missing], variables=recipe.variables_at_import
            )
            self._loaded.update(missing)
        return not self._lost and all(self._files.get(name, file) == file for name, file in recipe.files)

    def close(self) -> None:
        self._guard.end(self._process.pid)
        self._process.wait()
        self._line.close()


class _Forked:
    def __init__(
        self, fork_server: _ForkServer, site: Site, import_path: list[str], log: IO[bytes], events: int
    ) -> None:
        self._fork_server = fork_server
        their_input, orders = os.pipe()
        self.stdin: IO[bytes] | None = os.fdopen(orders, "wb")
        try:
            self.pid: int = fork_server.ask(
                (their_input, log.fileno(), events),
                do="fork",
                folder=str(site.checkout),
                variables={"PYTHONHASHSEED": fork_server.hash_seed, **site.variables},
                import_path=import_path,
            )
        except BaseException:
            self.stdin.close()
            raise
        finally:
            os.close(their_input)

    def poll(self) -> int | None:
        with contextlib.suppress(ForkServerLost):
            code: int | None = self._fork_server.ask(do="poll", pid=self.pid)
            return code
        return None

    def wait(self) -> None:
        with contextlib.suppress(ForkServerLost):
            self._fork_server.ask(do="reap", pid=self.pid)


class ForkServers:
    """One for each distinct environment, shared by the suites that have it."""

    def __init__(self, scratch: Path, guard: Guard) -> None:
        self._scratch, self._guard = scratch, guard
        self._live: dict[str, _ForkServer] = {}

    def launch(self, recipe: Recipe) -> Launch | None:
        """None if this suite's workers must start afresh."""
        key = recipe.key()
        if key not in self._live:
            self._live[key] = _ForkServer(recipe, self._scratch, self._guard)
        fork_server = self._live[key]
        try:
            if not fork_server.load(recipe):
                return None
        except ForkServerLost:
            return None

        def launch(site: Site, log: IO[bytes], events: int) -> Process:
            return _Forked(fork_server, site, recipe.import_paths[site.side], log, events)

        return launch

    def close(self) -> None:
        """The next launch starts a new fork server, with a new hash seed and layout."""
        while self._live:
            self._live.popitem()[1].close()
