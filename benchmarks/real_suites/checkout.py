"""A copy of somebody's repository, in which slowdowns can be planted, and `compare` run on it."""

import json
import shutil
import subprocess
import sys
import time
from pathlib import Path
from typing import Any


class Checkout:
    """The original must have a `.dgl-bot.yml`, as `dgl-bot init --only pipeline` writes it."""

    def __init__(self, original: Path, folder: Path) -> None:
        self.folder = folder / original.name
        subprocess.run(["git", "clone", "--quiet", "--shared", original, self.folder], check=True)
        shutil.copy(original / ".dgl-bot.yml", self.folder)
        self._git("add", "--force", ".dgl-bot.yml")
        self._git("commit", "--quiet", "--allow-empty", "--message", "Add the pipeline file")

    def _git(self, *arguments: str) -> None:
        identity = ("-c", "user.name=dgl-bot", "-c", "user.email=dgl-bot@localhost")
        subprocess.run(["git", *identity, *arguments], cwd=self.folder, check=True)

    def reset(self) -> None:
        self._git("checkout", "--quiet", "--", ".")

    def compare(self, *options: str) -> tuple[float, list[dict[str, Any]]]:
        """The working tree against its commit: the seconds, and the rows."""
        command = [sys.executable, "-m", "dgl_bot", "compare", "HEAD", "--json", *options]
        began = time.monotonic()
        done = subprocess.run(command, cwd=self.folder, capture_output=True, text=True, check=False)
        if not done.stdout:
            sys.exit(f"compare gave no rows:\n{done.stderr}")
        return time.monotonic() - began, json.loads(done.stdout)["benchmarks"]

    def shell(self, command: str) -> float:
        began = time.monotonic()
        done = subprocess.run(
            command, shell=True, cwd=self.folder, capture_output=True, text=True, check=False
        )
        if done.returncode:
            sys.exit(f"`{command}` failed:\n{done.stdout}{done.stderr}")
        return time.monotonic() - began
