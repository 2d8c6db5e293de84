"""From the files that changed to the functions that may behave differently."""

import difflib
import re
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path

from dgl_runner.measure.preparation.sides import SIDES
from dgl_runner.measure.reach.places import CHECKOUT, File, Places, shown
from dgl_runner.measure.reach.source import Code, Function, Statement
from dgl_runner.protocol import Side

_LOOKS_UP = {"getattr", "globals", "vars", "eval", "exec", "__dict__", "attrgetter", "import_module"}
_FOR_TOOLS = re.compile(r"__(all|version|version_tuple|author|email|license|copyright|commit_id)__")
_GRAMMARS = re.compile(rb"\b(ply|yacc|lex\.lex)\b")
_COMPILES = re.compile("jit|compile|script|kernel|vectorize|cfunc", re.IGNORECASE)


class Everything(Exception):
    """The change may reach every benchmark. The message says why."""


def _differing(old: list[Statement], new: list[Statement]) -> Iterator[Statement]:
    matcher = difflib.SequenceMatcher(None, [s.text for s in old], [s.text for s in new], autojunk=False)
    for kind, old_from, old_to, new_from, new_to in matcher.get_opcodes():
        if kind != "equal":
            yield from (*new[new_from:new_to], *old[old_from:old_to])


class Spread:
    """Follows a changed value by its name: to the statements that use it, and to what they define in turn.

    Raises `Everything`. Where the project has functions `compiled`, whose Python lines never run, a changed
    function is followed like a value.
    """

    def __init__(
        self, places: Places, files: Collection[File], compiled: bool, suite: Collection[Path]
    ) -> None:
        self._suite = suite
        self._places, self._files, self._compiled = places, files, compiled
        self.functions: dict[int, str] = {}
        """By the `id` of a `Function`, with what is the matter with it."""
        self.files: set[File] = set()
        """Those that hold any of them."""
        self._queue: list[tuple[File, str, bool, str]] = []
        self._seen: set[tuple[File, str, bool]] = set()
        self._texts: dict[File, bytes] = {}
        self._must_be_used: list[tuple[str, str]] = []
        for file in filter(places.differs, files):
            self._compare(file)
        while self._queue:
            self._follow(*self._queue.pop())
        for name, why in self._must_be_used:
            if not any(
                name in code.names | code.attributes
                for _, code in self.mentions(name)
                if code.binds != {"__all__"}
            ):
                raise Everything(f"{why}, and it is not clear what uses it.")

    def _compare(self, file: File) -> None:
        old, new = (self._places.source(side, file) for side in SIDES)
        for own, other in ((old, new), (new, old)):
            for key, function in own.functions.items():
                if key not in other.functions or other.functions[key].text != function.text:
                    self._mark(file, function)
                elif other.functions[key].docstring != function.docstring:
                    self._follow_docstring(file, function)
        on_both = set.intersection(
            *({(s.owner, n) for s in each.statements for n in s.binds} for each in (old, new))
        )
        classes = {name for _, name in on_both}
        for statement in _differing(old.statements, new.statements):
            where = f"{shown(file)}:{statement.line}"
            if statement.has_effects:
                raise Everything(f"A statement that runs on import changed ({where}).")
            if statement.is_class:
                self._use(self.mentions("__subclasses__"), "", f"A class ({where}) changed")
            for name in statement.binds:
                why = f"`{name}` ({where}) changed"
                is_special = name.startswith("__") and name.endswith("__")
                in_old_class = statement.owner in classes and (is_special or not statement.is_function)
                is_shared = (statement.owner, name) in on_both or in_old_class
                # Other code may ask whether a new constant is there.
                is_value = not (
                    statement.is_function or statement.is_class or statement.imported or statement.owner
                )
                self._taint(file, statement, name, is_shared or is_value, why)
                if is_shared and not (
                    statement.is_function or statement.imported or _FOR_TOOLS.fullmatch(name)
                ):
                    self._must_be_used.append((statement.owner or name, why))

    def _follow_docstring(self, file: File, function: Function) -> None:
        why = f"The docstring of `{function.name}` ({shown(file)}:{function.line}) changed"
        if _GRAMMARS.search(self._places.text("head", file)):
            raise Everything(f"{why}, and may be a grammar.")
        named = self.mentions(function.name.rpartition(".")[2])
        self._use((user for user in named if "__doc__" in user[1].attributes), "", why)

    def _taint(self, file: File, code: Code, name: str, is_shared: bool, why: str) -> None:
        """A name that is not shared can be used only in its own file, or by code that changed too."""
        for each in filter(None, [name, code.owner] if is_shared else [] if code.owner else [name]):
            if (file, each, is_shared) not in self._seen:
                self._seen.add((file, each, is_shared))
                self._queue.append((file, each, is_shared, why))

    def _mark(self, file: File, function: Function, cause: str = "") -> None:
        """Without a cause, it changed itself."""
        self.functions.setdefault(
            id(function), f"which depends on a change: {cause}" if cause else "which changed"
        )
        self.files.add(file)
        if self._compiled or any(map(_COMPILES.search, function.decorators)):
            why = f"`{function.name}` ({shown(file)}:{function.line}) changed and may be compiled"
            for name in function.name.split("."):
                self._taint(file, function, name, True, cause or why)

    def _follow(self, home: File, name: str, is_shared: bool, why: str) -> None:
        module = home[1].parent.name if home[1].stem == "__init__" else home[1].stem
        users = [
            (file, code)
            for file, code in self.mentions(name, None if is_shared else home)
            if (file == home and name in code.names)
            or (is_shared and (name in code.attributes or getattr(code, "imported", "") in (name, "*")))
        ]
        if is_shared:
            dynamic = (*self.mentions(module), *((home, code) for code in self._code(home)))
            users += [
                (f, code) for f, code in dynamic if not _LOOKS_UP.isdisjoint(code.names | code.attributes)
            ]
        self._use(users, name, why)

    def _use(self, users: Iterable[tuple[File, Code]], name: str, why: str) -> None:
        for file, code in users:
            # A harness reads the attributes of a suite's classes, such as `params`.
            is_read = code.owner and file[0] == CHECKOUT and any(map(file[1].is_relative_to, self._suite))
            if isinstance(code, Function):
                self._mark(file, code, why)
            elif isinstance(code, Statement) and code.imported:
                self._taint(file, code, name if code.imported == "*" else min(code.binds), True, why)
            elif isinstance(code, Statement) and (code.has_effects or is_read):
                raise Everything(f"{why}, and is used on import ({shown(file)}:{code.line}).")
            else:
                for bound in filter(lambda each: not _FOR_TOOLS.fullmatch(each), code.binds):
                    self._taint(file, code, bound, True, why)

    def _code(self, file: File) -> Iterator[Code]:
        sides: tuple[Side, ...] = SIDES if self._places.differs(file) else ("head",)
        for source in (self._places.source(side, file) for side in sides):
            yield from (*source.functions.values(), *source.statements)

    def mentions(self, name: str, within: File | None = None) -> Iterator[tuple[File, Code]]:
        """The functions and statements that name it, or import all of a module where it is used."""
        for file in [within] if within else self._files:
            if file not in self._texts:
                self._texts[file] = self._places.text("head", file)
            if name.encode() in self._texts[file] or self._places.differs(file):
                for code in self._code(file):
                    if (
                        name in code.names
                        or name in code.attributes
                        or getattr(code, "imported", "") in (name, "*")
                    ):
                        yield file, code
