"""Keeps a suite's two virtual environments from one `compare` to the next.

They are made and dropped together, or one side could get a later release of a dependency than the other.
"""

import csv
import hashlib
import json
import re
import shutil
import time
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

from dgl_runner.measure.preparation.snapshot import Stamp, files_below, is_untouched, restore_times
from dgl_runner.protocol import BenchmarkSuite, Side
from dgl_runner.workspace import paths
from dgl_runner.workspace.removal import remove

MAX_AGE = 7 * 24 * 3600
"""Dependencies without a fixed version move on."""
_NAMES_DEPENDENCIES = re.compile(
    r"(.*/)?(pyproject\.toml|setup\.(py|cfg)|Pipfile|[^/]*\.lock|pylock[^/]*)"
    r"|.*(requirements|constraints).*\.(txt|in)"
)
_FOR_INSTALLERS = ("PIP_", "UV_", "POETRY_", "PDM_")
_OF_THE_TERMINAL = re.compile(
    r"_|DGL_ENV|SHLVL|(OLD)?PWD|TMPDIR|TE?MP|COLUMNS|LINES|WINDOWID"
    r"|(TERM|SSH|TMUX|VSCODE|XDG_SESSION|DGL_RUNNER|PYTEST_CURRENT).*"
)
_ONLY_INSTALLS = re.compile(
    r"\s*(\w+=\S* +)*(cd |git submodule |python3? setup\.py |maturin (develop|build)|$"
    r"|python3? -m ?build\b"
    r"|(python3? -m ?)?(pip3? (install|uninstall|wheel)|uv (pip|sync|build)|(poetry|pdm|flit) install))"
)
"""Any other command may start a server, or leave something outside the checkout and the environment."""


def _digest(*facts: object) -> str:
    return hashlib.sha256(json.dumps(facts, sort_keys=True).encode()).hexdigest()[:16]


class KeptEnvironments:
    """`sources` has each side's checkout before any set-up.

    Where builds are kept too, no set-up may be skipped: they own the times of the sources.
    """

    def __init__(
        self,
        kept: Path,
        suite: BenchmarkSuite,
        python: Path,
        inherited: Mapping[str, str],
        sources: Mapping[Side, dict[str, Stamp]],
        may_skip: bool,
    ) -> None:
        self._suite, self._sources, self._may_skip = suite, sources, may_skip
        self._before: dict[Side, str] = {}
        self.have_drifted = False
        """A set-up has changed the dependencies of an old one."""
        commands = " ".join(suite.setup)
        lists = {
            side: {
                name: stamp.digest
                for name, stamp in own.items()
                if _NAMES_DEPENDENCIES.fullmatch(name) or (name in commands and not name.endswith(".py"))
            }
            for side, own in sources.items()
        }
        options = {name: value for name, value in inherited.items() if name.startswith(_FOR_INSTALLERS)}
        interpreter = [str(python), str(python.resolve()), python.stat().st_mtime_ns]
        self._store = (
            kept
            / f"venvs-{_digest(interpreter, suite.venv, suite.setup, suite.env, suite.shell, lists, options)}"
        )
        made = self._store / "made"
        self.are_old = all(self._record(side).exists() for side in sources) and (
            made.exists() and 0 <= time.time() - made.stat().st_mtime < MAX_AGE
        )
        """They are an earlier comparison's."""
        if not self.are_old:
            self.clear()

    def clear(self) -> None:
        remove(self._store)
        self._store.mkdir(parents=True)
        (self._store / "made").touch()
        self.are_old = self.have_drifted = False
        self._before.clear()

    def venv(self, side: Side) -> Path:
        return self._store / side / "venv"

    def _record(self, side: Side) -> Path:
        """It exists only while the side's environment is whole."""
        return self._store / side / "record.json"

    def _inputs(self, side: Side, variables: Mapping[str, str]) -> str:
        lasting = {name: value for name, value in variables.items() if not _OF_THE_TERMINAL.fullmatch(name)}
        return _digest(lasting, {name: stamp.digest for name, stamp in self._sources[side].items()})

    def _dependencies(self, side: Side, checkout: Path) -> str:
        homes = tuple(f"{home.as_uri()}/" for home in (checkout, self.venv(side)))
        return _digest(
            sorted(
                [row[:2] for row in each.files if not row[0].endswith(".pyc")]
                for each in _installed(self.venv(side), self._suite.imports)
                if not (each.is_imported or f"{each.origin}/".startswith(homes))
            )
        )

    def reuse(self, side: Side, checkout: Path, variables: Mapping[str, str]) -> bool:
        """Whether the side needs no set-up. Otherwise its environment is made ready for one."""
        if not self.are_old:
            return False
        record = json.loads(self._record(side).read_bytes())
        if not self._may_skip or record["inputs"] != self._inputs(side, variables):
            self._before[side] = self._dependencies(side, checkout)
            self._record(side).unlink()
            _uninstall_the_project(self.venv(side), self._suite.imports)
            return False
        restore_times(checkout, self._sources[side], {n: Stamp(*s) for n, s in record["sources"].items()})
        for name in record["replaced"]:
            (checkout / name).unlink(missing_ok=True)
        _copy(self._store / side / "built", list(files_below(self._store / side / "built")), checkout)
        return True

    def keep(self, side: Side, checkout: Path, variables: Mapping[str, str]) -> None:
        """After a set-up that succeeded, with what that has left in the checkout."""
        sources, inputs = self._sources[side], None
        self.have_drifted |= side in self._before and self._before[side] != self._dependencies(side, checkout)
        replaced = [name for name, stamp in sources.items() if not is_untouched(checkout / name, stamp)]
        remove(built := self._store / side / "built")
        if self._may_skip and all(
            _ONLY_INSTALLS.match(part)
            for script in self._suite.setup
            for part in re.split(r"&&|[;|&\n]", script)
        ):
            unchanged = sources.keys() - set(replaced)
            _copy(
                checkout, [file for file in files_below(checkout) if file.as_posix() not in unchanged], built
            )
            inputs = self._inputs(side, variables)
        part = self._record(side).with_suffix(".part")
        part.write_text(
            json.dumps({"inputs": inputs, "sources": sources, "replaced": replaced}), encoding="utf-8"
        )
        part.replace(self._record(side))


def _copy(source: Path, files: list[Path], target: Path) -> None:
    for file in files:
        (target / file).parent.mkdir(parents=True, exist_ok=True)
        (target / file).unlink(missing_ok=True)
        shutil.copy2(source / file, target / file, follow_symlinks=False)


class _Distribution(NamedTuple):
    folder: Path
    files: list[list[str]]
    """Each with its digest."""
    origin: str
    is_imported: bool
    """It holds one of the suite's `imports`."""


def _installed(venv: Path, imports: list[str]) -> Iterator[_Distribution]:
    own = {name.partition(".")[0] for name in imports}
    for pattern in ("lib/python*", "Lib"):
        for record in list(venv.glob(f"{pattern}/site-packages/*.dist-info/RECORD")):
            files = [row for row in csv.reader(record.read_text("utf-8").splitlines()) if row]
            direct = record.with_name("direct_url.json")
            origin = json.loads(direct.read_bytes())["url"] if direct.exists() else ""
            is_imported = any(row[0].partition("/")[0].removesuffix(".py") in own for row in files)
            yield _Distribution(record.parent, files, origin, is_imported)


def _uninstall_the_project(venv: Path, imports: list[str]) -> None:
    """With all else that came from a folder, so that no set-up takes another commit's build for its own."""
    for wheel in list(venv.glob("*/*.whl")):
        wheel.unlink()
    for each in _installed(venv, imports):
        if each.is_imported or each.origin.startswith("file:"):
            for file in (each.folder.parent / row[0] for row in each.files):
                if paths.is_inside(file.parent, venv):
                    file.unlink(missing_ok=True)
            remove(each.folder)
