"""A repository in which each commit has an exactly known amount of work, with a suite for each tool."""

import json
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

_MODULES = {
    "workloads": (
        *("arithmetic", "objects", "dictionary", "sort", "regex", "json", "checksums", "stream", "gather"),
        *("long_50ms", "long_150ms", "long_500ms"),
    ),
    "heavy_workloads": ("memory_bound", "torch_threads"),
}
NAMES = tuple(name for names in _MODULES.values() for name in names)

_FILES = {
    "asv_suite/__init__.py": "",
    **{
        f"asv_suite/bench_{module}.py": f"import {module}\n"
        + "".join(f"\ndef time_{name}():\n    {module}.run({name!r})\n" for name in names)
        for module, names in _MODULES.items()
    },
    **{
        f"perf/test_{module}.py": f"import {module}\n"
        + "".join(f"\ndef test_{name}(benchmark):\n    benchmark({module}.run, {name!r})\n" for name in names)
        for module, names in _MODULES.items()
    },
    ".dgl-bot.yml": json.dumps(
        {
            "env": {"PYTHONPATH": "${WORKSPACE}/src"},
            "suites": {"bench": {"kind": "asv", "path": "asv_suite", "imports": list(_MODULES)}},
        }
    ),
    ".gitignore": ".asv\n.benchmarks\n__pycache__\n",
    "pytest.ini": "[pytest]\npythonpath = src\n",
}


def _asv_configuration() -> str:
    """Building and installing cost asv next to nothing here, so that its time is that of measuring."""
    site = f"{{env_dir}}/lib/python{sys.version_info.major}.{sys.version_info.minor}/site-packages"
    sources = [f"{module}.py" for module in (*_MODULES, "units")]
    # numpy and torch are this interpreter's.
    lend = f"/bin/sh -c 'echo {sysconfig.get_path('purelib')} > {site}/lent.pth'"
    return json.dumps(
        {
            "version": 1,
            "project": "workloads",
            "repo": ".",
            "branches": ["main"],
            "environment_type": "virtualenv",
            "pythons": [f"{sys.version_info.major}.{sys.version_info.minor}"],
            "benchmark_dir": "asv_suite",
            "env_dir": ".asv/env",
            "results_dir": ".asv/results",
            "build_command": [],
            "install_command": [lend, *(f"/bin/cp {{build_dir}}/src/{name} {site}" for name in sources)],
            "uninstall_command": [f"/bin/rm -rf {site}/{name}" for name in (*sources, "__pycache__")],
        }
    )


class Project:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        for name, text in {**_FILES, "asv.conf.json": _asv_configuration()}.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_text(text)
        (folder / "src").mkdir(exist_ok=True)
        for module in _MODULES:
            shutil.copy(Path(__file__).with_name(f"{module}.py"), folder / "src")
        if not (folder / ".git").exists():
            self.git("init", "--quiet", "--initial-branch=main")

    def git(self, *arguments: str) -> str:
        identity = ("-c", "user.name=dgl-bot", "-c", "user.email=dgl-bot@localhost")
        return subprocess.check_output(["git", *identity, *arguments], cwd=self.folder, text=True).strip()

    def commit(self, more: dict[str, int]) -> str:
        """A new commit, in which each benchmark does 100 units of work, and those of `more` so many more."""
        units = {name: 100 + more.get(name, 0) for name in NAMES}
        (self.folder / "src/units.py").write_text(f"UNITS = {units}\n")
        self.git("add", "--all")
        self.git("commit", "--quiet", "--allow-empty", "--message", f"Plant {more}")
        return self.git("rev-parse", "HEAD")
