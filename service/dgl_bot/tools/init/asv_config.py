"""`asv.conf.json` as a suite."""

import posixpath
import re
import shlex
from dataclasses import dataclass
from pathlib import PurePosixPath
from typing import Annotated, Any

import json5
from pydantic import BaseModel, BeforeValidator, ValidationError

from dgl_bot.config.fields import MAX_DURATION, OneOrMany
from dgl_bot.tools.init.checkout import Checkout, InitError, quoted
from dgl_bot.tools.init.needs import name_of
from dgl_bot.tools.init.project import PIP, Project

_FILE_NAMES = ("asv.conf.json", "asv.conf.jsonc")
MAX_CHARS = 100_000
"""The parser takes a second for that many."""
_WHEELS = '"$VIRTUAL_ENV/wheels"'
_USUAL_BUILD = "python -m pip wheel --no-deps -w {build_cache_dir} {build_dir}"
_USUAL_INSTALL = "python -m pip install {wheel_file}"
_REINSTALL = "python -m pip install --force-reinstall --no-deps {wheel_file}"
"""A requirement may have brought in a release with the checkout's version number, which pip would keep."""
_USES_BUILD = re.compile(r"-m ?build\b|\bpyproject-build\b")
_CONDA_LIKE = ("conda", "mamba", "rattler")
_IN_BOTH = (
    *("numpy", "scipy", "pandas", "matplotlib", "cython", "numba", "scikit-learn", "pyarrow", "h5py"),
    *("netcdf4", "dask", "bottleneck", "numexpr", "pillow", "pytest", "pip", "setuptools", "setuptools-scm"),
)
_PIPS_NAMES = {
    "pytorch": "torch",
    "pytables": "tables",
    "matplotlib-base": "matplotlib",
    "python-build": "build",
}

_Commands = Annotated[list[str] | None, OneOrMany]
_Text = Annotated[str, BeforeValidator(lambda value: value or "")]


class _Config(BaseModel):
    project: _Text = ""
    repo_subdir: _Text = ""
    benchmark_dir: _Text = ""
    environment_type: _Text = ""
    pythons: list[str | float] | None = None
    matrix: dict[str, Any] | None = None
    build_command: _Commands = None
    install_command: _Commands = None
    default_benchmark_timeout: float | None = None
    regressions_thresholds: dict[str, float] | None = None


@dataclass(frozen=True)
class AsvSuite:
    checkout: Checkout
    file: PurePosixPath
    config: _Config

    @property
    def path(self) -> PurePosixPath:
        given = (self.config.benchmark_dir or "benchmarks").replace("\\", "/")
        return PurePosixPath(posixpath.normpath(self.file.parent / given))

    @property
    def files(self) -> list[PurePosixPath]:
        return [path for path in self.checkout.files if path.suffix == ".py" and self.path in path.parents]

    def project(self, usual: Project) -> Project:
        folder = self.config.repo_subdir.replace("\\", "/").strip("/")
        return Project(self.checkout, PurePosixPath(folder)) if folder else usual

    def _matrix(self, *sections: str) -> dict[str, str]:
        """Each entry's first value. Null leaves an entry out, and an empty one asks for any version."""
        matrix = self.config.matrix or {}
        if not matrix.keys() & {"req", "env", "env_nobuild"}:
            matrix = {"req": matrix}  # as asv had it before 0.5
        chosen: dict[str, str] = {}
        for entries in (matrix.get(section) for section in sections):
            for name, given in entries.items() if isinstance(entries, dict) else ():
                listed = (given or [""]) if isinstance(given, list) else [given]
                values = [str(value) for value in listed if value is not None]
                if len(values) > 1:
                    self.checkout.note(f"{self.file}: of the values of `{name}`, only the first was taken.")
                chosen |= {name: values[0]} if values else {}
        return chosen

    def keys(self) -> dict[str, Any]:
        """Those of the suite's keys that do not depend on how the project is installed."""
        config = self.config
        if config.pythons:
            self.checkout.note(
                f"{self.file}: `pythons` has no counterpart; jobs use their runner's --python."
            )
        timeout = config.default_benchmark_timeout
        threshold = (config.regressions_thresholds or {}).get(".*", 0)
        return {
            "env": self._matrix("env", "env_nobuild"),
            "timeout": f"{timeout:.0f}s" if timeout and 1 <= timeout <= MAX_DURATION else None,
            "threshold": f"{100 * threshold:g}%" if 0 < threshold < 1 else None,
        }

    def setup(self, project: Project) -> list[str]:
        config, requirements = self.config, self._requirements(project)
        if config.build_command is None and config.install_command is None:
            return project.install(requirements, self.files, for_tests=False)
        install = [_USUAL_INSTALL] if config.install_command is None else config.install_command
        needs_wheel = any("{wheel_file}" in command or "{build_cache_dir}" in command for command in install)
        build = [_USUAL_BUILD] * needs_wheel if config.build_command is None else config.build_command
        self.checkout.note(f"{self.file}: its commands became the suite's `setup`, for a POSIX shell.")
        # asv's environments come with these, and its users' commands count on them.
        usual = ["setuptools", "wheel", *["build"] * any(map(_USES_BUILD.search, (*build, *install)))]
        tools = " ".join([PIP, *map(quoted, dict.fromkeys([*usual, *requirements]))])
        if any(re.search(r"pip install.*\{wheel_file", each) and "--force-" not in each for each in install):
            install = [*install, _REINSTALL]
        return [tools, *(self._command(command, project) for command in (*build, *install))]

    def _requirements(self, project: Project) -> list[str]:
        wanted = self._matrix("req")
        if self.config.environment_type in _CONDA_LIKE:
            # Under a name that is not known to be pip's too, pip might install a stranger's package.
            known = {*_IN_BOTH, *_PIPS_NAMES, *project.needs.names}
            if left_out := [n for n in wanted if not n.startswith("pip+") and name_of(n) not in known]:
                names = ", ".join(left_out)
                self.checkout.note(
                    f"{self.file}: these are conda's names; add what is needed to `setup`: {names}."
                )
            wanted = {_PIPS_NAMES.get(n, n): version for n, version in wanted.items() if n not in left_out}
        return [
            name.removeprefix("pip+") + "==" * version[:1].isdigit() + version
            for name, version in wanted.items()
        ]

    def _command(self, command: str, project: Project) -> str:
        """asv splits a command into words, fills in its {variables} and runs it without a shell."""

        def inside(folder: PurePosixPath) -> str:
            return '"$WORKSPACE"' + (shlex.quote(f"/{folder}") if folder.parts else "")

        variables = {
            "build_dir": inside(project.folder),
            "build_cache_dir": _WHEELS,
            "wheel_file": f'"$(ls {_WHEELS}/*.whl)"',
            "env_dir": '"$VIRTUAL_ENV"',
            "conf_dir": inside(self.file.parent),
            "commit": '"$GIT_COMMIT"',
            "project": shlex.quote(self.config.project),
        }

        def in_shell(word: str) -> str:
            parts = re.split(rf"\{{({'|'.join(variables)})\}}", word)
            return (
                "".join(variables[p] if i % 2 else p and shlex.quote(p) for i, p in enumerate(parts)) or "''"
            )

        try:
            words = shlex.split(command)
        except ValueError as error:
            raise InitError(f"{self.file}: the command {command!r} cannot be read: {error}") from None
        folder, ending, assignments = inside(project.folder) if project.folder.parts else "", "", []
        while words and (option := re.fullmatch(r"([A-Za-z_][\w-]*)=(.*)", words[0], re.ASCII)):
            name, value = option.groups()
            if name == "in-dir":
                folder = in_shell(value)
            elif name == "return-code":
                ending = "" if value == "0" else " || true"
            else:
                assignments.append(f"{name}={in_shell(value)}")
            words.pop(0)
        return (
            (f"cd {folder} && " if folder else "") + " ".join([*assignments, *map(in_shell, words)]) + ending
        )


def find(checkout: Checkout) -> list[AsvSuite]:
    suites: dict[PurePosixPath, AsvSuite] = {}
    for file in sorted(checkout.files, key=lambda path: len(path.parts)):
        if file.name.lower() not in _FILE_NAMES or not checkout.has(file):
            continue
        suite = AsvSuite(checkout, file, _read(checkout, file))
        if suite.files:
            suites.setdefault(suite.path, suite)
        else:
            checkout.note(
                f"{file} was left out, since its `benchmark_dir`, {suite.path}, holds no Python files."
            )
    return list(suites.values())


def _read(checkout: Checkout, file: PurePosixPath) -> _Config:
    text = checkout.text(file)
    if len(text) > MAX_CHARS or checkout.is_too_large(file):
        raise InitError(f"{file}: the file has more than {MAX_CHARS:,} characters")
    try:
        return _Config.model_validate(json5.loads(text))
    except ValidationError as error:
        first = error.errors()[0]
        raise InitError(
            f"{file}: {first['loc'][0] if first['loc'] else 'the top level'}: {first['msg']}"
        ) from None
    except (ValueError, RecursionError) as error:
        raise InitError(
            f"{file}: this is not JSON, even with comments: {str(error).replace('<string>:', 'line ')}"
        ) from None
