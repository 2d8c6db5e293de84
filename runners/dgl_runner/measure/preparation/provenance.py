"""Proves that each side imports its own commit's code. Two sides that run one copy would never differ."""

import json
import urllib.request
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from urllib.parse import urlsplit

from dgl_runner.measure.plan import MeasureError
from dgl_runner.measure.preparation.files import NATIVE_SOURCES, Layout, same
from dgl_runner.measure.preparation.sides import Site
from dgl_runner.measure.preparation.tested_code import walk
from dgl_runner.measure.workers import Event
from dgl_runner.protocol import BenchmarkSuite, Side

_WRITTEN_BY_BUILDS = ("_version.py", "version.py")
_COMPILED = (".so", ".pyd")
_REINSTALL = "Have `setup` install the checkout last, with `pip install --force-reinstall --no-deps .`"


class Provenance:
    def __init__(
        self, suite: BenchmarkSuite, layouts: Mapping[Side, Layout], sites: Mapping[Side, Site], waived: bool
    ) -> None:
        self._suite, self._layouts, self._sites = suite, layouts, sites
        base, head = (sites[side].checkout for side in ("base", "head"))
        inferred = layouts["head"].code.inferred
        self.packages = list(
            dict.fromkeys(
                [*suite.imports]
                + [
                    name
                    for name, places in inferred.items()
                    if not suite.imports or not all(same(base / place, head / place) for place in places)
                ]
            )
        )
        """Those to check. Beside `imports`, only what the two commits do not have alike."""
        if waived:
            self.packages = []

    def check(self, collected: Mapping[Side, Event]) -> None:
        """Raises `MeasureError`."""
        for package in self.packages:
            unproven = {}
            for side in sorted(collected, reverse=True):
                origins = collected[side]["origins"][package]
                is_named = package in self._suite.imports
                if is_named and not origins and side == "head" and not collected[side]["problems"]:
                    raise MeasureError(
                        f"Suite `{self._suite.name}` lists `{package}` in `imports`, but cannot import it."
                    )
                for origin in map(Path, origins):
                    if copy := self._check_origin(side, package, origin):
                        unproven[side] = copy
            if len(unproven) == 2 and self._hides_native_changes(unproven["base"], unproven["head"]):
                raise MeasureError(
                    f"In suite `{self._suite.name}` both sides import the same build of `{package}`, "
                    f"although its compiled sources differ. {_REINSTALL}"
                )

    def _check_origin(self, side: Side, package: str, origin: Path) -> Path | None:
        """Gives an installed copy, if nothing but its Python files shows where it came from."""
        site, code = self._sites[side], self._layouts[side].code
        home = origin.parent if origin.stem == "__init__" else origin
        sources = [site.checkout / place for place in (code.inferred | code.named).get(package, ())]
        versions = [source for source in sources if _is_a_version_of(source, home, site.checkout)]
        if not versions and package not in self._suite.imports:
            return None
        where = f"In suite `{self._suite.name}` the {side} imports `{package}` from `{origin}`"
        if not site.owns(origin):
            raise MeasureError(
                f"{where}, which is outside its own checkout and venv. Put the checkout's copy on "
                "`PYTHONPATH` in `env`, or install it in `setup` with `venv: true`."
                + (
                    ""
                    if self._suite.imports
                    else " If that is not the code under test, name that in `imports`."
                )
            )
        if home.resolve() in sources or _was_installed_from(site, home):
            return None
        differing = [self._first_difference(site, source, home) for source in versions or sources]
        if differing and all(differing):
            raise MeasureError(
                f"{where}, which is not that commit's code: `{differing[0]}` differs. "
                f"pip keeps a released copy of the same version, if a dependency brought one. {_REINSTALL}"
            )
        return home

    def _first_difference(self, site: Site, source: Path, home: Path) -> str | None:
        for file in _python_files(source):
            ours, theirs = source / file, home / file
            if not theirs.is_file() or ours.read_bytes().splitlines() == theirs.read_bytes().splitlines():
                continue
            path = ours.relative_to(site.checkout)
            is_stamp = ours.name in _WRITTEN_BY_BUILDS and same(
                *(s.checkout / path for s in self._sites.values())
            )
            if not is_stamp and not any(map(path.is_relative_to, self._layouts["head"].shared)):
                return (source.name / file).as_posix()
        return None

    def _hides_native_changes(self, base_copy: Path, head_copy: Path) -> bool:
        built = [file for file in (Path(), *walk(head_copy)) if (head_copy / file).suffix in _COMPILED]
        if not built or not all(same(base_copy / file, head_copy / file) for file in built):
            return False
        base, head = (self._sites[side].checkout for side in ("base", "head"))
        native = (file for file in walk(head) if file.suffix in NATIVE_SOURCES and (base / file).exists())
        return not all(same(base / file, head / file) for file in native)


def _python_files(home: Path) -> list[Path]:
    return [
        file for file in (Path(), *walk(home)) if (home / file).suffix == ".py" and (home / file).is_file()
    ]


def _is_a_version_of(source: Path, home: Path, checkout: Path) -> bool:
    """An example or a script may merely share a library's name."""
    if source.is_file():
        return home.suffix == ".py" and len(source.relative_to(checkout).parts) <= 2
    files = _python_files(source)
    return home.is_dir() and 2 * sum((home / file).is_file() for file in files) > len(files)


def _was_installed_from(site: Site, home: Path) -> bool:
    """By the installer's record (PEP 610). A build may rewrite any file on the way."""
    for record in home.parent.glob("*.dist-info/direct_url.json"):
        with suppress(OSError, ValueError, KeyError):
            files = record.with_name("RECORD").read_text(encoding="utf-8").splitlines()
            url = urlsplit(json.loads(record.read_bytes())["url"])
            if any(line.startswith((f"{home.name}/", f"{home.name},")) for line in files):
                return url.scheme == "file" and site.owns(Path(urllib.request.url2pathname(url.path)))
    return False
