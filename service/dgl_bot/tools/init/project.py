"""A Python project: where its code is, and how it is installed."""

import ast
from dataclasses import dataclass
from functools import cached_property
from pathlib import PurePosixPath
from typing import Any

from dgl_bot.tools.init.checkout import Checkout, dig, quoted
from dgl_bot.tools.init.needs import FOR_BENCHMARKS, FOR_TESTS, Needs

PIP = "python -m pip install"
TOP = PurePosixPath()
_NOT_THE_CODE = {
    *FOR_TESTS,
    *FOR_BENCHMARKS,
    *("benches", "asv_bench", "doc", "docs", "example", "examples", "scripts", "tools", "build"),
    *("setup", "conftest", "noxfile", "tasks", "versioneer", "manage"),
}
_BUILD_AT_IMPORT = ("mesonpy", "scikit_build_core")
"""So their editable installs need the build's tools to stay."""
_COMPILED = (".c", ".cc", ".cpp", ".pyx", ".rs")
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

    @cached_property
    def needs(self) -> Needs:
        return Needs(self.checkout, self.folder, self.pyproject)

    @property
    def _backend(self) -> str:
        return str(dig(self.pyproject, "build-system", "build-backend"))

    @property
    def is_compiled(self) -> bool:
        inside = (path for path in self.checkout.files if self.source in path.parents)
        return self._backend.startswith((*_BUILD_AT_IMPORT, "maturin")) or any(
            path.suffix in _COMPILED and path.relative_to(self.source).parts[0] in self.packages
            for path in inside
        )

    def install(self, tools: list[str], files: list[PurePosixPath], for_tests: bool = True) -> list[str]:
        """The commands that put the project, what `files` need, and `tools` into a new venv."""
        extras, groups = self.needs.for_tests() if for_tests else ([], [])
        requirements = self._requirements(for_tests and not (extras or groups))
        listed = [line for path in requirements for line in self.checkout.text(path).splitlines()]
        extras, groups = self.needs.with_imports(files, extras, groups, [*tools, *listed])
        first, words = ["pip>=25.1"] if groups else [], []  # the first to know --group
        if not self.is_installable:
            words += self._dependencies(extras)
        else:
            if not self._backend.startswith(_BUILD_AT_IMPORT):
                words.append("-e")
            elif self.source == TOP:
                # The checkout's unbuilt package would be imported in place of an installed one.
                first += [*self.needs.for_building, "ninja", *["cmake"] * self._backend.startswith("scikit")]
                words += ["--no-build-isolation", "-e"]
            target = "." if self.folder == TOP else f"./{self.folder}"
            words.append(target + (f"[{','.join(extras)}]" if extras else ""))
        words += [
            word for group in groups for word in ("--group", f"{self.folder / 'pyproject.toml'}:{group}")
        ]
        words += [word for path in requirements for word in ("-r", str(path))]
        words += dict.fromkeys([*tools, *(self._poetry_tools() if for_tests else ())])
        return [" ".join([PIP, *map(quoted, each)]) for each in (first, words) if each]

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
        of_tests = present(*(form.format(kind) for kind in (*FOR_TESTS, "pytest", "dev") for form in forms))[
            :1
        ]
        # Beside packaging metadata, that file tends to pin somebody's whole workstation.
        general = [] if dig(self.pyproject, "project", "dependencies") else present("requirements.txt")
        return general + (of_tests if for_tests else [])

    def _poetry_tools(self) -> list[str]:
        """pip cannot read Poetry's groups, and pytest may not start without the project's plugins."""
        poetry = dig(self.pyproject, "tool", "poetry")
        tables = [
            dig(poetry, "dev-dependencies"),
            *(dig(poetry, "group", name, "dependencies") for name in (*FOR_TESTS, "dev")),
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
