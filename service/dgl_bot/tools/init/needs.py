"""Which of a project's extras and dependency groups its tests and benchmarks need."""

import ast
import re
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import PurePosixPath
from typing import Any

from dgl_bot.tools.init.checkout import Checkout, dig

FOR_TESTS = ("test", "tests", "testing")
FOR_BENCHMARKS = ("bench", "benchmark", "benchmarks", "benchmarking", "perf")
_TASK_FILES = ("Justfile", "justfile", "Makefile", "tox.ini")
_IMPORT = re.compile(rb"^[ \t]*(?:from[ \t]+(\w+)[\w.]*[ \t]+import\b|import[ \t]+(\w+))", re.MULTILINE)
_OPTIONAL_IMPORT = re.compile(rb"""(?:importorskip\(\s*["']|try:\s+(?:import|from)[ \t]+)(\w+)""")
_USUAL_IN_TOX = re.compile(r"testenv(:py[\d{},. ]*)?")
_IMPORTED_AS = {
    "pillow": "pil",
    "scikit-learn": "sklearn",
    "scikit-image": "skimage",
    "beautifulsoup4": "bs4",
}


def name_of(requirement: str) -> str:
    return re.sub(r"[_.]+", "-", re.split(r"[^\w.-]", requirement.strip())[0]).lower()


def _modules_of(requirement: str) -> set[str]:
    """What it is probably imported as."""
    name = name_of(requirement)
    guesses = name, re.sub(r"^(python-|py)", "", name), re.sub(r"-(python|py)$", "", name)
    return {guess.replace("-", "_") for guess in (*guesses, _IMPORTED_AS.get(name, name))}


def _texts(value: object) -> list[str]:
    """Of a list in TOML, or of one in an ini file, with an item on each line."""
    items = value if isinstance(value, list) else str(value or "").splitlines()
    return [item.strip() for item in items if isinstance(item, str) and item.strip()]


@dataclass
class Needs:
    checkout: Checkout
    folder: PurePosixPath
    pyproject: dict[str, Any]

    @cached_property
    def extras(self) -> dict[str, list[str]]:
        in_setup = {
            key.value: [str(item.value) for item in ast.walk(value) if isinstance(item, ast.Constant)]
            for node in ast.walk(self.checkout.python(self.folder / "setup.py"))
            if isinstance(node, ast.keyword)
            and node.arg == "extras_require"
            and isinstance(node.value, ast.Dict)
            for key, value in zip(node.value.keys, node.value.values, strict=True)
            if isinstance(key, ast.Constant) and isinstance(key.value, str)
        }
        in_cfg = self.checkout.ini(self.folder / "setup.cfg").get("options.extras_require", {})
        found = in_setup | in_cfg | self._table("project", "optional-dependencies")
        return {name: _texts(listed) for name, listed in found.items()}

    @cached_property
    def groups(self) -> dict[str, list[str]]:
        return {name: _texts(listed) for name, listed in self._table("dependency-groups").items()}

    @property
    def for_building(self) -> list[str]:
        return _texts(dig(self.pyproject, "build-system", "requires"))

    @property
    def always(self) -> list[str]:
        return _texts(dig(self.pyproject, "project", "dependencies"))

    @property
    def names(self) -> set[str]:
        """Of all that the project itself has pip install."""
        lists = self.always, self.for_building, *self.extras.values(), *self.groups.values()
        return {name_of(requirement) for listed in lists for requirement in listed}

    def _table(self, *keys: str) -> dict[str, Any]:
        return found if isinstance(found := dig(self.pyproject, *keys), dict) else {}

    def for_tests(self) -> tuple[list[str], list[str]]:
        """The extras and the groups that are named for tests, or that the project runs its tests with."""
        extras, groups = _named(self.extras), _named(self.groups)
        for more_extras, more_groups in (*self._of_tox(), *self._of_uv()):
            extras += [name for name in more_extras if name in self.extras]
            groups += [name for name in more_groups if name in self.groups]
        if set(FOR_TESTS).isdisjoint([*extras, *groups]):  # `dev` holds much else, so it comes last
            (extras if "dev" in self.extras else groups).extend({"dev"} & {*self.extras, *self.groups})
        return list(dict.fromkeys(extras)), list(dict.fromkeys(groups))

    def _of_tox(self) -> Iterator[tuple[list[str], list[str]]]:
        """Its usual environments. A line with a colon holds only for some."""
        sections = self.checkout.ini(self.folder / "tox.ini")
        for table in (
            *(table for name, table in sections.items() if _USUAL_IN_TOX.fullmatch(name)),
            dig(self.checkout.toml(self.folder / "tox.toml"), "env_run_base"),
            dig(self.pyproject, "tool", "tox", "env_run_base"),
        ):
            extras, groups = (
                [
                    name.strip()
                    for line in _texts(dig(table, key))
                    if ":" not in line
                    for name in line.split(",")
                ]
                for key in ("extras", "dependency_groups")
            )
            yield extras, groups

    def _of_uv(self) -> Iterator[tuple[list[str], list[str]]]:
        workflows = (self.checkout.root / ".github/workflows").glob("*.y*ml")
        files = [*(str(self.folder / name) for name in _TASK_FILES), *map(str, sorted(workflows))]
        for line in (
            line for file in files for line in self.checkout.data(file).decode("latin-1").splitlines()
        ):
            if re.search(r"\buv run\b.*\bpytest\b", line):
                extras, groups = (re.findall(rf"--{kind}[ =]([\w.-]+)", line) for kind in ("extra", "group"))
                yield list(self.extras) if "--all-extras" in line else extras, groups

    def with_imports(
        self, files: list[PurePosixPath], extras: list[str], groups: list[str], given: list[str]
    ) -> tuple[list[str], list[str]]:
        """Adds, for each import of these files that nothing provides yet, the shortest list that does."""
        extras, groups = list(extras), list(groups)
        found, optional = set[bytes](), set[bytes]()
        for source in map(self.checkout.data, files):
            found.update(map(b"".join, _IMPORT.findall(source)))
            optional.update(_OPTIONAL_IMPORT.findall(source))
        imported = {name.decode().lower() for name in found - optional} - sys.stdlib_module_names
        imported -= set(self._own_packages())
        offers = [(extras, name, listed) for name, listed in self.extras.items()]
        offers += [(groups, name, listed) for name, listed in self.groups.items()]
        for module in sorted(imported):
            taken = [item for chosen, name, listed in offers if name in chosen for item in listed]
            if any(module in _modules_of(item) for item in (*self.always, *given, *taken)):
                continue
            fitting = [offer for offer in offers if any(module in _modules_of(item) for item in offer[2])]
            if fitting := fitting or [offer for offer in offers if offer[1] == module]:
                chosen, name, _ = min(fitting, key=lambda offer: len(offer[2]))
                chosen += [name] * (name not in chosen)
        return extras, groups

    def _own_packages(self) -> Iterator[str]:
        for path in self.checkout.files:
            if path.name == "__init__.py" and not self.checkout.has(path.parent.parent / "__init__.py"):
                yield path.parent.name.lower()


def _named(lists: dict[str, list[str]]) -> list[str]:
    return [name for kind in (FOR_TESTS, FOR_BENCHMARKS) for name in [n for n in lists if n in kind][:1]]
