"""What the demo's maintainer does, and what must come of it."""

import queue
import shlex
import signal
import sys
import tempfile
import threading
import time
from contextlib import suppress
from pathlib import Path

from rich.console import Console

from dgl_bot.text import units
from dgl_bot.tools.demo import DemoError, stack
from dgl_bot.tools.demo.project import BASE, BRANCH, Project, check_installed
from dgl_bot.tools.demo.thread import Thread


def play(once: bool, port: int | None) -> None:
    check_installed()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    console = Console(markup=False, highlight=False)
    began = time.monotonic()
    with tempfile.TemporaryDirectory(prefix="dgl-demo-", ignore_cleanup_errors=True) as name:
        _narrate(console, "Making a git repository of the loader, and starting the service and a runner.")
        project = Project(Path(name) / "loader")
        with stack.running(Path(name), project.path, port) as running:
            _narrate(
                console, f"A pull request opens with a lint error: {project.add_helper_with_unused_import()}"
            )
            thread = Thread(running, console, BRANCH, BASE, "[Refactor] Tidy the loader")
            _story(console, project, thread)
            _narrate(console, f"That took {units.duration(time.monotonic() - began)}.")
            if not once:
                with suppress(KeyboardInterrupt):
                    _hand_over(console, project, running, thread)


def _narrate(console: Console, text: str) -> None:
    console.print(f"\n▶ {text}", style="bold cyan", soft_wrap=True)


def _expect(thread: Thread, number: int, status: str) -> None:
    if (found := thread.until_result(number)["status"]) != status:
        raise DemoError(
            f"Build {number} should have ended as {status}, but ended as {found}: see its comment."
        )


def _story(console: Console, project: Project, thread: Thread) -> None:
    _expect(thread, 1, "failed")

    _narrate(console, f"Its author pushes the fix: {project.remove_unused_import()}")
    thread.until_running(2, "Torch CPU Unit test")
    _narrate(console, f"While the tests run, another push overruns the build: {project.slow_down()}")
    _expect(thread, 2, "overrun")
    _expect(thread, 3, "succeeded")

    _narrate(console, "Every test passes, but did that last commit cost anything? A maintainer asks.")
    thread.comment(f"@dgl-bot run cpu kernel,api {BASE}")
    _expect(thread, 4, "succeeded")
    rows = thread.benchmarks(4)
    slower = [row["name"] for row in rows if row["verdict"] == "slower"]
    changed = [row["name"] for row in rows if project.is_slowed(row["name"])]
    caught = set(slower) & set(changed)
    if not caught:
        raise DemoError("The slowdown was not found. Is this machine very busy?")
    _narrate(
        console,
        f"Found slower: {len(caught)} of the {len(changed)} benchmarks that run the changed code, "
        f"and {len(slower) - len(caught)} of the other {len(rows) - len(changed)}.",
    )


def _hand_over(console: Console, project: Project, running: stack.Stack, thread: Thread) -> None:
    _narrate(
        console, "The service is still up, and the links above work. Ctrl-C stops it and deletes its files."
    )
    curl = [
        *(
            "curl",
            "-H",
            f"Authorization: Bearer {running.admin_token}",
            "-H",
            "Content-Type: application/json",
        ),
        *("-d", '{"body": "@dgl-bot help"}', f"{running.url}/api/v1{thread.path}/comments"),
    ]
    console.print(
        f"To push, commit to the branch {BRANCH} in {project.path}\n"
        "To comment, type a line here, such as `@dgl-bot help`, "
        f"or from another terminal:\n\n{shlex.join(curl)}\n",
        soft_wrap=True,
    )
    typed: queue.SimpleQueue[str] = queue.SimpleQueue()

    def read_lines() -> None:
        # Unbuffered, because a thread that waits inside sys.stdin's buffer aborts Python's exit.
        with suppress(OSError), open(sys.stdin.fileno(), "rb", buffering=0, closefd=False) as lines:
            for line in lines:
                typed.put(line.decode(errors="replace").strip())

    if hasattr(signal, "SIGTTIN"):
        signal.signal(signal.SIGTTIN, signal.SIG_IGN)  # or reading would suspend a demo in the background
    threading.Thread(target=read_lines, daemon=True).start()
    while True:
        with suppress(queue.Empty):
            if line := typed.get(timeout=0.5):
                thread.comment(line)
        thread.refresh()
