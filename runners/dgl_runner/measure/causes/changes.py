"""Gives a profile's frames names that are the same on both sides, and tells which the diff touches."""

import re
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cache, cached_property
from pathlib import Path, PurePath

from dgl_runner.measure.causes.outline import Span, outline
from dgl_runner.measure.preparation.files import NATIVE_SOURCES
from dgl_runner.measure.preparation.sides import SIDES, Site
from dgl_runner.measure.reach import source
from dgl_runner.measure.reach.diff import Diff
from dgl_runner.protocol import Side

MAX_SOURCE_BYTES = 2**20
MAX_FILES = 200
"""Of the changed ones, so many are searched for constants, and as many for compiled functions."""
_COMPILES = re.compile("jit|vectorize|compile|script|kernel")
_DECORATION = re.compile(r"<[^<>]*>|\([^()]*\)|::h[0-9a-f]{16}$")


@dataclass(frozen=True)
class Function:
    name: str
    file: str = ""
    own: bool = False
    namesake: int = 0
    """Its place among those of its name in its file, as a property's getter and setter have."""
    line: int = field(default=0, compare=False)
    last_line: int = field(default=0, compare=False)
    changed: bool = field(default=False, compare=False)
    uses: str = field(default="", compare=False)
    """A changed name that it reads."""
    on_both_sides: bool = field(default=True, compare=False)
    is_cached: bool = field(default=False, compare=False)
    """So how often it runs is its own doing."""
    is_standard: bool = field(default=False, compare=False)

    @property
    def is_suspect(self) -> bool:
        return self.changed or bool(self.uses)


class Changes:
    def __init__(self, diff: Diff, sites: Mapping[Side, Site]) -> None:
        self._diff, self._sites, self._changed = diff, sites, set(diff.files)
        self._source, self._outline = cache(self._read_source), cache(self._read_outline)
        self._own_file, self._python = cache(self._find_own_file), cache(self._describe)

    @cached_property
    def native_files(self) -> list[Path]:
        return [file for file in self._diff.files if file.suffix in NATIVE_SOURCES][:MAX_FILES]

    def traced(self, side: Side, name: str, path: str, line: int, is_standard: bool) -> tuple[Function, bool]:
        """Also whether the frame is a call of it, and not a lambda or a comprehension within it."""
        name, file = name.replace("<locals>.", ""), self._own_file(side, path)
        if file is None:
            _, installed, rest = PurePath(path).as_posix().rpartition("-packages/")
            shown = rest if installed else PurePath(path).name
            return Function(name, shown, line=line, is_standard=is_standard), True
        bare = name.rpartition(".")[2]
        if (parsed := self._source(side, file)) is None:
            return self._outlined(file, name, bare, line), True
        if found := parsed.at(line, bare):
            key = next(key for key, each in parsed.functions.items() if each is found)
            return self._python(file, key), found.name.rpartition(".")[2] == bare
        is_changed = side == "head" and any(each.line == line for each in self._changed_statements(file))
        return Function(name, file.as_posix(), own=True, line=line, changed=is_changed), True

    def sampled(self, side: Side, symbol: str, path: str, line: int) -> Function:
        """A compiled frame. Without debugging information, its path is that of its library."""
        name = symbol
        while (shorter := _DECORATION.sub("", name)) != name:
            name = shorter
        name = (name.removesuffix(" const").split() or [symbol])[-1].partition(".")[0] or symbol
        bare, file = name.rpartition("::")[2], self._own_file(side, path)
        for changed in self.native_files:
            if file in (None, changed) and (function := self._outlined(changed, name, bare, line)).changed:
                return function
        return self._outlined(file, name, bare, line) if file else Function(name, PurePath(path).name)

    def _find_own_file(self, side: Side, path: str) -> Path | None:
        """As the commit has it, also for a copy that was installed."""
        checkout, tracked = self._sites[side].checkout, self._diff.tracked[side]
        if not path or path.startswith("<"):
            return None
        full = (checkout / path).resolve()
        if full.is_relative_to(checkout) and full.relative_to(checkout) in tracked:
            return full.relative_to(checkout)
        _, installed, rest = full.as_posix().rpartition("-packages/")
        if not installed or not full.is_file():
            return None
        copies = (
            file
            for file in self._by_name[side].get(full.name, ())
            if f"/{file.as_posix()}".endswith(f"/{rest}")
        )
        return next((file for file in copies if self._bytes(side, file) == full.read_bytes()), None)

    @cached_property
    def _by_name(self) -> dict[Side, dict[str, list[Path]]]:
        found: dict[Side, dict[str, list[Path]]] = {side: {} for side in SIDES}
        for side in SIDES:
            for file in sorted(self._diff.tracked[side], key=lambda file: (len(file.parts), file)):
                found[side].setdefault(file.name, []).append(file)
        return found

    def _bytes(self, side: Side, file: Path) -> bytes:
        path = self._sites[side].checkout / file
        return path.read_bytes() if path.is_file() and path.stat().st_size <= MAX_SOURCE_BYTES else b""

    def _read_source(self, side: Side, file: Path) -> source.Source | None:
        """None for what is not Python as this interpreter knows it."""
        if side == "base" and file not in self._changed:
            return self._source("head", file)
        try:
            return source.Source(self._bytes(side, file))
        except (SyntaxError, ValueError, RecursionError):
            return None

    def _read_outline(self, side: Side, file: Path) -> dict[str, list[Span]]:
        suffix = file.suffix if file.suffix in NATIVE_SOURCES else ".py"
        return outline(suffix, self._bytes(side, file).decode(errors="replace"))

    def _outlined(self, file: Path, name: str, bare: str, line: int) -> Function:
        """Those of one bare name count as one."""
        old, new = (
            self._outline(side, file).get(bare, []) if file in self._changed else [] for side in SIDES
        )
        differing = [span for span in new if span.words not in [each.words for each in old]]
        span = next(iter(differing or new), Span(line, 0, []))
        return Function(
            name,
            file.as_posix(),
            own=True,
            line=span.line,
            last_line=span.last_line,
            changed=bool(differing) or len(old) != len(new),
            on_both_sides=bool(old) == bool(new),
        )

    def _describe(self, file: Path, key: tuple[str, int]) -> Function:
        old, new = ((parsed := self._source(side, file)) and parsed.functions.get(key) for side in SIDES)
        known = [each for each in (new, old) if each]
        changed = not (old and new) or old.text != new.text
        return Function(
            key[0],
            file.as_posix(),
            own=True,
            namesake=key[1],
            line=known[0].line,
            last_line=known[0].last_line,
            changed=changed,
            uses="" if changed else self._used(file, known[0]),
            on_both_sides=len(known) == 2,
            is_cached=any(source.MEMO.search(word) for each in known for word in each.decorators),
        )

    def _changed_statements(self, file: Path) -> list[source.Statement]:
        old, new = (self._source(side, file) for side in SIDES)
        if not (old and new):
            return []
        before, after = (Counter(each.text for each in parsed.statements) for parsed in (old, new))
        return [s for s in (*new.statements, *old.statements) if before[s.text] != after[s.text]]

    @cached_property
    def _changed_names(self) -> dict[Path, dict[str, str]]:
        """For each file, the names whose values changed, each with the one that the diff touches.

        A function that is compiled on import is among them, since no profile shows its calls.
        """
        found = {}
        for file in [file for file in self._diff.files if file.suffix == ".py"][:MAX_FILES]:
            old, new = (self._source(side, file) for side in SIDES)
            if not (old and new):
                continue
            known = {name for each in old.statements for name in each.binds}
            names = {
                n: n for s in self._changed_statements(file) if not s.is_function for n in s.binds & known
            }
            for key, function in new.functions.items():
                before, bare = old.functions.get(key), function.name.rpartition(".")[2]
                if (
                    before
                    and before.text != function.text
                    and any(map(_COMPILES.search, function.decorators))
                ):
                    names[bare] = bare
            for statement in new.statements:
                if read := sorted(statement.names & names.keys()):
                    names = dict.fromkeys(statement.binds, names[read[0]]) | names
            found[file] = names
        return found

    def _used(self, file: Path, function: source.Function) -> str:
        parsed = self._source("head", file)
        statements = parsed.statements if parsed else []
        imported = {each.imported for each in statements if each.binds & function.names}
        for home, names in self._changed_names.items():
            # Its own name is among them if its decorator reads one.
            nearby = function.names | {function.name.rpartition(".")[2]} if home == file else imported
            if read := sorted(names.keys() & (nearby | function.attributes)):
                return names[read[0]]
        return ""
