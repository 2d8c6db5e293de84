"""A copy of somebody's repository, in which slowdowns can be planted, and `compare` run on it."""

import json
import math
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import psutil


class Run(NamedTuple):
    seconds: float
    rows: list[dict[str, Any]]
    peak_bytes: int
    """Of the process that holds the samples. Each worker holds only one side's suite."""


class Checkout:
    """Without a `pipeline`, the original must have a `.dgl-bot.yml`, as `dgl-bot init` writes it."""

    def __init__(self, original: Path, folder: Path, pipeline: str = "", commit: str = "HEAD") -> None:
        self.folder = folder / original.name
        subprocess.run(["git", "clone", "--quiet", "--shared", original, self.folder], check=True)
        self.git("checkout", "--quiet", commit)
        (self.folder / ".dgl-bot.yml").write_text(pipeline or (original / ".dgl-bot.yml").read_text())
        self.git("add", "--force", ".dgl-bot.yml")
        self.commit()

    def git(self, *arguments: str) -> None:
        identity = ("-c", "user.name=dgl-bot", "-c", "user.email=dgl-bot@localhost")
        subprocess.run(["git", *identity, *arguments], cwd=self.folder, check=True)

    def commit(self) -> None:
        self.git("add", "--all")
        self.git("commit", "--quiet", "--allow-empty", "--message", "Prepare the benchmark")

    def reset(self) -> None:
        self.git("checkout", "--quiet", "--", ".")

    def compare(self, *options: str, limit: float = math.inf) -> Run:
        """The working tree against its commit. Past the limit it is interrupted, and has no rows."""
        command = [sys.executable, "-m", "dgl_bot", "compare", "HEAD", "--json", *options]
        began, peak = time.monotonic(), 0
        with tempfile.TemporaryFile("w+") as rows, tempfile.TemporaryFile("w+") as said:
            process = psutil.Popen(command, cwd=self.folder, stdout=rows, stderr=said)
            while process.poll() is None and time.monotonic() - began < limit:
                with suppress(psutil.Error):
                    peak = max(peak, process.memory_info().rss)
                time.sleep(0.1)
            if process.poll() is None:
                process.send_signal(signal.SIGINT)
                process.wait()
                return Run(math.inf, [], peak)
            seconds = time.monotonic() - began
            rows.seek(0), said.seek(0)
            if not (printed := rows.read()):
                sys.exit(f"compare gave no rows:\n{said.read()}")
        return Run(seconds, json.loads(printed)["benchmarks"], peak)

    def shell(self, command: str) -> float:
        began = time.monotonic()
        done = subprocess.run(
            command, shell=True, cwd=self.folder, capture_output=True, text=True, check=False
        )
        if done.returncode:
            sys.exit(f"`{command}` failed:\n{done.stdout}{done.stderr}")
        return time.monotonic() - began
