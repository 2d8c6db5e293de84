"""Where in a checkout the code under test lies: by a suite's `imports`, or else by what its files import."""

import os
import re
import sys
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from dgl_runner.protocol import BenchmarkSuite

# Not a parser, which would take seconds on a large package, and miss the code in a `timeraw_`'s string.
_IMPORT = re.compile(rb"^[ \t]*(?:from[ \t]+([\w.]+)[ \t]+import\b|import[ \t]+([\w., \t]+))", re.MULTILINE)


def walk(folder: Path) -> Iterator[Path]:
    """The files below a folder, relative to it, without caches and hidden folders."""
    for parent, folders, files in os.walk(folder):
        folders[:] = [name for name in folders if name != "__pycache__" and not name.startswith(".")]
        yield from (Path(parent, name).relative_to(folder) for name in files)


Packages = dict[str, set[Path]]
"""Where each lies, relative to the checkout, by the name under which it is imported."""


class TestedCode(NamedTuple):
    named: Packages
    """By `imports`."""
    inferred: Packages


def locate(suite: BenchmarkSuite, checkout: Path, path: Path) -> TestedCode:
    """`path` is the suite's."""
    modules = [file for file in walk(checkout) if file.suffix == ".py"]
    places = {place for module in modules for place in (module, *module.parents[:-1])}
    dotted = {place: "." + ".".join(place.parts).removesuffix(".py") for place in places}
    named = {
        name: {place for place in places if dotted[place].endswith(f".{name}")} for name in suite.imports
    }
    # A benchmark's file may be named after what it measures.
    named = {name: {p for p in found if not p.is_relative_to(path)} or found for name, found in named.items()}
    # Without a `path`, a command's scripts show what it imports.
    words = {Path(word) for command in suite.run for word in re.findall(r"[\w./-]+\.py\b", command)}
    starts = [path] if suite.path else [] if suite.root else words.intersection(modules)
    inferred: Packages = {}
    for start in starts:
        inferred |= _inferred(suite, checkout, start, modules, places)
    return TestedCode(named, inferred)


def _inferred(
    suite: BenchmarkSuite, head: Path, path: Path, modules: list[Path], places: set[Path]
) -> Packages:
    """Whatever the suite imports from the checkout, directly or not.

    A helper may be among it. That is the safe mistake: code that both sides share is never compared.
    """
    packages = {module.parent for module in modules if module.name == "__init__.py"} - {Path()}
    by_name = defaultdict(set)
    for place in places:
        is_suites_own = place.is_relative_to(path) and not suite.traits.files and path != Path()
        name = place.name.removesuffix(".py")
        if place.parent not in packages and not is_suites_own and name not in sys.stdlib_module_names:
            by_name[name].add(place)
    own = [module for module in modules if module.is_relative_to(path)]
    around = [
        module
        for module in modules
        if module.parent in path.parents and (module.parent in packages or module.name == "conftest.py")
    ]
    found: set[Path] = set()
    if suite.traits.files or climbs_out(head, path):
        has_relative = any(name[0] == "." for module in own for name in _imported(head / module))
        # A relative import reaches into the outermost package around the file.
        around_it = (path, *path.parents) if has_relative else ()
        found = {each for each in around_it if each in packages and each.parent not in packages}
    unread = [*own, *around, *(module for module in modules if not found.isdisjoint(module.parents))]
    while unread:
        for name in _imported(head / unread.pop()):
            for place in by_name.pop(name.partition(".")[0], ()):
                found.add(place)
                unread += [module for module in modules if module.is_relative_to(place)]
    result = defaultdict(set)
    for place in found:
        result[place.name.removesuffix(".py")].add(place)
    return dict(result)


def climbs_out(checkout: Path, path: Path) -> bool:
    """Whether a relative import of the suite reaches above its folder."""
    files = [Path(path.name)] if path.suffix == ".py" else walk(checkout / path)
    folder = checkout / (path.parent if path.suffix == ".py" else path)
    return any(
        name.startswith("." * (len(file.parts) + 1))
        for file in files
        if file.suffix == ".py"
        for name in _imported(folder / file)
    )


def _imported(file: Path) -> Iterator[str]:
    for source, names in _IMPORT.findall(file.read_bytes()) if file.is_file() else ():
        yield from (words[0] for part in (source or names).decode().split(",") if (words := part.split()))
