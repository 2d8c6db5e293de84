"""Where in a checkout the code under test lies: by a suite's `imports`, or else by what its files import."""

import os
import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from dgl_runner.protocol import BenchmarkSuite

# Not a parser, which would take seconds on a large package, and miss the code in a `timeraw_`'s string.
_IMPORT = re.compile(rb"^[ \t]*(?:from[ \t]+([\w.]+)[ \t]+import\b|import[ \t]+([\w., \t]+))", re.MULTILINE)


def walk(folder: Path) -> Iterator[Path]:
    """The files below a folder, relative to it, without caches and hidden folders."""
    for parent, folders, files in os.walk(folder):
        folders[:] = [name for name in folders if name != "__pycache__" and not name.startswith(".")]
        yield from (Path(parent, name).relative_to(folder) for name in files)


def locate(suite: BenchmarkSuite, head: Path, path: Path) -> set[Path]:
    """Its packages and modules, relative to the checkout. `path` is the suite's."""
    modules = [file for file in walk(head) if file.suffix == ".py"]
    places = {place for module in modules for place in (module, *module.parents[:-1])}
    if not suite.imports:
        return _inferred(suite, head, path, modules, places)
    named = [tuple(package.split(".")) for package in suite.imports]
    return {
        place
        for place in places
        if any(
            (*place.parent.parts, place.name.removesuffix(".py"))[-len(parts) :] == parts for parts in named
        )
    }


def _inferred(
    suite: BenchmarkSuite, head: Path, path: Path, modules: list[Path], places: set[Path]
) -> set[Path]:
    """Whatever the suite imports from the checkout, directly or not.

    A helper may be among it. That is the safe mistake: code that both sides share is never compared.
    """
    packages = {module.parent for module in modules if module.name == "__init__.py"} - {Path()}
    by_name = defaultdict(set)
    for place in places:
        is_suites_own = place.is_relative_to(path) and not suite.traits.files and path != Path()
        if place.parent not in packages and not is_suites_own:
            by_name[place.name.removesuffix(".py")].add(place)
    own = [module for module in modules if module.is_relative_to(path)]
    around = [
        module
        for module in modules
        if module.parent in path.parents and (module.parent in packages or module.name == "conftest.py")
    ]
    found: set[Path] = set()
    if suite.traits.files and any(
        name.startswith(".") for module in own for name in _imported(head / module)
    ):
        # A relative import reaches into the outermost package around the file.
        found = {each for each in (path, *path.parents) if each in packages and each.parent not in packages}
    unread = [*own, *around, *(module for module in modules if not found.isdisjoint(module.parents))]
    while unread:
        for name in _imported(head / unread.pop()):
            for place in by_name.pop(name.partition(".")[0], ()):
                found.add(place)
                unread += [module for module in modules if module.is_relative_to(place)]
    return found


def _imported(file: Path) -> Iterator[str]:
    for source, names in _IMPORT.findall(file.read_bytes()) if file.is_file() else ():
        yield from (words[0] for part in (source or names).decode().split(",") if (words := part.split()))
