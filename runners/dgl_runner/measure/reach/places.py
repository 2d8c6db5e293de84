"""The files that the two sides loaded, by names that are the same on both."""

import os
from collections.abc import Mapping
from functools import cache
from pathlib import Path

from dgl_runner.measure.preparation.sides import SIDES, Site
from dgl_runner.measure.reach.source import Source
from dgl_runner.protocol import Side

File = tuple[int, Path]
"""Which of a side's own folders holds it, and its path from there."""
VENV, CHECKOUT = 0, 1


class Unreadable(Exception):
    """A file that matters is not Python as this interpreter knows it."""


def shown(file: File) -> str:
    return file[1].as_posix().rpartition("site-packages/")[2]


class Places:
    def __init__(self, sites: Mapping[Side, Site]) -> None:
        self._homes = {
            side: [
                site.venv or site.scratch / "none",
                site.checkout,
                site.scratch / "home",
                Path(site.variables["TMPDIR"]),
            ]
            for side, site in sites.items()
        }
        self.of, self.differs, self.source = cache(self._of), cache(self._differs), cache(self._source)

    def _of(self, side: Side, name: str) -> File | None:
        """None for one that both sides share, or that is no file."""
        if not os.path.isabs(name):  # noqa: PTH117 - it may be any text
            return None
        path = Path(os.path.realpath(name))
        homes = enumerate(self._homes[side])
        return next(
            ((index, path.relative_to(home)) for index, home in homes if path.is_relative_to(home)), None
        )

    def text(self, side: Side, file: File) -> bytes:
        """Without the paths that are the side's own. Empty if it lacks the file."""
        path = self._homes[side][file[0]] / file[1]
        text = path.read_bytes() if path.is_file() else b""
        for index, home in enumerate(self._homes[side]):
            text = text.replace(bytes(home), b"/%d" % index)
        return text

    def _differs(self, file: File) -> bool:
        return len({self.text(side, file) for side in SIDES}) > 1

    def _source(self, side: Side, file: File) -> Source:
        if side == "base" and not self.differs(file):
            return self.source("head", file)
        try:
            return Source(self.text(side, file))
        except (SyntaxError, ValueError, RecursionError):
            raise Unreadable(f"`{shown(file)}` cannot be read by this runner's Python.") from None
