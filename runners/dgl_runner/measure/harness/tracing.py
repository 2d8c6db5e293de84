"""Notes which functions run and which files are read, and whatever could run code unseen."""

from __future__ import annotations

import cProfile
import importlib.metadata
import os
import re
import sys
import time
from collections.abc import Iterable
from types import CodeType
from typing import Any

from .clock import system

_THREAD, _CHILD, _SERVER = "uses threads", "starts a process", "talks to a server"
_EVENTS = {
    **dict.fromkeys(("_thread.start_new_thread", "_thread.start_joinable_thread"), _THREAD),
    **dict.fromkeys(("subprocess.Popen", "os.system", "os.posix_spawn", "os.spawn", "os.exec"), _CHILD),
    **dict.fromkeys(("os.fork", "os.forkpty", "_winapi.CreateProcess"), _CHILD),
    **dict.fromkeys(("socket.connect", "socket.sendto"), _SERVER),
}
_STARTERS = {f"{os.sep}threading.py": _THREAD, f"{os.sep}multiprocessing{os.sep}process.py": _CHILD}
"""Not every Python has events for these."""
_IMPORTERS = ("<frozen importlib", f"assertion{os.sep}rewrite.py")
_RUNS_PYTHON = re.compile(r"python[\d.]*(\.exe)?['\"]?,? ", re.IGNORECASE)
_OTHERS_SHARE, _OTHERS_SECONDS = 0.05, 0.002
_process_time, _thread_time = time.process_time, time.thread_time


def _is_importing(file: str) -> bool:
    return any(importer in file for importer in _IMPORTERS)


class Tracer:
    def __init__(self) -> None:
        self._profile: cProfile.Profile | None = None
        self._known_modules: set[str] = set()
        sys.addaudithook(self._audit)

    def start(self, importing: bool = False) -> None:
        self._importing = importing
        self._opened: set[str] = set()
        self._unseen: set[str] = set()
        self._clocks = _process_time(), _thread_time(), system.ended_children_seconds()
        self._look_around()
        self._profile = cProfile.Profile(builtins=False)
        self._profile.enable()

    def _audit(self, event: str, arguments: tuple[Any, ...]) -> None:
        if self._profile is None:
            return
        if event == "open" and isinstance(arguments[0], (str, bytes, os.PathLike)):
            frame = sys._getframe().f_back
            callers = [each.f_code.co_filename for each in (frame, frame and frame.f_back) if each]
            if frame and frame.f_back and frame.f_back.f_back and "pathlib" in callers[0]:
                callers.append(frame.f_back.f_back.f_code.co_filename)
            if not any(map(_is_importing, callers)):
                self._opened.add(os.path.abspath(os.fsdecode(arguments[0])))  # noqa: PTH100
        elif event in _EVENTS:
            # Libraries ask programs such as `uname` about the machine as they load.
            is_probe = self._importing and event != "os.fork" and not _RUNS_PYTHON.search(repr(arguments[:2]))
            if not (is_probe and _EVENTS[event] == _CHILD):
                self._unseen.add(_EVENTS[event])
        elif event == "sys.setprofile" and id(sys.getprofile()) == id(self._profile):
            self._unseen.add("uses a profiler")

    def _look_around(self) -> None:
        if len(sys._current_frames()) > 1:
            self._unseen.add(_THREAD)
        if system.has_children():
            self._unseen.add(_CHILD)

    def stop(self, relied_on: Iterable[Any] = ()) -> dict[str, Any]:
        """`relied_on` are functions whose results it was given, although they may have run earlier."""
        profile, self._profile = self._profile, None
        assert profile is not None
        profile.disable()
        self._look_around()
        if not self._importing:
            own = _thread_time() - self._clocks[1]
            if _process_time() - self._clocks[0] - own > _OTHERS_SHARE * own + _OTHERS_SECONDS:
                self._unseen.add(_THREAD)
            if system.ended_children_seconds() > self._clocks[2]:
                self._unseen.add(_CHILD)
        entries: list[Any] = [entry for entry in profile.getstats() if isinstance(entry.code, CodeType)]
        for code in (entry.code for entry in entries if entry.code.co_name == "start"):
            self._unseen.update(what for file, what in _STARTERS.items() if code.co_filename.endswith(file))
        index = {id(entry.code): number for number, entry in enumerate(entries)}
        return {
            "functions": [[*_place(entry.code), entry.callcount] for entry in entries],
            "calls": [[index[id(c.code)] for c in e.calls or () if id(c.code) in index] for e in entries],
            "relied_on": [_place(code) for code in map(_code_of, relied_on) if code],
            # pytest notes the tests' names there, which differ once a benchmark is added.
            "opened": sorted(path for path in self._opened if ".pytest_cache" not in path),
            "unseen": sorted(self._unseen),
            "modules": self._new_modules(),
            "packages": _installed() if self._importing else [],
        }

    def _new_modules(self) -> dict[str, str]:
        new = {name: module for name, module in list(sys.modules.items()) if name not in self._known_modules}
        self._known_modules.update(new)
        # Without `getattr`, which would wake a lazy module.
        files = {
            name: object.__getattribute__(module, "__dict__").get("__file__")
            for name, module in new.items()
            if issubclass(type(module), type(sys))
        }
        return {name: file for name, file in files.items() if isinstance(file, str)}


def _place(code: Any) -> list[Any]:
    return [code.co_filename, code.co_firstlineno, code.co_name]


def _code_of(function: Any) -> CodeType | None:
    return getattr(getattr(function, "__func__", function), "__code__", None)


def _installed() -> list[str]:
    """With their versions, apart from those that were built from a folder, as the project itself is."""
    return sorted(
        f"{each.metadata['Name']} {each.version} {origin}".strip()
        for each in importlib.metadata.distributions()
        if "dir_info" not in (origin := each.read_text("direct_url.json") or "")
        and each.read_text("INSTALLER")
    )
