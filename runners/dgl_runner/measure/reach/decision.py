"""Holds a suite's traces against the change, and says how that can reach each benchmark."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from sys import stdlib_module_names

from dgl_runner.measure.preparation.files import Layout
from dgl_runner.measure.preparation.sides import SIDES, Site
from dgl_runner.measure.reach.diff import Diff, is_beside_the_code, is_prose
from dgl_runner.measure.reach.places import CHECKOUT, File, Places, Unreadable, shown
from dgl_runner.measure.reach.source import MEMO, Function
from dgl_runner.measure.reach.spread import Everything, Spread
from dgl_runner.measure.reach.traces import Trace, Traces
from dgl_runner.measure.workers import Event
from dgl_runner.protocol import BenchmarkSuite, Side

_COMPILERS = {"numba", "jax", "triton", "taichi", "tensorflow", "warp", "torch._dynamo"}
_COMPILING = re.compile(rb"\bjit\.(script|trace)|\btorch\.compile\b")
_UNTRACED = "It could not be traced on both sides."
_NATIVE = (".so", ".pyd")


class Reach:
    def __init__(self, diff: Diff, suite: BenchmarkSuite, layout: Layout, sites: Mapping[Side, Site]) -> None:
        self._diff, self._suite, self._places = diff, suite, Places(sites)
        packages = layout.code.inferred | layout.code.named
        self._tested = set[Path]().union(*packages.values())
        self._packages = {name.partition(".")[0] for name in packages}
        self._traces = Traces(self._places, cache(self._is_projects))
        self._imports: list[Trace] = []
        self._benchmarks: dict[str, Trace] = {}
        self._reasons: dict[str, str] = {}
        self._own_files = [layout.path, *layout.shared]
        self.everything = self._by_names([*self._own_files, *self._tested])
        """Why it may reach every benchmark. Then nothing more need be traced."""

    def _by_names(self, code: Sequence[Path]) -> str:
        if not self._suite.traits.imports_project:
            return "What a command runs cannot be traced."
        if self._diff.unseen:
            return f"The submodule `{self._diff.unseen[0].as_posix()}` is not checked out, and may differ."
        other = (file for file in self._diff.files if file.suffix != ".py" and not is_prose(file, code))
        return next((f"`{file.as_posix()}` changed, and a trace sees only Python." for file in other), "")

    def _is_projects(self, file: File) -> bool:
        installed = shown(file).partition("/")[0].removesuffix(".py")
        is_own = file[0] == CHECKOUT or installed in self._packages
        return file[1].suffix == ".py" and (is_own or self._places.differs(file))

    @contextmanager
    def _doubting(self) -> Iterator[None]:
        try:
            yield
        except (Everything, Unreadable, OSError) as doubt:
            self.everything = str(doubt)

    def imported(self, events: Mapping[Side, Sequence[Event]]) -> None:
        """A pair has imported the suite."""
        with self._doubting():
            base, head = ({each for event in events[side] for each in event["packages"]} for side in SIDES)
            if differing := base ^ head:
                raise Everything(f"The sides have different releases of `{min(differing).split()[0]}`.")
            self._imports.append(trace := self._traces.add(events))
            if trace.opened:
                raise Everything(f"Importing the suite reads `{trace.opened}`, which changed.")
            if len(self._imports) == 1:
                self._changed_code()

    def ran(self, name: str, events: Mapping[Side, Sequence[Event]], is_whole: bool) -> None:
        """One that skipped or failed may still have run a fixture that later ones are given."""
        with self._doubting():
            self._benchmarks[name] = self._traces.add(events)
        if not is_whole:
            self._reasons[name] = _UNTRACED

    def reason(self, name: str) -> str:
        """How the change can reach a benchmark. Empty if it cannot."""
        return self.everything or self._reasons.get(name, _UNTRACED)

    def _function(self, number: int) -> Function | None:
        side, file, line, name = self._traces.code[number]
        return self._places.source(side, file).at(line, name) if file and self._is_projects(file) else None

    def _named(self, number: int) -> str:
        function, file = self._function(number), self._traces.code[number].file
        assert function and file
        return f"`{function.name}` ({shown(file)}:{function.line})"

    def _changed_code(self) -> tuple[Spread, dict[int, str]]:
        """The code that ran and may behave differently, by its numbers. Raises `Everything`."""
        traces, places = self._traces, self._places
        files = sorted(filter(self._is_projects, traces.files))
        compiled = any(not _COMPILERS.isdisjoint(modules) for modules in traces.modules.values()) or any(
            _COMPILING.search(places.text("head", file)) for file in files
        )
        spread = Spread(places, files, compiled, self._own_files)
        changed = {
            number: f"{self._named(number)}, {spread.functions[id(function)]}"
            for number in self._in_files(spread)
            if id(function := self._function(number)) in spread.functions
        }
        for trace in self._imports:
            if found := [number for number in trace.ran if number in changed]:
                raise Everything(f"Importing the suite runs {changed[max(found)]}.")
            if trace.uneven:
                raise Everything(f"On import, the sides differ in how often they call {trace.uneven}.")
        return spread, changed

    def _in_files(self, spread: Spread) -> Iterator[int]:
        return (number for number, code in enumerate(self._traces.code) if code.file in spread.files)

    def conclude(self) -> None:
        if self.everything or not self._imports:
            return
        with self._doubting():
            spread, changed = self._changed_code()
            self._doubt_what_was_not_loaded()
            for name, reason in self._each_reason(spread, changed):
                self._reasons.setdefault(name, reason)

    def _each_reason(self, spread: Spread, changed: dict[int, str]) -> Iterator[tuple[str, str]]:
        """In the order in which they ran, since each may be given what an earlier one has made."""
        code, leading = self._traces.code, self._traces.leading_to(changed)
        memos, doubted, late = self._memos(spread, leading), set(leading), ""
        on_import, is_after = next((trace.unseen for trace in self._imports if trace.unseen), ""), False
        for name, trace in self._benchmarks.items():
            found, doubt = (
                [number for number in trace.ran if number in changed],
                self._doubt(trace, on_import),
            )
            if found:
                # The head's, where both sides have it.
                yield name, f"It runs {changed[max(found, key=lambda number: code[number].side)]}."
            elif doubt or late:
                yield name, doubt or late
            elif shared := trace.relied_on & doubted:
                yield name, f"It is given what `{code[min(shared)].name}` made, which the change can reach."
            elif is_after and (kept := [memos[number] for number in trace.ran if number in memos]):
                yield name, f"It may use what `{kept[0]}` has kept of changed code's work."
            else:
                yield name, ""
            is_after |= bool(found)
            doubted |= trace.made if doubt else set()
            for number in () if self._suite.traits.process_each else trace.ran:
                is_reached = (found and number in leading) or trace.opened or trace.uneven
                if is_reached and code[number].name == "<module>" and (file := code[number].file):
                    late = f"The change can reach the import of {shown(file)}, which an earlier one made."

    def _doubt(self, trace: Trace, on_import: str) -> str:
        if trace.opened:
            return f"It reads `{trace.opened}`, which changed."
        if self._diff.files and (hidden := trace.unseen or on_import):
            return f"It {hidden}, which a trace cannot follow."
        return trace.uneven and f"The sides differ in how often they call {trace.uneven}."

    def _memos(self, spread: Spread, leading: set[int]) -> dict[int, str]:
        """The code that may get from a cache what an earlier benchmark made with changed code."""
        keepers: dict[int, str] = {}
        for number in leading:
            function, file = self._function(number), self._traces.code[number].file
            if function and file:
                short = function.name.rpartition(".")[2]
                if function.remembers:
                    keepers[id(function)] = function.name
                # A cache that is written in C answers without a trace, so it is known by its name.
                names = {short} if any(map(MEMO.search, function.decorators)) else set()
                for _, code in spread.mentions(short, file):
                    if any(map(MEMO.search, code.names | code.attributes)):
                        names |= code.binds
                for name in names:
                    keepers |= {id(code): function.name for _, code in spread.mentions(name)}
        numbers = range(len(self._traces.code) if keepers else 0)
        return {n: keepers[id(function)] for n in numbers if id(function := self._function(n)) in keepers}

    def _doubt_what_was_not_loaded(self) -> None:
        """A Python file that nothing imported may have been used by the build, or compiled."""
        loaded = self._traces.files
        base, head = ({name.partition(".")[0] for name in self._traces.modules[side]} for side in SIDES)
        if odd := sorted((base ^ head) - self._packages - stdlib_module_names):
            raise Everything(f"Only one side imports `{odd[0]}`.")
        endings = {file[1].parts[-depth:] for file in loaded if file[0] != CHECKOUT for depth in (1, 2)}
        has_native = any(
            file[1].suffix in _NATIVE
            and (file[0] == CHECKOUT or shown(file).partition("/")[0] in self._packages)
            for file in loaded
        )
        for file in self._diff.files if self._suite.setup or has_native else ():
            is_tested = any(map(file.is_relative_to, self._tested))
            was_loaded = (CHECKOUT, file) in loaded or (is_tested and file.parts[-2:] in endings)
            is_idle = was_loaded or is_beside_the_code(file) or (is_tested and not has_native)
            if file.suffix == ".py" and not is_idle:
                raise Everything(f"`{file.as_posix()}` changed, and the build may use it.")
