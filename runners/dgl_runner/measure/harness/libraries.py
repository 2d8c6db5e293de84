"""Seeds the libraries that a suite uses, and notes how it imported the heavy ones."""

from __future__ import annotations

import importlib.util
import os
import random
import sys
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

SHAREABLE = ("numpy", "scipy", "pandas", "sklearn", "numba", "torch")
"""Libraries that a process can import and then fork."""

_SEEDERS = {"numpy.random": "seed", "torch": "manual_seed"}


def module_files() -> dict[str, str]:
    """Where each top-level module that is loaded came from."""
    names = [name for name in list(sys.modules) if "." not in name]
    files = {name: getattr(sys.modules.get(name), "__dict__", {}).get("__file__") for name in names}
    return {name: os.path.realpath(file) for name, file in files.items() if isinstance(file, str)}


class Libraries:
    """An import hook, so that a library imported late is seeded too and an unused one is never imported."""

    def __init__(self) -> None:
        self._seed = 0
        self._finding: set[str] = set()
        self._variables = dict(os.environ)
        self._variables_at_import: dict[str, dict[str, str]] = {}
        sys.meta_path.insert(0, self)

    def set_variables(self, variables: dict[str, str]) -> None:
        """For those of the adapter, which say nothing of how the suite wants a library to be loaded."""
        os.environ.update(variables)
        self._variables.update(variables)

    def seed(self, seed: int) -> None:
        self._seed = seed
        random.seed(seed)
        for name in _SEEDERS:
            if name in sys.modules:
                self._seed_module(name, sys.modules[name])

    def _seed_module(self, name: str, module: ModuleType) -> None:
        seeder = getattr(module, _SEEDERS[name], None)
        if seeder is not None:
            seeder(self._seed)

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        if name in SHAREABLE:
            changed = {k: v for k, v in os.environ.items() if self._variables.get(k) != v}
            self._variables_at_import[name] = {
                k: v for k, v in changed.items() if not k.startswith("PYTEST_")
            }
        if name not in _SEEDERS or name in self._finding:
            return None
        self._finding.add(name)
        try:
            spec = importlib.util.find_spec(name)
        finally:
            self._finding.discard(name)
        loader: Any = spec and spec.loader
        # Only a loader that serves this one module may be changed.
        if getattr(loader, "name", None) == name:
            execute = loader.exec_module

            def execute_and_seed(module: ModuleType) -> None:
                execute(module)
                self._seed_module(name, module)

            loader.exec_module = execute_and_seed
        return spec

    def report(self) -> dict[str, Any]:
        return {
            "modules": [name for name in list(sys.modules) if name.partition(".")[0] in SHAREABLE],
            "variables": {k: v for k, v in self._variables_at_import.items() if k in sys.modules},
            "files": module_files(),
        }
