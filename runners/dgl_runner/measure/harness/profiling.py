"""Where the time of a sample goes, by function."""

from __future__ import annotations

import cProfile
import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from .names import fit

_MOST_FUNCTIONS = 300
_DEEPEST = 100
_BUILT_IN = re.compile(r"<method '(\w+)' of '([\w.]+)' objects>|<built-in method (?:builtins\.)?([\w.]+)>")


class Profiler:
    """`homes` are the places of the project's code, each with the folder that its files are named from."""

    def __init__(self, homes: Sequence[tuple[Path, Path]]) -> None:
        self._homes = homes
        self._profile = cProfile.Profile()

    def around(self, function: Callable[..., Any]) -> Callable[..., Any]:
        return partial(self._profile.runcall, function)

    def _place(self, code: Any) -> tuple[str, str, int, bool]:
        """A function's name, file and line, and whether it is the project's."""
        if isinstance(code, str):
            found = _BUILT_IN.fullmatch(code)
            return fit((found[3] or f"{found[2]}.{found[1]}") if found else code), "", 0, False
        name, file = fit(getattr(code, "co_qualname", code.co_name)), Path(code.co_filename)
        for home, top in self._homes:
            if file.is_relative_to(home) and "site-packages" not in file.relative_to(home).parts:
                return name, fit(file.relative_to(top).as_posix()), code.co_firstlineno, True
        _, installed, rest = file.as_posix().rpartition("site-packages/")
        return name, fit(rest if installed else file.name), code.co_firstlineno, False

    def report(self, calls: int) -> list[list[Any]]:
        """Rows of name, file, line, own and seconds per call. A project's function pays for its libraries."""
        entries = self._profile.getstats()
        places = {entry.code: self._place(entry.code) for entry in entries}
        callers: dict[Any, list[tuple[Any, float]]] = defaultdict(list)
        for entry in entries:
            for call in entry.calls or ():
                callers[call.code].append((entry.code, call.totaltime))
        shares: dict[Any, dict[Any, float]] = {}

        def payers(code: Any, depth: int) -> dict[Any, float]:
            """The project's functions on whose behalf this one runs, each with its share."""
            if places[code][3]:
                return {code: 1.0}
            if code not in shares:
                shares[code] = {}  # ends a recursion
                found: dict[Any, float] = defaultdict(float)
                for caller, time in callers[code] if depth < _DEEPEST else ():
                    for payer, share in payers(caller, depth + 1).items():
                        found[payer] += share * time
                total = sum(found.values())
                shares[code] = {payer: time / total for payer, time in found.items() if total}
            return shares[code]

        seconds: dict[Any, float] = defaultdict(float)
        for entry in entries:
            seconds[entry.code] += entry.inlinetime
            for call in entry.calls or ():
                if not places[call.code][3]:
                    for payer, share in payers(entry.code, 0).items():
                        seconds[payer] += share * call.inlinetime
        longest = sorted(seconds, key=seconds.__getitem__, reverse=True)[:_MOST_FUNCTIONS]
        return [[*places[code], seconds[code] / calls] for code in longest]
