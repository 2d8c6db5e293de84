"""Packs files of a workspace into a .tar.gz, and unpacks one, with paths, modes and links."""

import gzip
import hashlib
import math
import os
import stat
import tarfile
import time
import zlib
from collections.abc import Callable, Collection, Iterator, Sequence
from itertools import filterfalse
from pathlib import Path, PurePath

from dgl_runner import protocol, system
from dgl_runner.outputs.leaks import LeakSearch
from dgl_runner.workspace import paths
from dgl_runner.workspace.paths import PathError
from dgl_runner.workspace.removal import remove

MAX_ENTRIES = 500_000
MAX_UNPACKED_BYTES = 32 * 2**30
MAX_HEADER_BYTES = 32 * 1024

_PIECE_BYTES = 2**20


def pack(
    workspace: Path,
    patterns: Sequence[str],
    archive: Path,
    note: Callable[[str], None],
    check: Callable[[], None],
    secrets: Collection[bytes] = (),
) -> int:
    """Write what `patterns` match to `archive`, and count the entries. Raises `PathError`."""
    leaks = LeakSearch(secrets, check)
    names: set[str] = set()
    unpacked = 0

    def check_progress() -> None:
        check()
        if archive.stat().st_size > protocol.MAX_ARTIFACT_BYTES:
            limit = protocol.MAX_ARTIFACT_BYTES / 2**20
            raise PathError(f"The artifacts are over the limit of {limit:,.0f} MiB, compressed.")

    with tarfile.open(archive, "w:gz", compresslevel=1) as tar:
        for path in _selected(workspace, patterns, note):
            name = path.relative_to(workspace).as_posix()
            if name in names or path == workspace:
                continue
            entry = _describe(path, name, workspace)
            if entry is None:
                note(f'Left "{name}" out of the artifacts: it is a special file, or a link that leads out.')
                continue
            names.add(name)
            unpacked += entry.size
            _check_totals(len(names), unpacked)
            if leaks.is_in(os.fsencode(name)) or leaks.is_in(os.fsencode(entry.linkname)):
                raise PathError(f'"{name}" has a secret in its name, or in where it leads.')
            if entry.isreg():
                with _CheckedFile(path, check_progress) as file:
                    if leaks.is_in_file(path):
                        raise PathError(f'"{name}" holds a secret, or a line of one.')
                    tar.addfile(entry, file)
            else:
                tar.addfile(entry)
    check_progress()
    return len(names)


class _CheckedFile:
    """Lets a long copy be stopped part-way."""

    def __init__(self, path: Path, check: Callable[[], None]) -> None:
        try:
            self._file = path.open("rb")
        except PermissionError as error:
            raise PathError(f'The artifact "{path.name}" cannot be read: {error.strerror}.') from error
        self._check = check

    def __enter__(self) -> "_CheckedFile":
        return self

    def __exit__(self, *_: object) -> None:
        self._file.close()

    def read(self, size: int = -1, /) -> bytes:
        self._check()
        return self._file.read(size)


def _selected(workspace: Path, patterns: Sequence[str], note: Callable[[str], None]) -> Iterator[Path]:
    for place, pattern in enumerate(patterns):
        if not pattern.startswith("!"):
            yield from filterfalse(
                paths.left_out(workspace, patterns[place:]), _taken(workspace, pattern, note)
            )


def _taken(workspace: Path, pattern: str, note: Callable[[str], None]) -> Iterator[Path]:
    def unreadable(error: OSError) -> None:
        name = os.path.relpath(error.filename, workspace)
        raise PathError(f'The artifact folder "{name}" cannot be read: {error.strerror}.')

    found = paths.matches(workspace, pattern)
    if PurePath(pattern).parts[:1] != (".git",):
        found = [path for path in found if not path.is_relative_to(workspace / ".git")]
    if not found:
        note(f'The artifact pattern "{pattern}" matches nothing.')
    for match in found:
        yield match
        if match.is_dir() and not system.is_link(match):
            for parent, folders, files in os.walk(match, onerror=unreadable):
                folders[:] = sorted(name for name in folders if Path(parent, name) != workspace / ".git")
                yield from (Path(parent, name) for name in folders + sorted(files))
                folders[:] = [name for name in folders if not system.is_link(Path(parent, name))]


def _describe(path: Path, name: str, workspace: Path) -> tarfile.TarInfo | None:
    status = path.lstat()
    entry = tarfile.TarInfo(name)
    entry.mode, entry.mtime = status.st_mode & 0o777, int(status.st_mtime)
    if stat.S_ISREG(status.st_mode):
        entry.size = status.st_size
    elif stat.S_ISDIR(status.st_mode) and not system.is_link(path):
        entry.type = tarfile.DIRTYPE
    elif system.is_link(path) and paths.is_inside(path, workspace):
        entry.type, target = tarfile.SYMTYPE, path.readlink()
        if target.is_absolute() or ".." in PurePath(os.path.normpath(PurePath(name).parent / target)).parts:
            # The next stage's workspace has another address.
            target = Path(os.path.relpath(os.path.realpath(path), path.parent))
        entry.linkname = target.as_posix()
    else:
        return None
    return entry


def _check_totals(entries: int, size: int) -> None:
    if entries > MAX_ENTRIES:
        raise PathError(f"The artifacts are over the limit of {MAX_ENTRIES:,} files and folders.")
    if size > MAX_UNPACKED_BYTES:
        raise PathError(f"The artifacts are over the limit of {MAX_UNPACKED_BYTES / 2**30:g} GiB, unpacked.")


def unpack(
    archive: Path, workspace: Path, check: Callable[[], None], links_may_leave: bool = False
) -> dict[str, bytes]:
    """Lay `archive` over the workspace, and write nothing outside it. Raises `PathError`.

    Gives a digest of each file and link, by its name.
    Not by `extractall`, which has no guard before Python 3.11.4.
    """
    # One time for all, later than the checkout's, so that `make` rebuilds nothing.
    now = time.time()
    links: list[Path] = []
    folders: list[tuple[Path, int]] = []
    unpacked, digests = 0, {}
    try:
        with _Stream(archive) as stream, tarfile.open(fileobj=stream, mode="r:") as tar:
            for count, entry in enumerate(_entries(tar, stream), 1):
                check()
                unpacked += entry.size
                _check_totals(count, unpacked)
                path = _destination(entry, workspace)
                if entry.isdir():
                    if not path.is_dir() or system.is_link(path):
                        remove(path)
                        path.mkdir()
                    folders.append((path, entry.mode))
                    continue
                remove(path)
                if entry.issym():
                    system.make_link(path, entry.linkname)
                    links.append(path)
                    digests[entry.name] = os.fsencode(entry.linkname)
                else:
                    digests[entry.name] = _write(tar, entry, path, check)
                    os.utime(path, (now, now))
            while stream.read(_PIECE_BYTES):  # The checksum is at the very end.
                check()
    except (tarfile.TarError, EOFError, ValueError, zlib.error, gzip.BadGzipFile) as error:
        raise PathError(f"The archive is damaged: {error}.") from error
    # Only now, since a later entry can change where an earlier path leads.
    for link in [] if links_may_leave else links:
        if not paths.is_inside(link, workspace):
            raise PathError(f'The link "{link.relative_to(workspace)}" leads out of the workspace.')
    for folder, mode in folders:
        if folder.is_dir() and paths.is_inside(folder, workspace):
            folder.chmod(mode & 0o777 | stat.S_IRWXU)
    return digests


class _Stream(gzip.GzipFile):
    """tarfile reads an entry's headers into memory, however large they claim to be."""

    room: float = MAX_HEADER_BYTES

    def read(self, size: int | None = -1) -> bytes:
        if size is None or not 0 <= size <= self.room:
            raise PathError(f"An entry's header is over the limit of {MAX_HEADER_BYTES // 1024} KiB.")
        self.room -= size
        return super().read(size)


def _entries(tar: tarfile.TarFile, stream: _Stream) -> Iterator[tarfile.TarInfo]:
    while entry := tar.next():
        if entry.size < 0:
            raise tarfile.ReadError("an entry has a negative size")
        # tarfile would keep these for the whole archive.
        tar.members.clear()  # type: ignore[attr-defined]
        tar.pax_headers = {}
        stream.room = math.inf
        yield entry
        stream.room = MAX_HEADER_BYTES
    stream.room = math.inf


def _destination(entry: tarfile.TarInfo, workspace: Path) -> Path:
    """Where an entry goes, with the folders above it made."""
    name = PurePath(entry.name)
    path = workspace / name
    if not (entry.isreg() or entry.isdir() or entry.issym()):
        raise PathError(f'"{entry.name}" is not a file, a folder or a symbolic link.')
    if path == workspace and entry.isdir():
        return path
    if name.anchor or ".." in name.parts or not paths.is_inside(path.parent, workspace):
        raise PathError(f'"{entry.name}" leads out of the workspace.')
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
    except (FileExistsError, NotADirectoryError) as error:
        raise PathError(f'"{entry.name}" needs a folder where the workspace has a file.') from error
    return path


def _write(tar: tarfile.TarFile, entry: tarfile.TarInfo, path: Path, check: Callable[[], None]) -> bytes:
    content, digest = tar.extractfile(entry), hashlib.sha256()
    assert content
    with path.open("xb") as file:
        while piece := content.read(_PIECE_BYTES):
            check()
            file.write(piece)
            digest.update(piece)
    path.chmod(entry.mode & 0o777)
    return digest.digest()
