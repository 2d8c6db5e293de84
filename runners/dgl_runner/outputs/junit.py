"""Reads JUnit XML as pytest, gtest, ctest, surefire and jest write it."""

import contextlib
import math
import os
import re
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from itertools import filterfalse
from pathlib import Path
from xml.etree.ElementTree import Element

from dgl_runner import protocol
from dgl_runner.outputs import junit_xml
from dgl_runner.outputs.junit_xml import Event, Mask, Reader, Unreadable
from dgl_runner.protocol import CaseResult, Outcome
from dgl_runner.text import clip, clip_name, clip_start
from dgl_runner.workspace import paths
from dgl_runner.workspace.paths import PathError
from dgl_runner.workspace.removal import remove

MAX_BYTES = 2**30
MAX_FILES = 50_000
MAX_NAMES_CHARS = 64_000_000
MAX_WHOLE_MESSAGES_CHARS = 16_000_000
"""Later messages are cut short, so that a stage in which everything fails still fits into a result."""
SHORT_MESSAGE_CHARS = 100

_MAX_PROBLEMS = 20
_MAX_FAILURES = 4
_DETAILS = frozenset(("failure", "error", "skipped", "flakyFailure", "flakyError", "system-out"))
_SEVERITY: dict[Outcome, int] = {"skipped": 0, "passed": 1, "failed": 2, "error": 3}
# Colours, also as pytest and jest spell them in XML, which has no escape character.
_COLOUR = re.compile(r"(?:\x1b|#x1B)\[[0-9;]*m")
_STACK_FRAME = re.compile(r"^[ \t]+at \S", re.MULTILINE)

_Identity = tuple[int, int, int]
"""It stays when a file is moved, and changes when it is written."""


@dataclass
class Report:
    cases: list[CaseResult]
    problems: list[str]
    """Why some of the results are missing."""


def read(
    workspace: Path,
    patterns: Sequence[str],
    check: Callable[[], None] = lambda: None,
    mask: Mask = str,
    old: Collection[_Identity] = (),
) -> Report:
    """Every test in the files that `patterns` match, once. A folder stands for the XML files below it."""
    problems: list[str] = []
    files: dict[str, Path] = {}
    for place, pattern in ((place, each) for place, each in enumerate(patterns) if not each.startswith("!")):
        try:
            found = list(filterfalse(paths.left_out(workspace, patterns[place:]), _files(workspace, pattern)))
            if not (own := [path for path in found if not old or _identity(path) not in old]):
                raise PathError(f'no file that this job wrote matches "{pattern}".')
            files |= {os.path.realpath(path): path for path in own}
        except PathError as error:
            problems.append(f"JUnit: {error}")
    if len(files) > MAX_FILES:
        return Report([], [*problems, f"There are more than {MAX_FILES:,} JUnit files."])
    if sum(path.stat().st_size for path in files.values() if os.path.isfile(path)) > MAX_BYTES:  # noqa: PTH113
        return Report([], [*problems, f"The JUnit files are over the limit of {MAX_BYTES // 2**20:,} MiB."])
    tally, reader = _Tally(), Reader(mask, check)
    for path in files.values():
        try:
            for suite, case in _cases(path, reader):
                tally.add(suite, case)
        except Unreadable as error:
            problems.append(f'The JUnit file "{path.relative_to(workspace)}" cannot be read: {error}.')
        except _Full as error:
            problems.append(str(error))
            break
        if len(problems) >= _MAX_PROBLEMS or reader.elements > junit_xml.MAX_ELEMENTS:
            problems.append("No further JUnit file was read.")
            break
    return Report(tally.distinct_cases(), problems)


class _Full(Exception):
    pass


class _Tally:
    """Each test once, in no more room than a result has."""

    def __init__(self) -> None:
        self.cases: dict[tuple[str, str, str], CaseResult] = {}
        self._name_chars = self._message_chars = 0

    def add(self, suite: str, case: CaseResult) -> None:
        key = suite, case.classname, case.name
        if known := self.cases.get(key):
            self._message_chars -= len(known.message)
            case = _worst(known, case)
        elif len(self.cases) == protocol.MAX_TESTS:
            raise _Full(f"The JUnit files hold more than {protocol.MAX_TESTS:,} tests.")
        else:
            self._name_chars += len(suite) + len(case.classname) + len(case.name)
        if self._name_chars > MAX_NAMES_CHARS:
            raise _Full(f"The names of the tests have more than {MAX_NAMES_CHARS:,} characters in all.")
        if self._message_chars > MAX_WHOLE_MESSAGES_CHARS:
            case.message = clip(case.message, SHORT_MESSAGE_CHARS)
        self._message_chars += len(case.message)
        self.cases[key] = case

    def distinct_cases(self) -> list[CaseResult]:
        """Namesakes in different suites are different tests, and get their suites' names."""
        uses = Counter(key[1:] for key in self.cases)
        for (suite, classname, name), case in self.cases.items():
            if uses[classname, name] > 1:
                own = "" if suite.endswith(classname) else f".{classname}"
                case.classname = clip_name(suite + own)
        return list(self.cases.values())


def remove_old(workspace: Path, patterns: Sequence[str], folders: Sequence[str]) -> None:
    """Delete the reports in cached folders, which would pass for this commit's."""
    for pattern in (each for each in patterns if folders and not each.startswith("!")):
        with contextlib.suppress(PathError):
            for path in _files(workspace, pattern):
                if any(path.is_relative_to(workspace / folder) for folder in folders):
                    remove(path)


def present(workspace: Path, patterns: Sequence[str]) -> set[_Identity]:
    """The reports that came with the commit or with artifacts. They stay, since a command may read them."""
    found: set[_Identity] = set()
    for pattern in (each for each in patterns if not each.startswith("!")):
        with contextlib.suppress(PathError):
            found.update(filter(None, map(_identity, _files(workspace, pattern))))
    return found


def _identity(path: Path) -> _Identity | None:
    with contextlib.suppress(OSError):
        status = path.stat()
        return status.st_ino, status.st_size, status.st_mtime_ns
    return None


def _files(workspace: Path, pattern: str) -> list[Path]:
    found = []
    for path in paths.matches(workspace, pattern):
        found += paths.matches(workspace, "**/*.[xX][mM][lL]", below=path) if path.is_dir() else [path]
    if not found:
        raise PathError(f'no file matches "{pattern}".')
    return found


def _cases(path: Path, reader: Reader) -> Iterator[tuple[str, CaseResult]]:
    try:
        if not path.is_file():
            raise Unreadable("it is not a regular file")
        if path.stat().st_size == 0:
            raise Unreadable("it is empty")
        with path.open("rb") as file:
            yield from _walk(reader.events(file))
    except OSError as error:
        raise Unreadable(error.strerror) from error


def _walk(events: Iterator[Event]) -> Iterator[tuple[str, CaseResult]]:
    """Keeps only the open elements in memory, and what `_case` reads of them."""
    parents: list[Element] = []
    suites: list[str] = []
    is_junit = False
    for starts, element in events:
        if starts:
            is_junit |= element.tag in ("testsuites", "testsuite", "testcase")
            parents.append(element)
            if element.tag == "testsuite":
                suites.append(element.get("name", ""))
            continue
        parents.pop()
        parent = parents[-1].tag if parents else None
        if element.tag == "testcase":
            yield clip_name("/".join(suites)), _case(element, suites[-1] if suites else "")
        elif element.tag == "testsuite":
            suites.pop()
        elif element.tag in ("error", "failure") and parent == "testsuite":
            # A suite that broke outside any of its tests.
            suite = suites[-1]
            yield (
                clip_name("/".join(suites)),
                CaseResult(classname=suite, name=suite, outcome="error", message=_message([element], "")),
            )
        elif parent == "testcase" and element.tag in _DETAILS:
            if len(parents[-1].findall(element.tag)) < _MAX_FAILURES:
                parents[-1].append(element)
        elif parent in _DETAILS and element.tag == "stackTrace" and len(parents[-1]) == 0:
            parents[-1].append(element)
        if not parents and not is_junit:
            raise Unreadable(f"its root is <{clip(element.tag, 80)}>, and it holds no <testsuite>")


def _case(element: Element, suite: str) -> CaseResult:
    status = {element.get("status", "").lower(), element.get("result", "").lower()}
    errors, failures, skips = (element.findall(tag) for tag in ("error", "failure", "skipped"))
    reruns = element.findall("flakyFailure") + element.findall("flakyError")
    outcome: Outcome
    if errors or "error" in status:
        outcome = "error"
    elif failures or status & {"fail", "failed"}:
        outcome = "failed"
    elif skips or status & {"skipped", "notrun", "disabled", "suppressed"}:
        outcome = "skipped"
    else:
        outcome = "passed"
    failing = outcome in ("failed", "error")
    # ctest leaves the failure empty, and tells the story in the test's output.
    output = element.findtext("system-out", "") if failing else ""
    return CaseResult(
        classname=element.get("classname", suite),
        name=element.get("name", ""),
        outcome=outcome,
        flaky=outcome == "passed" and bool(reruns),
        seconds=_seconds(element.get("time", "")),
        message=_message(failures + errors if failing else skips or reruns, output),
    )


def _worst(first: CaseResult, second: CaseResult) -> CaseResult:
    worst = max(first, second, key=lambda case: _SEVERITY[case.outcome])
    messages = [case.message for case in (first, second) if case.outcome in ("failed", "error")]
    if len(set(messages)) == 2:
        worst.message = clip("\n\n".join(messages).strip(), protocol.MAX_MESSAGE_CHARS)
    worst.flaky = first.flaky or second.flaky
    return worst


def _seconds(text: str) -> float | None:
    try:
        # Older surefire groups thousands: 1,234.5.
        seconds = float(text.replace(",", "") if "." in text else text)
    except ValueError:
        return None
    return seconds if math.isfinite(seconds) and seconds >= 0 else None


def _message(elements: list[Element], output: str) -> str:
    """For each of the first few failures, its own message and then the relevant part of its text."""
    elements = elements[:_MAX_FAILURES]
    room = protocol.MAX_MESSAGE_CHARS // max(1, len(elements)) - 2
    parts = []
    for element in elements:
        headline = _plain(element.get("message", ""))
        text = _plain(element.text or "") or _plain(element.findtext("stackTrace", "")) or _plain(output)
        if text.startswith(headline) and (len(text) <= room or _STACK_FRAME.search(text)):
            headline = ""
        headline = clip(headline, room // 4 if text else room)
        # Java and JavaScript put the cause before the stack; Python and test logs put it last.
        cut = clip if _STACK_FRAME.search(text) else clip_start
        parts.append(f"{headline}\n{cut(text, room - len(headline) - 1)}".strip())
    return "\n\n".join(dict.fromkeys(parts)) or clip_start(_plain(output), room)


def _plain(text: str) -> str:
    return _COLOUR.sub("", text).replace("\r\n", "\n").strip()
