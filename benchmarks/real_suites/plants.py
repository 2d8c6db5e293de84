"""Slowdowns in randomly chosen functions and constants of a package."""

import ast
import random
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

_WORK = 300
"""Additions: a few microseconds."""
_Def = ast.FunctionDef | ast.AsyncFunctionDef


@dataclass(frozen=True)
class Site:
    file: Path
    name: str
    place: int | None = None
    """Among the file's functions. None for a constant."""


def _functions(tree: ast.Module) -> list[_Def]:
    return [node for node in ast.walk(tree) if isinstance(node, _Def)]


def _constants(tree: ast.Module) -> Iterator[tuple[str, ast.Assign | ast.AnnAssign]]:
    for node in tree.body:
        if isinstance(node, ast.Assign | ast.AnnAssign) and node.value:
            target = node.targets[0] if isinstance(node, ast.Assign) else node.target
            if isinstance(target, ast.Name) and target.id.isupper():
                yield target.id, node


def _begin_with(function: _Def, statement: str) -> None:
    function.body.insert(ast.get_docstring(function) is not None, ast.parse(statement).body[0])


def _mentions(function: _Def, name: str) -> bool:
    return any(
        name in (getattr(n, "id", ""), getattr(n, "attr", "")) for s in function.body for n in ast.walk(s)
    )


class Package:
    """A constant gets a second one beside it, at first 0: the extra work of each function that uses it."""

    def __init__(self, folder: Path, count: int, seed: int) -> None:
        self._folder, self._trees = folder, {}
        self.read()
        functions = [
            Site(file, node.name, place)
            for file, tree in self._trees.items()
            for place, node in enumerate(_functions(tree))
        ]
        used = [node for tree in self._trees.values() for node in _functions(tree)]
        names = {
            word for f in used for n in ast.walk(f) for word in (getattr(n, "id", ""), getattr(n, "attr", ""))
        }
        constants = {
            name: Site(file, name)
            for file, tree in self._trees.items()
            for name, _ in _constants(tree)
            if name in names
        }
        chance = random.Random(seed)
        self.sites = chance.sample(list(constants.values()), min(count // 4, len(constants)))
        self.sites += chance.sample(functions, count - len(self.sites))
        chance.shuffle(self.sites)

    def read(self) -> None:
        self._trees = {file: ast.parse(file.read_bytes()) for file in sorted(self._folder.rglob("*.py"))}

    def _write(self, *files: Path) -> None:
        for file in files or self._trees:
            file.write_text(ast.unparse(self._trees[file]), encoding="utf-8")

    def _slowed_by(self, site: Site) -> list[_Def]:
        if site.place is not None:
            return [_functions(self._trees[site.file])[site.place]]
        return [f for tree in self._trees.values() for f in _functions(tree) if _mentions(f, site.name)]

    def prepare(self) -> None:
        for site in self.sites:
            if site.place is None:
                module = ".".join(site.file.relative_to(self._folder.parent).with_suffix("").parts)
                home = f"__import__('sys').modules.get({module.removesuffix('.__init__')!r})"
                for function in self._slowed_by(site):
                    _begin_with(function, f"for _step in [0] * getattr({home}, '{site.name}_WORK', 0): pass")
                self._set(site, 0)
        self._write()

    def _set(self, site: Site, work: int) -> None:
        tree, line = self._trees[site.file], ast.parse(f"{site.name}_WORK = {work}").body[0]
        found = dict(_constants(tree))
        if work:
            tree.body[tree.body.index(found[f"{site.name}_WORK"])] = line
        else:
            tree.body.insert(tree.body.index(found[site.name]) + 1, line)

    def plant(self, site: Site) -> None:
        self._trees[site.file] = ast.parse(site.file.read_bytes())
        if site.place is None:
            self._set(site, _WORK)
        else:
            _begin_with(self._slowed_by(site)[0], f"for _step in [0] * {_WORK}: pass")
        self._write(site.file)

    def mark_all(self, notes: Path) -> None:
        """Each site then notes its number, with the benchmark that runs it and that run's identity."""
        for number, site in enumerate(self.sites):
            for function in self._slowed_by(site):
                _begin_with(function, f"__import__('{self._folder.name}_marks').note({number})")
        (self._folder.parent / f"{self._folder.name}_marks.py").write_text(_MARKS.format(notes=str(notes)))
        self._write()


_MARKS = """
import os, sys
seen = set()
def note(number):
    key = number, os.environ.get("PYTEST_CURRENT_TEST") or os.getpid()
    frame = None if key in seen else sys._getframe()
    while frame and not frame.f_code.co_name.startswith(("time_", "test_")):
        frame = frame.f_back
    if frame:
        seen.add(key)
        with open({notes!r}, "a") as notes:
            print(number, frame.f_code.co_qualname, key[1], file=notes)
"""
