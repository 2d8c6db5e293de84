"""Seeds the libraries that a suite uses."""

from __future__ import annotations

import importlib.util
import random
import sys
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

_SEEDERS = {"numpy.random": "seed", "torch": "manual_seed"}


class Seeds:
    """An import hook, so that a library imported late is seeded too and an unused one is never imported."""

    def __init__(self) -> None:
        self._seed = 0
        self._finding: set[str] = set()
        sys.meta_path.insert(0, self)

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
