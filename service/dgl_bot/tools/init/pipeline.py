"""A first `.dgl-bot.yml`."""

import re
import sys
from collections.abc import Iterator
from pathlib import PurePosixPath
from typing import Any

from dgl_bot.tools.init import asv_config, command_suites, pytest_suites
from dgl_bot.tools.init.checkout import Checkout, dig, quoted
from dgl_bot.tools.init.project import TOP, Project

_JUNIT = "junit.xml"
_TEST_STAGE = "Unit test"
# A file, what it must hold, and the command that then runs the tests.
_OTHER_TOOLS = (
    ("Cargo.toml", "", "cargo test"),
    ("go.mod", "", "go test ./..."),
    ("package.json", r'"test"\s*:\s*"(?!echo .*no test specified)', "npm install && npm test"),
    (
        "CMakeLists.txt",
        "",
        "cmake -B build && cmake --build build && ctest --test-dir build --output-on-failure",
    ),
    ("Makefile", r"(?m)^test\s*:", "make test"),
    ("Makefile", r"(?m)^check\s*:", "make check"),
)

Keys = dict[str, Any]


def newer_python(project: Project) -> int | None:
    """The least minor version that the project takes, if that is above this one."""
    least = re.search(r">=\s*3\.(\d{1,3})", str(dig(project.pyproject, "project", "requires-python")))
    return int(least[1]) if least and int(least[1]) > sys.version_info.minor else None


def draft(checkout: Checkout, venv: bool) -> Keys:
    """Empty if the repository holds nothing that is known to run."""
    project, of_asv = Project.find(checkout), asv_config.find(checkout)
    found = pytest_suites.find(project, [suite.path for suite in of_asv])
    if newer := newer_python(project):
        checkout.note(f"The project needs Python 3.{newer}. Give runners such a --python.")
    stages, suites = [], dict[str, Keys]()
    if found.tests:
        tests = _tests(project, found, venv)
        stages.append({"name": _TEST_STAGE, **tests})
        suites["unit"] = {"kind": "tests", **tests}
    else:
        stages += _other_stages(checkout, project)
    for path, suite in (*_of_pytest(project, found, venv), *_of_asv(project, of_asv, venv)):
        suites[_free_name(path, suites)] = _without_blanks(suite)
    for name, suite in (of_commands := list(command_suites.find(checkout))):
        suites[_free_name(PurePosixPath(name), suites)] = {"kind": "command", **suite}
    if (stages or suites) and not (found.benchmarks or of_asv or of_commands):
        checkout.note("No benchmarks were found. A suite of kind `command` times any program.")
    return _without_blanks({"stages": stages, "suites": suites})


def _without_blanks(keys: Keys) -> Keys:
    return {key: value for key, value in keys.items() if value}


def _setup(checkout: Checkout, commands: list[str]) -> Keys:
    if checkout.text(".gitmodules").strip():
        commands = ["git submodule update --init --recursive", *commands]
    return {"setup": commands[0] if len(commands) == 1 else commands} if commands else {}


def _environment(project: Project, setup: list[str] | None) -> Keys:
    """With `setup`, a virtual environment. Code that nothing installs is imported from the checkout."""
    keys = ({} if setup is None else {"venv": True}) | _setup(project.checkout, setup or [])
    if setup is None and project.is_compiled:
        project.checkout.note("The project has compiled parts, which nothing builds: add that to `setup`.")
    if setup is None or not project.is_installable:
        keys["env"] = {"PYTHONPATH": "${WORKSPACE}" + ("" if project.source == TOP else f"/{project.source}")}
    return keys


def _for_pytest(project: Project, found: pytest_suites.Found, files: list[PurePosixPath], venv: bool) -> Keys:
    files = pytest_suites.with_conftests(project, files)
    tools = ["pytest", "pytest-benchmark"] if found.benchmarks else ["pytest"]
    if any(re.search(rb"pytest_codspeed|codspeed_benchmark", project.checkout.data(path)) for path in files):
        tools.append("pytest-codspeed")
    return _environment(project, project.install(tools, files) if venv else None)


def _argument(path: PurePosixPath) -> str:
    return quoted(f"./{path}" if str(path).startswith(("-", "@")) else path)


def _tests(project: Project, found: pytest_suites.Found, venv: bool) -> Keys:
    words = ["python -m pytest", *map(_argument, found.test_paths), f"--junitxml={_JUNIT}"]
    words += ["--benchmark-skip"] if found.benchmarks else []
    # A run of the tests imports the files of benchmarks too.
    files = [*found.tests, *(path for suite in found.benchmarks for path in suite.files)]
    return {**_for_pytest(project, found, files, venv), "run": " ".join(words), "junit": _JUNIT}


def _other_stages(checkout: Checkout, project: Project) -> list[Keys]:
    for file, pattern, command in _OTHER_TOOLS:
        if checkout.has(file) and re.search(pattern, checkout.text(file)):
            return [{"name": _TEST_STAGE, **_setup(checkout, []), "run": command}]
    if not project.packages:
        return []
    checkout.note("No tests were found, so CI only checks that the code compiles.")
    return [{"name": "Compile", "run": f"python -m compileall -q {_argument(project.source)}"}]


def _of_pytest(
    project: Project, found: pytest_suites.Found, venv: bool
) -> Iterator[tuple[PurePosixPath, Keys]]:
    for suite in found.benchmarks:
        keys = {"path": str(suite.path), "args": suite.args, "imports": project.imported_by(suite.files)}
        collected = [*suite.files, *(path for path in found.tests if suite.path in path.parents)]
        yield suite.path, {"kind": "pytest-benchmark", **keys, **_for_pytest(project, found, collected, venv)}


def _of_asv(
    usual: Project, suites: list[asv_config.AsvSuite], venv: bool
) -> Iterator[tuple[PurePosixPath, Keys]]:
    for suite in suites:
        project, own = suite.project(usual), suite.keys()
        keys = _environment(project, suite.setup(project) if venv else None)
        keys |= own | {"env": keys.get("env", {}) | own["env"]}
        yield (
            suite.path,
            {"kind": "asv", "path": str(suite.path), "imports": project.imported_by(suite.files), **keys},
        )


def _free_name(path: PurePosixPath, taken: dict[str, Keys]) -> str:
    """After its folder, where that tells something."""
    name = re.sub(r"[^a-z0-9]+", "_", path.stem.lower()).strip("_")[:40]
    name = "bench" if name in ("", "all", "test", "tests") else name
    numbered = (f"{name}{number}" for number in range(2, len(taken) + 2))
    return next(candidate for candidate in (name, *numbered) if candidate not in taken)
