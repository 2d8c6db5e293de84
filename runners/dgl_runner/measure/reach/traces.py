"""What the traces of both sides showed, kept small."""

from array import array
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from dgl_runner.measure.reach.places import CHECKOUT, VENV, File, Places, shown
from dgl_runner.measure.workers import Event
from dgl_runner.protocol import Side

_NOT_DATA = (".pyc", ".dist-info", ".egg-info")


class Ran(NamedTuple):
    """A code object."""

    side: Side
    file: File | None
    line: int
    name: str


@dataclass
class Trace:
    """Of the import of a suite, or of one benchmark."""

    ran: Sequence[int] = ()
    """The project's code, by its numbers."""
    relied_on: set[int] = field(default_factory=set)
    """Fixtures and the like, whose results it was given."""
    made: set[int] = field(default_factory=set)
    """Those of them that ran here, and ran code of the project."""
    opened: str = ""
    """A changed file that it read."""
    unseen: str = ""
    """What it does that a trace cannot follow."""
    uneven: str = ""
    """A function that the two sides call a different number of times."""


class Traces:
    def __init__(self, places: Places, is_projects: Callable[[File], bool]) -> None:
        self._places, self._is_projects = places, is_projects
        self._numbers: dict[tuple[Side, str, int, str], int] = {}
        self.code: list[Ran] = []
        self._callers: dict[int, set[int]] = defaultdict(set)
        self.files: set[File] = set()
        """All of a side's own that were loaded."""
        self.modules: dict[Side, set[str]] = {"base": set(), "head": set()}

    def _number(self, side: Side, name: str, line: int, function: str) -> int:
        if (number := self._numbers.setdefault((side, name, line, function), len(self.code))) == len(
            self.code
        ):
            self.code.append(Ran(side, self._places.of(side, name), line, function))
        return number

    def add(self, events: Mapping[Side, Sequence[Event]]) -> Trace:
        trace, ran = Trace(), set()
        balance: Counter[tuple[File, str]] = Counter()
        for side, event in ((side, event) for side, own in events.items() for event in own):
            numbers = [self._number(side, *function[:3]) for function in event["functions"]]
            for number, function, callees in zip(numbers, event["functions"], event["calls"], strict=True):
                for callee in callees:
                    self._callers[numbers[callee]].add(number)
                _, file, line, name = self.code[number]
                if file and self._is_projects(file):
                    ran.add(number)
                    self.files.add(file)
                    # What a changed file does on import is judged by its text.
                    if not self._places.differs(file) or self._places.source(side, file).at(line, name):
                        balance[file, name] += function[3] if side == "head" else -function[3]
            trace.relied_on.update(self._number(side, *function) for function in event["relied_on"])
            trace.unseen = trace.unseen or "".join(event["unseen"][:1])
            self.modules[side].update(event["modules"])
            self.files.update(
                filter(None, (self._places.of(side, name) for name in event["modules"].values()))
            )
            for file in filter(None, (self._places.of(side, name) for name in event["opened"])):
                if (
                    file[0] in (VENV, CHECKOUT)
                    and not any(mark in str(file[1]) for mark in _NOT_DATA)
                    and self._places.differs(file)
                ):
                    trace.opened = shown(file)
        trace.made = trace.relied_on & (ran | {caller for number in ran for caller in self._callers[number]})
        trace.ran = array("I", ran)
        trace.uneven = next(
            (f"`{name}` ({shown(file)})" for (file, name), more in balance.items() if more), ""
        )
        return trace

    def leading_to(self, numbers: Iterable[int]) -> set[int]:
        """Those, and all that were seen to call them, directly or not."""
        found = set(numbers)
        queue = list(found)
        while queue:
            new = self._callers[queue.pop()] - found
            found |= new
            queue += new
        return found
