"""Each tool as its users run it, with its default settings. All give a verdict for each benchmark."""

import json
import os
import re
import shutil
import subprocess
import sys
from collections.abc import Callable

from project import NAMES, Project

Verdicts = dict[str, str]
_PYTEST_BENCHMARK_LIMIT = 1.02
"""It has no default. Ours is 2%, and it would miss half of all 5% changes with 5%."""


def _run(project: Project, *argv: str, fine: tuple[int, ...] = (0,), **variables: str) -> str:
    done = subprocess.run(
        argv, cwd=project.folder, env=os.environ | variables, capture_output=True, text=True, check=False
    )
    if done.returncode not in fine:
        sys.exit(f"{' '.join(argv)} failed:\n{done.stdout}{done.stderr}")
    return done.stdout


def dgl_bot(project: Project, base: str, head: str) -> Verdicts:
    rows = json.loads(_run(project, sys.executable, "-m", "dgl_bot", "compare", base, "--json"))["benchmarks"]
    return {row["name"].rpartition("time_")[2]: row["verdict"] for row in rows}


def asv(project: Project, base: str, head: str) -> Verdicts:
    # asv keeps a description of the machine in the home folder.
    home = str(project.folder / ".asv")
    if not (project.folder / ".asv/.asv-machine.json").exists():
        (project.folder / ".asv").mkdir(exist_ok=True)
        _run(project, "asv", "machine", "--yes", HOME=home)
    printed = _run(project, "asv", "continuous", base, head, fine=(0, 1), HOME=home)
    shutil.rmtree(project.folder / ".asv/results")
    if not re.search(r"BENCHMARKS NOT SIGNIFICANTLY CHANGED|SOME BENCHMARKS HAVE CHANGED", printed):
        sys.exit(f"asv came to no verdict:\n{printed}")
    changed = re.findall(r"^\| ([+-]) .*\.time_(\w+)", printed, re.MULTILINE)
    return dict.fromkeys(NAMES, "unchanged") | {n: "slower" if s == "+" else "faster" for s, n in changed}


def pytest_benchmark(project: Project, base: str, head: str) -> Verdicts:
    """By each benchmark's minimum, as `--benchmark-compare-fail=min:2%` judges, in both directions."""
    least = []
    for commit in (base, head):
        project.git("checkout", "--quiet", commit)
        file = project.folder / ".git/timings.json"
        options = ("-B", "-m", "pytest", "-p", "pytest_benchmark.plugin", f"--benchmark-json={file}")
        _run(project, sys.executable, *options, "perf", PYTEST_DISABLE_PLUGIN_AUTOLOAD="1")
        rows = json.loads(file.read_text())["benchmarks"]
        least.append({row["name"].removeprefix("test_"): row["stats"]["min"] for row in rows})
    project.git("checkout", "--quiet", "main")

    def verdict(ratio: float) -> str:
        if max(ratio, 1 / ratio) <= _PYTEST_BENCHMARK_LIMIT:
            return "unchanged"
        return "slower" if ratio > 1 else "faster"

    return {name: verdict(least[1][name] / least[0][name]) for name in NAMES}


TOOLS: dict[str, Callable[[Project, str, str], Verdicts]] = {
    "dgl-bot": dgl_bot,
    "asv": asv,
    "pytest-benchmark": pytest_benchmark,
}
