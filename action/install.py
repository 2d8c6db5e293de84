"""Installs dgl-bot from the action's own folder, into an environment of its own.

It is started by whichever Python the job has, which may be older than dgl-bot needs.
"""

from __future__ import annotations

import hashlib
import os
import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
USABLE = "import ensurepip, sys; sys.exit(sys.version_info < (3, 11) or sys.implementation.name != 'cpython')"
# Meant for the project, these would put dgl-bot's packages among its own, or hold them to its versions.
OF_THE_PROJECT = ("TARGET", "PREFIX", "ROOT", "USER", "PYTHON", "CONSTRAINT", "REQUIREMENT", "REQUIRE_HASHES")


def interpreter() -> str:
    cached = Path(os.environ.get("RUNNER_TOOL_CACHE", ROOT))
    candidates = [
        sys.executable,
        *(shutil.which(f"python3.{minor}") for minor in range(11, 20)),
        *(str(path) for name in ("bin/python", "python.exe") for path in cached.glob(f"Python/3.*/*/{name}")),
    ]
    for python in filter(None, candidates):
        if subprocess.run([python, "-I", "-c", USABLE], capture_output=True).returncode == 0:
            return python
    sys.exit("::error::dgl-bot needs Python 3.11 or newer, with venv. Add actions/setup-python before it.")


def main() -> None:
    venv = Path(os.environ["RUNNER_TEMP"], f"dgl-bot-{hashlib.sha256(bytes(ROOT)).hexdigest()[:12]}")
    python, stamp = venv / ("Scripts/python.exe" if os.name == "nt" else "bin/python"), venv / "installed"
    if not stamp.exists():
        unwanted = {f"PIP_{name}" for name in OF_THE_PROJECT} | {"PYTHONPATH", "PYTHONHOME"}
        env = {name: value for name, value in os.environ.items() if name not in unwanted}
        options = ["--quiet", "--disable-pip-version-check", "--prefer-binary", "--no-compile", "--no-user"]
        for command in (
            [interpreter(), "-m", "venv", str(venv)],
            [str(python), "-m", "pip", "install", *options, str(ROOT)],
        ):
            if subprocess.run(command, env=env, cwd=venv.parent).returncode:
                sys.exit("::error::dgl-bot could not be installed. The lines above say why.")
        stamp.touch()
    with Path(os.environ["GITHUB_OUTPUT"]).open("a", encoding="utf-8") as outputs:
        print(f"python={python}", file=outputs)


if __name__ == "__main__":
    main()
