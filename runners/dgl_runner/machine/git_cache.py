"""A bare repository that the service's packs keep up to date, and the clones that are made from it.

git itself never uses the network, and the refs are written as one file. `git fetch` and `git clone` would
start a dozen more processes for each job.
"""

import contextlib
import os
import re
import shutil
import subprocess
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path

import psutil

from dgl_runner import system
from dgl_runner.protocol import Source
from dgl_runner.text import clip_start
from dgl_runner.workspace.removal import remove

_MOST_PACKS = 12
_COLLECTING_INTERVAL = 7 * 86400
_POLL = 0.05
_ID = re.compile(rb"^([0-9a-f]{40}|[0-9a-f]{64}) ", re.MULTILINE)
_REF = re.compile(_ID.pattern + rb"(refs/(?:heads|tags)/[^\x00-\x20]+)\n")
_NO_OBJECTS = bytes(4)
_SETTINGS = (
    "core.fsmonitor=false",
    "repack.writeBitmaps=false",
    "core.autocrlf=false",
    "core.longpaths=true",
    f"core.hooksPath={os.devnull}",
)

Refs = Mapping[bytes, bytes]
Download = Callable[[Sequence[bytes], Path], None]
"""Given the ids that the cache has, writes the service's answer to a file."""


class GitError(Exception):
    pass


class GitCache:
    def __init__(self, path: Path, check: Callable[[], None]) -> None:
        """`check` raises to stop the work."""
        self._path, self._check = path, check
        self._packs = path / "objects/pack"

    def create(self, commit: str) -> None:
        self._init(self._path, commit, "--bare")
        _write_refs(self._path, {})
        (self._path / "collected").touch()

    def update(self, commits: Sequence[str], download: Download, scratch: Path) -> Refs:
        """Gives the branches and tags."""
        known = set(_ID.findall((self._path / "packed-refs").read_bytes()))
        answer, pack = scratch / "source", scratch / "source.pack"
        download(sorted(known), answer)
        refs = {}
        with answer.open("rb") as file, pack.open("wb") as rest:
            while (line := file.readline(2**16)) != b"\n":
                if found := _REF.fullmatch(line):
                    refs[found[2]] = found[1]
                elif line.startswith(b"!"):
                    raise GitError(f"at the service, {line[1:].decode(errors='replace').strip()}")
                elif not line.startswith(b"#"):
                    raise GitError("the service's answer is not a list of refs and a pack")
            rest.write(header := file.read(12))
            shutil.copyfileobj(file, rest)
            rest.flush()
            os.fsync(rest.fileno())  # or after a power cut, the refs could name what is not there
        answer.unlink()
        if header[8:] != _NO_OBJECTS:
            name = self._git(self._path, "index-pack", str(pack)).rpartition("\n")[2]
            for ending in (".pack", ".idx"):  # git counts a pack from when its index is there
                if not (target := self._packs / f"pack-{name}{ending}").exists():
                    pack.with_suffix(ending).rename(target)
        for leftover in scratch.glob("source.*"):
            remove(leftover)
        _write_refs(self._path, refs | {b"refs/pinned/%d" % n: sha.encode() for n, sha in enumerate(commits)})
        self._tidy()
        return refs

    def _tidy(self) -> None:
        """Each job gets all of the packs, so they are kept few. Each week, unused commits go."""
        stamp = self._path / "collected"
        if time.time() - stamp.stat().st_mtime > _COLLECTING_INTERVAL:
            self._git(self._path, "repack", "--quiet", "-d", "-n", "-a")
            stamp.touch()
        elif len(list(self._packs.glob("*.pack"))) > _MOST_PACKS:
            self._git(self._path, "repack", "--quiet", "-d", "-n", "--geometric=2")

    def lend(self, objects: Path) -> None:
        """Make a folder of objects that costs no room, and outlasts a repack or the cache's removal.

        Whoever may write there can change the cache.
        """
        remove(objects)
        (packs := objects / "pack").mkdir(parents=True)
        for path in self._pack_files():
            try:
                (packs / path.name).hardlink_to(path)
            except OSError:  # Not every file system has them.
                system.copy_file(path, packs / path.name)
            (packs / path.name).chmod(0o444)  # A container may have another user.

    def _pack_files(self) -> Iterator[Path]:
        for path in (*self._packs.glob("*.pack"), *self._packs.glob("*.idx")):
            self._check()
            yield path

    def clone(self, folder: Path, commit: str, refs: Refs, source: Source, lent: Path | None) -> None:
        """With the objects in `lent`, or else with copies."""
        remove(folder)
        self._init(folder, commit)
        clone = folder / ".git"
        if lent:
            (clone / "objects/info/alternates").write_bytes(bytes(lent) + b"\n")
        else:
            for path in self._pack_files():
                system.copy_file(path, clone / "objects/pack" / path.name)
        remote = {re.sub(b"^refs/heads/", b"refs/remotes/origin/", name): sha for name, sha in refs.items()}
        _write_refs(clone, remote)
        if (default := f"refs/remotes/origin/{source.default_branch or ''}".encode()) in remote:
            (clone / "refs/remotes/origin").mkdir(parents=True)
            (clone / "refs/remotes/origin/HEAD").write_bytes(b"ref: %b\n" % default)
        url = source.origin.replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n")
        with (clone / "config").open("a", encoding="utf-8", newline="\n") as config:
            config.write(f'[core]\n\tlongpaths = true\n[remote "origin"]\n\turl = "{url}"\n')
            config.write("\tfetch = +refs/heads/*:refs/remotes/origin/*\n")
        self._git(clone, "checkout", "--quiet", "--force", "--detach", commit)
        if (head := (clone / "HEAD").read_text().strip()) != commit:
            raise GitError(f"HEAD is {head}, not {commit}.")
        # Some versions of git end a checkout with 0 although they could not read a file's object.
        if missing := self._git(clone, "ls-files", "--deleted"):
            raise GitError(f"git could not write {clip_start(missing, 200)}")

    def _init(self, folder: Path, commit: str, *options: str) -> None:
        hashes = "sha1" if len(commit) == 40 else "sha256"
        self._run(
            folder.parent, [], "init", "-q", "--template=", f"--object-format={hashes}", *options, folder
        )

    def _git(self, repository: Path, verb: str, *arguments: str) -> str:
        # Named outright: from a broken repository, git would search the folders above for another.
        return self._run(repository.parent, [f"--git-dir={repository}"], verb, *arguments)

    def _run(self, cwd: Path, options: Sequence[str], verb: str, *arguments: str | Path) -> str:
        settings = [word for each in _SETTINGS for word in ("-c", each)]
        # GIT_DIR and its like would mislead, and git-lfs would call whatever server the commit names.
        variables = {k: v for k, v in os.environ.items() if not k.startswith("GIT_") or k == "GIT_EXEC_PATH"}
        variables |= {"GIT_DEFAULT_REF_FORMAT": "files", "GIT_LFS_SKIP_SMUDGE": "1"}
        with subprocess.Popen(
            ["git", *settings, *options, verb, *arguments],
            cwd=cwd,
            env=variables,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            errors="replace",
            start_new_session=True,  # a signal that drains the runner must not reach it
        ) as process:
            try:
                while True:
                    self._check()
                    with contextlib.suppress(subprocess.TimeoutExpired):
                        output, errors = process.communicate(timeout=_POLL)
                        break
            finally:
                if process.poll() is None:
                    _kill(process.pid)
        if process.returncode:
            cause = clip_start(errors.strip(), 1000) or f"exit code {process.returncode}"
            raise GitError(f"git {verb}: {cause}")
        return output.strip()


def _kill(pid: int) -> None:
    with contextlib.suppress(psutil.Error):
        top = psutil.Process(pid)
        for process in (top, *top.children(recursive=True)):
            with contextlib.suppress(psutil.Error):
                process.kill()


def _write_refs(repository: Path, refs: Refs) -> None:
    fresh = repository / "packed-refs.new"
    fresh.write_bytes(b"".join(b"%b %b\n" % (refs[name], name) for name in sorted(refs)))
    fresh.replace(repository / "packed-refs")
