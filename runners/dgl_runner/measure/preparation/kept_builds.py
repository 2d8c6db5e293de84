"""Keeps the folders that the suites name in `cache` from one comparison to the next, for each side apart."""

import hashlib
import json
import os
import shutil
from collections.abc import Callable, Collection
from pathlib import Path

from dgl_runner.measure.preparation.snapshot import Stamp, is_untouched, restore_times
from dgl_runner.workspace import paths
from dgl_runner.workspace.removal import remove


class KeptBuilds:
    """Trouble with it is told, and fails nothing. `sources` is the checkout before any set-up."""

    def __init__(
        self,
        kept: Path,
        checkout: Path,
        folders: Collection[str],
        sources: dict[str, Stamp],
        say: Callable[[str], None],
    ) -> None:
        # A build folder records its own path.
        key = hashlib.sha256(json.dumps([str(checkout), sorted(folders)]).encode()).hexdigest()[:16]
        self._store = kept / f"builds-{key}"
        self._checkout, self._folders, self._sources, self._say = checkout, folders, sources, say

    def restore(self) -> None:
        if not (record := self._store / "sources.json").exists():
            return
        try:
            before = {name: Stamp(*stamp) for name, stamp in json.loads(record.read_bytes()).items()}
            record.unlink()
            if (
                before.keys() - self._sources.keys()
            ):  # Build tools keep what they made of a file that is gone.
                return
            # What was a source file then is the checkout's to have or to lack.
            _move(self._store / "files", self._checkout, leaving=before)
            restore_times(self._checkout, self._sources, before)
        except (OSError, ValueError, TypeError) as error:
            self._say(f"The cache could not be restored: {error}")

    def save(self, is_steady: Callable[[Path], bool]) -> None:
        """A source that is not steady may have had other content while it was built."""
        try:
            remove(self._store)
            sources = {
                name: stamp
                if is_steady(Path(name)) and is_untouched(self._checkout / name, stamp)
                else Stamp("", 0)
                for name, stamp in self._sources.items()
            }
            (self._store / "files").mkdir(parents=True)
            for name in sorted(self._folders):
                folder = self._checkout / name
                if folder.is_dir() and not folder.is_symlink() and paths.is_inside(folder, self._checkout):
                    (self._store / "files" / name).parent.mkdir(parents=True, exist_ok=True)
                    shutil.move(folder, self._store / "files" / name)
            (self._store / "sources.json").write_text(json.dumps(sources), encoding="utf-8")
        except OSError as error:
            self._say(f"The cache was not saved: {error}")


def _move(source: Path, target: Path, leaving: Collection[str]) -> None:
    """What the target has already stays, and nothing is written through a link."""
    for parent, folders, files in os.walk(source):
        here = target / Path(parent).relative_to(source)
        if not paths.is_inside(here / "file", target) or here.is_file():
            folders.clear()
            continue
        here.mkdir(exist_ok=True)
        for name in (*files, *(name for name in folders if Path(parent, name).is_symlink())):
            if (here / name).relative_to(target).as_posix() not in leaving and not os.path.lexists(
                here / name
            ):
                shutil.move(Path(parent, name), here / name)
