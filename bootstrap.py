#!/usr/bin/env python3
"""Sets this checkout up in .venv, then runs the demo or the tests. It needs Python 3.11 and git.

python3 bootstrap.py demo [--once] [--port N]
python3 bootstrap.py test [pytest's arguments]
python3 bootstrap.py install
"""

import hashlib
import os
import re
import shutil
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent
VENV = ROOT / ".venv"
PYTHON = VENV / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
MODULES = {"demo": ["dgl_bot", "demo"], "test": ["pytest"], "install": []}
SELDOM_IMPORTED = r"site-packages/(.*/tests/|kubernetes|moto|mypy|playwright|torch/testing/_internal)"
UV = "uv>=0.10"
QUICK_TO_FAIL = {"UV_HTTP_CONNECT_TIMEOUT": "5", "UV_HTTP_RETRIES": "0"}


def run(*module: str, quiet: bool = False, **variables: str) -> bool:
    """Whether the module succeeds in .venv."""
    done = subprocess.run([PYTHON, "-m", *module], cwd=ROOT, env=os.environ | variables, capture_output=quiet)
    return done.returncode == 0


def pip_install(*arguments: str, quiet: bool = False) -> bool:
    return run("pip", "install", "--no-compile", "--prefer-binary", *arguments, quiet=quiet)


def pip_is_confined() -> bool:
    """Whether pip has been told where alone packages may come from, or by which way."""
    settings = subprocess.run([PYTHON, "-m", "pip", "config", "list"], capture_output=True).stdout
    return re.search(rb"\.(index-url|no-index|proxy)=", settings) is not None


def has_gpu() -> bool:
    program = shutil.which("nvidia-smi")
    return program is not None and b"GPU 0" in subprocess.run([program, "-L"], capture_output=True).stdout


def install_cpu_torch(version: str) -> bool:
    """From wherever pip looks, or else from PyTorch's own index, which uv knows."""
    wanted = ["--no-deps", f"torch=={version}+cpu"]
    if pip_install(*wanted, quiet=True):
        return True
    if pip_is_confined() or not pip_install(UV, quiet=True):
        return False
    uv = ["uv", "pip", "install", "--python", str(PYTHON), "--no-cache", "--torch-backend", "cpu"]
    return run(*uv, *wanted, quiet=False, **QUICK_TO_FAIL)


def choose_torch() -> None:
    """On Linux alone the usual build is for CUDA, and it cannot be imported without NVIDIA's libraries."""
    version = (ROOT / "constraints.txt").read_text(encoding="utf-8").partition("torch==")[2].split()[0]
    if sys.platform != "linux" or any(VENV.glob(f"lib/*/site-packages/torch-{version}[+.]*dist-info")):
        return
    if has_gpu():
        print("This machine has an NVIDIA GPU, so torch comes with CUDA: about 3 GB to download.", flush=True)
        return
    print("Fetching the CPU build of torch: about 200 MB.", flush=True)
    if not install_cpu_torch(version):
        print(
            "It cannot be had, so torch comes with CUDA: about 3 GB to download. To avoid that, press Ctrl-C,"
            f"\nand set PIP_FIND_LINKS to a folder or a page that has torch {version}+cpu.",
            flush=True,
        )


def install(extra: str) -> None:
    """Does nothing while the requirements are the ones that were last installed. `dev` includes `loader`."""
    requirements = b"".join((ROOT / name).read_bytes() for name in ("pyproject.toml", "constraints.txt"))
    digest, stamp = hashlib.sha256(requirements + bytes(ROOT)).hexdigest(), VENV / "installed"
    if PYTHON.exists() and stamp.exists() and stamp.read_text() in (f"{digest} {extra}", f"{digest} dev"):
        return
    print("Installing into .venv. The first time, this takes a few minutes.", flush=True)
    try:
        venv.create(VENV, with_pip=True, symlinks=os.name != "nt")
    except (OSError, subprocess.CalledProcessError) as error:
        sys.exit(f"Cannot make .venv: {error}\nOn Debian and Ubuntu, install python3-venv.")
    choose_torch()
    if not pip_install("--constraint", "constraints.txt", "--editable", f".[{extra}]"):
        sys.exit("pip could not install the requirements; its messages above say why.")
    # On every core, which pip would not do. Python cannot do it later in a sandbox, where .venv is read-only.
    run("compileall", "-qq", "-j0", "-x", SELDOM_IMPORTED, str(VENV))
    stamp.write_text(f"{digest} {extra}")


def main() -> None:
    if len(sys.argv) < 2 or sys.argv[1] not in MODULES:
        sys.exit(__doc__)
    if sys.version_info < (3, 11):  # noqa: UP036 - this file runs before anything has checked
        sys.exit(f"dgl-bot needs Python 3.11 or newer, and this is {sys.version.split()[0]}.")
    if not shutil.which("git"):
        sys.exit("dgl-bot needs git, which is not on PATH.")
    install("loader" if sys.argv[1] == "demo" else "dev")
    if module := MODULES[sys.argv[1]]:
        command = [str(PYTHON), "-m", *module, *sys.argv[2:]]
        os.chdir(ROOT)
        if os.name == "nt":  # exec would hand the prompt back at once there
            sys.exit(subprocess.call(command))
        os.execv(PYTHON, command)


if __name__ == "__main__":
    main()
