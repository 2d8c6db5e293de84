"""A Python project: where its code is, and how it is installed."""

import ast
from dataclasses import dataclass
from functools import cached_property
from pathlib import PurePosixPath
from typing import Any

from dgl_bot.tools.init.checkout import Checkout, dig, quoted

PIP = "python -m pip install"
TOP = PurePosixPath()
_FOR_TESTS = ("test", "tests", "testing")
_FOR_BENCHMARKS = ("bench", "benchmark", "benchmarks", "perf")
_NOT_THE_CODE = {
    *_FOR_TESTS,
    *_FOR_BENCHMARKS,
    *("benches", "asv_bench", "doc", "docs", "example", "examples", "scripts", "tools", "build"),
    *("setup", "conftest", "noxfile", "tasks", "versioneer", "manage"),
}
# Their editable installs build again at import, with tools that pip has removed by then.
_NOT_EDITABLE = ("mesonpy", "scikit_build_core")
_SOURCE_FOLDERS = ("src", ".", "lib", "python")


@dataclass
class Project:
    checkout: Checkout
    folder: PurePosixPath

    @classmethod
    def find(cls, checkout: Checkout) -> "Project":
        """At the top, or else in the one folder there that can be installed."""
        top = cls(checkout, TOP)
        if top.is_installable or (top.packages and not cls(checkout, top.source).is_installable):
            return top
        folders = {path.parent for path in checkout.files if path.name in ("pyproject.toml", "setup.py")}
        inner = [cls(checkout, folder) for folder in folders if len(folder.parts) == 1]
        installable = [project for project in inner if project.is_installable]
        return installable[0] if len(installable) == 1 else top

    @cached_property
    def pyproject(self) -> dict[str, Any]:
        return self.checkout.toml(self.folder / "pyproject.toml")

    @cached_property
    def is_installable(self) -> bool:
        is_application = False in (
            dig(self.pyproject, "tool", "poetry", "package-mode"),
            dig(self.pyproject, "tool", "uv", "package"),
        )
        declared = dig(self.pyproject, "build-system") or dig(self.pyproject, "project")
        return not is_application and bool(declared or self.checkout.has(self.folder / "setup.py"))

    def _packages_in(self, folder: PurePosixPath) -> list[str]:
        files = self.checkout.files
        packages = [
            path.parent.name for path in files if path.name == "__init__.py" and path.parent.parent == folder
        ]
        modules = [path.stem for path in files if path.suffix == ".py" and path.parent == folder]
        return [name for name in packages if _is_the_code(name)] or [
            name for name in modules if _is_the_code(name)
        ]

    @cached_property
    def source(self) -> PurePosixPath:
        """The folder that belongs on the import path."""
        folders = [self.folder / name for name in _SOURCE_FOLDERS]
        # Some projects import `src` itself as their package.
        folders = [
            folder
            for folder in folders
            if folder == self.folder or not self.checkout.has(folder / "__init__.py")
        ]
        with_packages = (
            f
            for f in folders
            if any(self.checkout.has(f / name / "__init__.py") for name in self._packages_in(f))
        )
        return next(with_packages, None) or next(filter(self._packages_in, folders), self.folder)

    @property
    def packages(self) -> list[str]:
        return self._packages_in(self.source)

    def imported_by(self, files: list[PurePosixPath]) -> list[str]:
        """The project's packages that these files use; failing that, its only one. Importing runs code."""
        nodes = [node for path in files for node in ast.walk(self.checkout.python(path))]
        names = [alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names]
        names += [node.module or "" for node in nodes if isinstance(node, ast.ImportFrom) and not node.level]
        used = [name for name in self.packages if name in {full.partition(".")[0] for full in names}]
        only = [name for name in self.packages if self.checkout.has(self.source / name / "__init__.py")]
        return used or (only if len(only) == 1 else [])

    def install(self, tools: list[str], for_tests: bool = True) -> list[str]:
        """The commands that put the project, what it needs, and `tools` into a new virtual environment."""
        extras = _fitting(self._extras()) if for_tests else []
        groups = (
            _fitting(list(dig(self.pyproject, "dependency-groups") or ())) if for_tests and not extras else []
        )
        words = []
        if self.is_installable:
            backend = str(dig(self.pyproject, "build-system", "build-backend"))
            target = "." if self.folder == TOP else f"./{self.folder}"
            words += [] if backend.startswith(_NOT_EDITABLE) else ["-e"]
            words.append(target + (f"[{','.join(extras)}]" if extras else ""))
        else:
            words += self._dependencies(extras)
        words += [
            word for group in groups for word in ("--group", f"{self.folder / 'pyproject.toml'}:{group}")
        ]
        words += [
            word
            for path in self._requirements(for_tests and not (extras or groups))
            for word in ("-r", str(path))
        ]
        words += dict.fromkeys([*tools, *(self._poetry_tools() if for_tests else ())])
        upgrade = [f'{PIP} "pip>=25.1"'] if groups else []  # the first to know --group
        return [*upgrade, " ".join([PIP, *map(quoted, words)])] if words else []

    def _dependencies(self, extras: list[str]) -> list[str]:
        """Of an application, which pip cannot be asked to install."""
        project = dig(self.pyproject, "project")
        lists = [
            dig(project, "dependencies"),
            *(dig(project, "optional-dependencies", name) for name in extras),
        ]
        found = [str(item) for listed in lists if isinstance(listed, list) for item in listed]
        found += [
            name for name in dig(self.pyproject, "tool", "poetry", "dependencies") or () if name != "python"
        ]
        if found:
            self.checkout.note(
                "The project is no package, so `setup` lists what it needs: keep that in step."
            )
        return found

    def _extras(self) -> list[str]:
        in_setup = [
            key.value
            for node in ast.walk(self.checkout.python(self.folder / "setup.py"))
            if isinstance(node, ast.keyword)
            and node.arg == "extras_require"
            and isinstance(node.value, ast.Dict)
            for key in node.value.keys
            if isinstance(key, ast.Constant) and isinstance(key.value, str)
        ]
        in_cfg = self.checkout.ini(self.folder / "setup.cfg").get("options.extras_require", ())
        return [*(dig(self.pyproject, "project", "optional-dependencies") or ()), *in_cfg, *in_setup]

    def _requirements(self, for_tests: bool) -> list[PurePosixPath]:
        def present(*names: str) -> list[PurePosixPath]:
            return [self.folder / name for name in names if self.checkout.has(self.folder / name)]

        forms = (
            "requirements-{}.txt",
            "requirements_{}.txt",
            "{}-requirements.txt",
            "requirements/{}.txt",
            "{}/requirements.txt",
        )
        of_tests = present(*(form.format(kind) for kind in (*_FOR_TESTS, "dev") for form in forms))[:1]
        # Beside packaging metadata, that file tends to pin somebody's whole workstation.
        general = [] if dig(self.pyproject, "project", "dependencies") else present("requirements.txt")
        return general + (of_tests if for_tests else [])

    def _poetry_tools(self) -> list[str]:
        """pip cannot read Poetry's groups, and pytest may not start without the project's plugins."""
        poetry = dig(self.pyproject, "tool", "poetry")
        tables = [
            dig(poetry, "dev-dependencies"),
            *(dig(poetry, "group", name, "dependencies") for name in (*_FOR_TESTS, "dev")),
        ]
        return sorted({name for table in tables for name in table or () if name.startswith("pytest-")})


def _is_the_code(name: str) -> bool:
    is_test = name.startswith(("test_", "bench_")) or name.endswith("_test")
    return (
        name.isidentifier()
        and not name.startswith("__")
        and name.lower() not in _NOT_THE_CODE
        and not is_test
    )


def _fitting(names: list[str]) -> list[str]:
    """Of extras or groups, those for tests and benchmarks; `dev` holds much else, so it comes last."""
    for_tests = [name for name in names if name in _FOR_TESTS] or [name for name in names if name == "dev"]
    return for_tests[:1] + [name for name in names if name in _FOR_BENCHMARKS][:1]
