"""Finds an asv suite's benchmarks with asv's own runner, so that one broken module spoils no other."""

from __future__ import annotations

import functools
import importlib
import importlib.metadata
import inspect
import itertools
import math
import pkgutil
import sys
from collections.abc import Iterator
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

from .names import distinct, fit
from .outcomes import NotMeasured, explain
from .worker import Worker

_MAX_COMBINATIONS = 100_000


class Case(NamedTuple):
    benchmark: Any
    combination: int | None
    """Which of its parameters' combinations, if it has any."""
    module: str


_STAND_IN = """\
import importlib.machinery, importlib.util, sys
spec = importlib.machinery.PathFinder.find_spec(__name__, [{folder!r}])
module = sys.modules[__name__] = importlib.util.module_from_spec(spec)
spec.loader.exec_module(module)
"""


def offer(packages: dict[str, str], place: Path) -> None:
    """Makes packages importable from their folders through `place`, without all else that those hold.

    With files, so that a new interpreter finds them too.
    """
    place.mkdir(exist_ok=True)
    for name, folder in packages.items():
        (place / f"{name}.py").write_text(_STAND_IN.format(folder=folder), encoding="utf-8")
    sys.path.insert(0, str(place))


@functools.cache
def _load_asv_runner() -> None:
    """It looks for plugins in the metadata of every installed package. Only their names need reading."""
    metadata: Any = importlib.metadata
    everything = metadata.distributions
    plugins = [each for each in everything() if "asv_bench" in getattr(each, "_normalized_name", "asv_bench")]
    metadata.distributions = lambda **options: everything(**options) if options else plugins
    try:
        importlib.import_module("asv_runner.benchmarks")
    finally:
        metadata.distributions = everything


def _unreadable(error: BaseException) -> dict[str, str]:
    skips = isinstance(error, NotImplementedError)
    return (NotMeasured("skipped", str(error)) if skips else explain(error, in_set_up=True)).fields()


class Discovery:
    """Searches `path`. `package` is the folder around it that is imported as a top-level package."""

    def __init__(self, package: Path, path: Path, worker: Worker) -> None:
        self.cases: dict[str, Case] = {}
        self.problems: dict[str, dict[str, str]] = {}
        self._stable, self._needs = worker.name, worker.needs
        self._seen: set[tuple[str, Any, Any]] = set()
        folder = path if path.is_dir() else path.parent
        self._depth = len(folder.relative_to(package.parent).parts)
        start = path.relative_to(package.parent).parts
        start = start if path.is_dir() else (*start[:-1], path.stem)
        if path.is_file() and path.suffix != ".py":
            raise NotMeasured("failed", f"`{path.name}` is neither a folder nor a Python file.")
        if any("." in part for part in start):
            raise NotMeasured(
                "failed", f"`{'/'.join(start)}` cannot be imported, because of the dot in its name."
            )
        if package.name in sys.modules:
            raise NotMeasured(
                "failed", f"The suite's folder has the name of another module, `{package.name}`."
            )
        # The suite comes first: it may set variables for libraries that asv's runner would load.
        for module in list(self._modules(".".join(start))):
            self._search(module)

    def _relative(self, module: str, *names: str) -> str:
        return fit(".".join([*module.split(".")[self._depth :], *names]))

    def _modules(self, name: str) -> Iterator[ModuleType]:
        try:
            module = importlib.import_module(name)
        except BaseException as error:
            self.problems[self._relative(name)] = _unreadable(error)
            return
        yield module
        for inner in pkgutil.iter_modules(getattr(module, "__path__", []), f"{name}."):
            if self._needs(self._relative(inner.name)):
                yield from self._modules(inner.name)

    def _search(self, module: ModuleType) -> None:
        for name, member in list(vars(module).items()):
            if name.startswith("_"):
                continue
            if inspect.isfunction(member):
                self._consider(module, None, name, member)
            elif inspect.isclass(member) and not inspect.isabstract(member):
                for attribute in dir(member):
                    method = getattr(member, attribute, None)
                    if inspect.isfunction(method) or inspect.ismethod(method):
                        self._consider(module, member, attribute, method)

    def _consider(self, module: ModuleType, owner: type | None, attribute: str, function: Any) -> None:
        _load_asv_runner()
        from asv_runner.discovery import _get_benchmark

        own = [function.__name__] if owner is None else [owner.__name__, attribute]
        name = getattr(function, "benchmark_name", None) or self._relative(module.__name__, *own)
        try:
            if getattr(function, "skip_benchmark", False):  # perhaps only on this side
                raise NotImplementedError("It has `skip_benchmark`.")
            benchmark = _get_benchmark(attribute, module, owner, function)
            if benchmark is not None and (name, owner, function) not in self._seen:
                self._seen.add((name, owner, function))
                self._add(name, benchmark, self._relative(module.__name__))
        except BaseException as error:
            problem = self.problems[fit(str(name))] = _unreadable(error)
            if not isinstance(error, (NotMeasured, NotImplementedError)):
                problem["message"] = f"Its class or its attributes, such as `params`: {problem['message']}"

    def _add(self, name: str, benchmark: Any, module: str) -> None:
        if not benchmark.params:
            self.cases[distinct(self._stable(name), self.cases)] = Case(benchmark, None, module)
            return
        count = math.prod(map(len, benchmark.params))
        if len(self.cases) + count > _MAX_COMBINATIONS:
            limit = f"a suite's limit is {_MAX_COMBINATIONS:,}"
            raise NotMeasured("failed", f"Its `params` make {count:,} combinations; {limit}.")
        for index, texts in enumerate(itertools.product(*benchmark.params)):
            full = self._stable(" ".join(f"{name}[{', '.join(texts)}]".split()))
            self.cases[distinct(full, self.cases, index)] = Case(benchmark, index, module)
