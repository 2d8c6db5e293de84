"""A project's pytest tests, and those among them that are benchmarks."""

import ast
import posixpath
import re
from collections import defaultdict
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import PurePosixPath
from typing import Any

from dgl_bot.tools.init.checkout import dig
from dgl_bot.tools.init.project import TOP, Project

_USUAL_FILES = ["test_*.py", "*_test.py"]
_FIXTURES = ("benchmark", "codspeed_benchmark")
_NOT_FOR_CI = {"doc", "docs", "example", "examples", "scripts", "tools"}


@dataclass(frozen=True)
class Benchmarks:
    path: PurePosixPath
    files: list[PurePosixPath]
    args: list[str]


@dataclass(frozen=True)
class Found:
    tests: list[PurePosixPath]
    test_paths: list[PurePosixPath]
    """Empty where pytest finds them by itself."""
    benchmarks: list[Benchmarks]


def find(project: Project, skipping: list[PurePosixPath]) -> Found:
    """`skipping` are folders that another tool runs."""
    config = _config(project)
    patterns = _words(config.get("python_files")) or _USUAL_FILES
    starts = _words(config.get("python_functions")) or ["test"]
    tests, benchmarks = [], defaultdict(list)
    for path in project.checkout.files:
        if path.suffix != ".py" or not set(skipping).isdisjoint(path.parents):
            continue
        is_collected = any(path.match(pattern) for pattern in patterns)
        if not is_collected and not any(word in str(path).lower() for word in ("bench", "perf")):
            continue
        timed = _which_are_timed(project, path, starts)
        if any(timed):
            benchmarks[path.parts[0]].append(path)
        if is_collected and not (timed and all(timed)):
            tests.append(path)
    suites = [_suite(files, patterns) for files in benchmarks.values()]
    is_configured = config.get("testpaths") and project.folder == TOP
    return Found(tests, [] if is_configured else _test_paths(tests), suites)


def _config(project: Project) -> dict[str, Any]:
    """From the first of pytest's files that has any."""
    checkout, folder = project.checkout, project.folder
    in_pyproject = dig(project.pyproject, "tool", "pytest")
    found = (
        dig(checkout.toml(folder / "pytest.toml"), "pytest")
        or checkout.ini(folder / "pytest.ini").get("pytest")
        or dig(in_pyproject, "ini_options")
        or in_pyproject
        or checkout.ini(folder / "tox.ini").get("pytest")
        or checkout.ini(folder / "setup.cfg").get("tool:pytest")
    )
    return found if isinstance(found, dict) else {}


def _words(value: object) -> list[str]:
    words = value if isinstance(value, list) else [word.strip("\"'") for word in str(value or "").split()]
    return [str(word) for word in words if word]


def _which_are_timed(project: Project, path: PurePosixPath, starts: list[str]) -> list[bool]:
    """For each test of a file, whether it has the `benchmark` fixture or marker. Most need no parsing."""
    if b"benchmark" not in project.checkout.data(path):
        return []
    nodes = list(ast.walk(project.checkout.python(path)))
    marked = {inner for node in nodes if _is_marked(node) for inner in ast.walk(node)}
    return [
        node in marked
        or any(argument.arg in _FIXTURES for argument in (*node.args.args, *node.args.kwonlyargs))
        for node in nodes
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef)
        and any(node.name.startswith(start) or fnmatchcase(node.name, start) for start in starts)
    ]


def _is_marked(node: ast.AST) -> bool:
    """A function, a class or a module, as pytest-codspeed has them."""
    if not isinstance(node, ast.Module | ast.ClassDef | ast.FunctionDef | ast.AsyncFunctionDef):
        return False
    assigned = [
        s.value for s in node.body if isinstance(s, ast.Assign) and ast.unparse(s.targets[0]) == "pytestmark"
    ]
    marks = [*getattr(node, "decorator_list", ()), *assigned]
    return any(re.search(r"\bmark\.benchmark\b", ast.unparse(mark)) for mark in marks)


def with_conftests(project: Project, files: list[PurePosixPath]) -> list[PurePosixPath]:
    above = {folder / "conftest.py" for path in files for folder in path.parents}
    return [*files, *sorted(filter(project.checkout.has, above))]


def _suite(files: list[PurePosixPath], patterns: list[str]) -> Benchmarks:
    """A folder where there is one, so that benchmarks added later are found, under the same names."""
    folder = PurePosixPath(posixpath.commonpath([path.parent for path in files]))
    unusual = sorted({_pattern_for(path) for path in files if not any(map(path.match, patterns))})
    args = ["-o", f"python_files={' '.join([*patterns, *unusual])}"] if unusual else []
    return Benchmarks(files[0] if folder == TOP else folder, files, args)


def _pattern_for(path: PurePosixPath) -> str:
    start, underscore, _ = path.name.partition("_")
    return f"{start}_*.py" if start and underscore else path.name


def _test_paths(tests: list[PurePosixPath]) -> list[PurePosixPath]:
    """The top-level folders and files that hold tests. Examples count only where there is nothing else."""
    tops = list(dict.fromkeys(PurePosixPath(path.parts[0]) for path in tests))
    wanted = [top for top in tops if top.name.lower() not in _NOT_FOR_CI] or tops
    return [] if wanted == tops and any(top.suffix == ".py" for top in tops) else wanted
