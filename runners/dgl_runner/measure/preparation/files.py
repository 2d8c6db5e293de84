"""Gives the base the head's benchmark files, so that only the code under test differs."""

import filecmp
import fnmatch
import os
import shutil
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path

from dgl_runner.measure.plan import MeasureError
from dgl_runner.measure.preparation import tested_code
from dgl_runner.measure.preparation.tested_code import walk
from dgl_runner.protocol import BenchmarkSuite

NATIVE_SOURCES = (".c", ".cc", ".cpp", ".cxx", ".h", ".hpp", ".cu", ".pyx", ".pxd", ".rs", ".f", ".f90")


def inside(checkout: Path, text: str, suite: str) -> Path:
    """A suite's `path` or `root`, relative to the checkout and free of links."""
    try:
        return (checkout / text).resolve().relative_to(checkout)
    except (ValueError, OSError, RuntimeError):
        raise MeasureError(f"Suite `{suite}` names `{text}`, which is outside the repository.") from None


class Layout:
    """Where a suite's benchmarks lie in the head's checkout, and where the code that they test."""

    def __init__(self, suite: BenchmarkSuite, head: Path) -> None:
        self._suite, self._head = suite, head
        self.path = inside(head, suite.path, suite.name)
        self._root = None if suite.root is None else inside(head, suite.root, suite.name)
        self.code = tested_code.locate(suite, head, self.path)
        self._tested = set[Path]().union(*(self.code.named or self.code.inferred).values())

    def _holds_tested_code(self, path: Path) -> bool:
        return path == Path() or any(place.is_relative_to(path) for place in self._tested)

    def _is_apart(self, path: Path) -> bool:
        """Whether the code under test is known to be elsewhere."""
        is_known = bool(self._suite.imports or self._tested)
        return is_known and not self._holds_tested_code(path) and self._tested.isdisjoint(path.parents)

    def _widened(self, path: Path, may_take: Callable[[Path], bool]) -> Path:
        while (self._head / path.parent / "__init__.py").is_file() and may_take(path.parent):
            path = path.parent
        return path

    def package(self) -> Path:
        """The folder that is imported as a top-level package, which is how far relative imports reach."""
        folder = self.path.parent if self.path.suffix == ".py" else self.path
        climbs = tested_code.climbs_out(self._head, self.path)
        package = self._widened(
            folder, lambda outer: outer != Path() if climbs else not self._holds_tested_code(outer)
        )
        if (
            self._root
            and self._root in package.parents
            and (self._head / self._root / "__init__.py").is_file()
        ):
            return self._root
        return package

    @cached_property
    def shared(self) -> list[Path]:
        """What both sides take from the head, with the fixtures above the suite, which make its inputs."""
        above = self.path.parents if "conftest.py" in self._suite.traits.files else ()
        return [*self._own_files(), *(folder / "conftest.py" for folder in above)]

    def _own_files(self) -> list[Path]:
        suite, path, patterns = self._suite, self.path, self._suite.traits.files
        if self._root is not None:
            if suite.path and not path.is_relative_to(self._root):
                raise MeasureError(
                    f"The `path` of suite `{suite.name}` is not inside its `root`, `{suite.root}`."
                )
            # Without `imports`, what it holds is taken for helpers if the suite imports other code too.
            inside = [place.is_relative_to(self._root) for place in self._tested]
            if self._root == Path() or (any(inside) and (suite.imports or all(inside))):
                raise self._refusal("root", "folder")
            return [self._root]
        if not suite.path:
            return []
        if not patterns and self._holds_tested_code(path):
            raise self._refusal("path", "folder or file")
        if patterns and (self._head / path).is_dir() and not self._is_apart(path):
            files = [path / file for file in walk(self._head / path)]
            own = [file for file in files if any(fnmatch.fnmatch(file.name, each) for each in patterns)]
            if self._holds_tested_code(path) or any(map(self._is_code, set(files) - set(own))):
                return own
            return [path]  # With its data.
        return [] if self._holds_tested_code(path) else [self._widened(path, self._is_apart)]

    def _is_code(self, file: Path) -> bool:
        return file.suffix in (".py", *NATIVE_SOURCES) and (self._head / file).lstat().st_size > 0

    def _refusal(self, key: str, what: str) -> MeasureError:
        return MeasureError(
            f"The `{key}` of suite `{self._suite.name}` holds the code under test, "
            f"so both sides would run the head's. Name a {what} that holds only benchmarks."
        )


def same(one: Path, other: Path) -> bool:
    if one.is_dir() and other.is_dir():
        files = set(walk(one))
        return files == set(walk(other)) and all(same(one / file, other / file) for file in files)
    if not (os.path.lexists(one) or os.path.lexists(other)):
        return True
    return one.is_file() and other.is_file() and filecmp.cmp(one, other, shallow=False)


def _differences(base: Path, head: Path, path: Path) -> Iterator[Path]:
    """File by file, so that what a set-up adds to their folder stays there."""
    folders = base / path, head / path
    if all(folder.is_dir() and not folder.is_symlink() for folder in folders):
        for name in sorted(
            {each.name for folder in folders for each in folder.iterdir()} - {"__pycache__", ".git"}
        ):
            yield from _differences(base, head, path / name)
    elif not same(*folders):
        yield path


def _move(source: Path, target: Path) -> None:
    if os.path.lexists(source):
        target.parent.mkdir(parents=True, exist_ok=True)
        shutil.move(source, target)
        # Bytecode is checked by size and whole seconds only, so it could pass for that of the other file.
        if target.suffix == ".py":
            for stale in [*source.parent.glob("__pycache__/*.pyc"), *target.parent.glob("__pycache__/*.pyc")]:
                if stale.name.startswith(f"{target.stem}."):
                    stale.unlink(missing_ok=True)


class Overlay:
    """The head's benchmark files in the base's checkout, with the base's own kept aside."""

    def __init__(self, paths: Sequence[Path], base: Path, head: Path, store: Path) -> None:
        self._base, self._store = base, store
        chosen = set(paths)
        outermost = sorted(path for path in chosen if chosen.isdisjoint(path.parents))
        self._changed = [changed for path in outermost for changed in _differences(base, head, path)]
        for path in self._changed:
            if not (base / path.parent).resolve().is_relative_to(base):
                raise MeasureError(f"On the base, `{path.as_posix()}` is outside the repository.")
            _move(base / path, store / "base" / path)
            (base / path).parent.mkdir(parents=True, exist_ok=True)
            if (head / path).is_dir():
                ignore = shutil.ignore_patterns("__pycache__")
                shutil.copytree(head / path, base / path, symlinks=True, ignore=ignore)
            elif os.path.lexists(head / path):
                shutil.copy(head / path, base / path, follow_symlinks=False)

    def changed(self, path: Path) -> bool:
        return any(each.is_relative_to(path) or path.is_relative_to(each) for each in self._changed)

    @contextmanager
    def lifted(self) -> Iterator[None]:
        """Put the base's own files back for a while."""
        self._swap("head", "base")
        try:
            yield
        finally:
            self._swap("base", "head")

    def _swap(self, out: str, back: str) -> None:
        for path in self._changed:
            _move(self._base / path, self._store / out / path)
            _move(self._store / back / path, self._base / path)
