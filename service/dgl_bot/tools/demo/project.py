"""A git repository of the real loader, and the commits that the demo makes to it."""

import importlib.util
import shutil
import tomllib
from pathlib import Path

from dgl_bot.bundled import bundled
from dgl_bot.git import git
from dgl_bot.tools.demo import DemoError

BASE, BRANCH = "main", "tidy-loader"
_NEEDED = ("torch", "numba", "numpy", "pytest", "pytest_benchmark", "hypothesis", "ruff")
_IDENTITY = {
    "user.name": "demo",
    "user.email": "demo@localhost",
    "commit.gpgSign": "false",
    "core.autocrlf": "false",
}
_HELPER = "loader/boltpipe/_sizes.py"
_HELPER_CODE = '''"""Sizes of batches."""
{imports}

def batch_count(items: int, batch_size: int) -> int:
    return -(-items // batch_size)
'''


def check_installed() -> None:
    if missing := [name for name in _NEEDED if importlib.util.find_spec(name) is None]:
        raise DemoError(
            f"The demo runs the loader's tests and benchmarks, which need {', '.join(missing)}.\n"
            "Install dgl-bot with its `loader` extra, dgl-bot[loader]: "
            "add [loader] to what you installed, as in\n"
            '    pip install ".[loader]"\n'
            "in a clone of the repository."
        )


class Project:
    def __init__(self, path: Path) -> None:
        self.path = path
        spec = importlib.util.find_spec("boltpipe")  # found, not imported: the service never loads torch
        assert spec
        assert spec.origin
        caches = shutil.ignore_patterns("__pycache__", ".*")
        shutil.copytree(Path(spec.origin).parent, path / "loader/boltpipe", ignore=caches)
        for folder in ("loader/perf", "tests/loader"):
            shutil.copytree(bundled(folder), path / folder, ignore=caches)
        shutil.copyfile(bundled("pyproject.toml"), path / "pyproject.toml")
        self._slowdown = tomllib.loads((path / "loader/perf/slowdown.toml").read_text(encoding="utf-8"))
        git(path, "init", "--quiet", f"--initial-branch={BASE}")
        self.commit("Add the loader")
        git(path, "switch", "--quiet", "--create", BRANCH)
        # Only on the branch, or the one runner would begin by building the base.
        shutil.copyfile(bundled(".dgl-bot.yml"), path / ".dgl-bot.yml")
        self.commit("Add a pipeline")

    def add_helper_with_unused_import(self) -> str:
        (self.path / _HELPER).write_text(_HELPER_CODE.format(imports="\nimport math\n"), encoding="utf-8")
        return self.commit("Add a helper that counts batches")

    def remove_unused_import(self) -> str:
        (self.path / _HELPER).write_text(_HELPER_CODE.format(imports=""), encoding="utf-8")
        return self.commit("Remove an unused import")

    def slow_down(self) -> str:
        file = self.path / self._slowdown["file"]
        slower = file.read_text(encoding="utf-8").replace(self._slowdown["old"], self._slowdown["new"])
        file.write_text(slower, encoding="utf-8")
        return self.commit(self._slowdown["message"])

    def is_slowed(self, benchmark: str) -> bool:
        """Whether a benchmark runs the code that `slow_down` changes."""
        return any(part in benchmark for part in self._slowdown["affects"])

    def commit(self, subject: str) -> str:
        git(self.path, "add", "--all", "--force", config=_IDENTITY)
        git(self.path, "commit", "--quiet", "--message", subject, config=_IDENTITY)
        return f"{git(self.path, 'rev-parse', '--short=10', 'HEAD')} {subject}"
