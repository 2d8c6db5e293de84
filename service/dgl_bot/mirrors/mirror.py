"""A bare copy of one repository. Refs become commits here, and runners get their source from it."""

import re
import shutil
import threading
import time
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

import structlog

from dgl_bot.forges.protocol import UnavailableError
from dgl_bot.git import GitError, git, git_bytes, refs
from dgl_bot.mirrors.damage import damage_of

_IDENTITY = {"NAME": "dgl-bot", "EMAIL": "dgl-bot@localhost"}
_MADE_ANEW = "the bot's copy of it was damaged, and is being made anew"
_SUBMODULE = "160000"
_PINS = "pins"
"""A folder with an empty file for each pinned commit. As refs, they would slow every fetch down."""
_KEEPING = "refs/keeping"
_BRANCHES_AND_TAGS = ("+refs/heads/*:refs/heads/*", "+refs/tags/*:refs/tags/*")
_MOST_PACKS = 24
_COLLECTING_INTERVAL = 7 * 86400
_PATIENCE = 20
"""Seconds to wait for another fetch. After that the thread is better spent on work that needs no git."""
_CHECK_SPACING = 20
"""Between two checks for damage lie so many times the seconds that the first one took."""
# A pack arrives whole or not at all, so a commit is never here without its files.
_FETCHING = {"fetch.unpackLimit": "1"}
_PACKING = {"gc.writeCommitGraph": "false", "repack.writeBitmaps": "false"}

GitConfig = Callable[[str], dict[str, str]]

log = structlog.get_logger()


class MergeError(Exception):
    pass


class TooLargeError(Exception):
    pass


class FetchError(UnavailableError):
    pass


@contextmanager
def in_turn(lock: threading.Lock) -> Iterator[None]:
    if not lock.acquire(timeout=_PATIENCE):
        raise FetchError("an earlier fetch is still under way")
    try:
        yield
    finally:
        lock.release()


class Mirror:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._lock, self._packing = threading.Lock(), threading.Lock()
        self._check_after = 0.0
        self.is_discarded = False
        """It was damaged, and has not been filled again."""

    @property
    def exists(self) -> bool:
        return (self.path / "objects").exists()

    def recover(self) -> None:
        """Before any use. A git that was killed leaves its locks, and all later ones would fail on them."""
        for lock in [*self.path.glob("*.lock"), *self.path.glob("refs/**/*.lock")]:
            lock.unlink(missing_ok=True)

    def _create(self) -> None:
        if not self.exists:
            with in_turn(self._lock):
                self.path.mkdir(parents=True, exist_ok=True)
                git(self.path, "init", "--quiet", "--bare", "--template=")

    def discard_if_damaged(self) -> bool:
        """It is a cache, so the next fetch makes it anew. Whether it was."""
        if time.monotonic() < self._check_after or not self.exists:
            return False
        with suppress(FetchError), in_turn(self._packing), in_turn(self._lock):
            if not self.exists:  # another thread has just discarded it
                return self.is_discarded
            began = time.monotonic()
            if not (damage := damage_of(self.path) or self._lost_pin()):
                self._check_after = began + _CHECK_SPACING * (time.monotonic() - began)
                return False
            log.warning("a damaged mirror is made anew", mirror=str(self.path), damage=damage)
            self.is_discarded = True
            shutil.rmtree(aside := self.path.with_suffix(".damaged"), ignore_errors=True)
            shutil.rmtree(self.path.rename(aside), ignore_errors=True)
            return True
        return False  # it is in use, and the next failure brings another look

    def _lost_pin(self) -> str | None:
        pins = set(self.pins())
        return next((f"it has lost commit {sha}" for sha in pins - self._look_up(pins)), None)

    @contextmanager
    def healing(self) -> Iterator[None]:
        """Where damage explains a failure of git, that becomes a `FetchError`, which passes."""
        try:
            yield
        except GitError as error:
            if not error.is_an_answer and (self.discard_if_damaged() or self.is_discarded):
                raise FetchError(_MADE_ANEW) from None
            raise

    def git(
        self, *args: str, env: Mapping[str, str] | None = None, given: Iterable[bytes] | None = None
    ) -> str:
        with self.healing():
            return git(self.path, *args, env=env, given=given)

    def _fetch(self, url: str, refspecs: Sequence[str], config: GitConfig) -> None:
        options = ("--quiet", "--prune", "--no-tags", "--no-recurse-submodules", "--no-auto-maintenance")
        with in_turn(self._lock):
            git(self.path, "fetch", *options, "--", url, *refspecs, config=config(url) | _FETCHING)
        if len(list(self.path.glob("objects/pack/*.pack"))) > _MOST_PACKS:
            self._merge_packs()

    def _merge_packs(self) -> None:
        """Each pack slows all later commands down. This merges the small ones, and drops nothing."""
        if self._packing.acquire(blocking=False):
            try:
                git(self.path, "repack", "--quiet", "-d", "-n", "--geometric=2", config=_PACKING)
            except GitError as error:
                log.warning("a mirror's packs were not merged", mirror=str(self.path), error=str(error))
            finally:
                self._packing.release()

    def update(self, url: str, config: GitConfig, also: str | None = None) -> None:
        """Fetches the branches and tags, and in the same go the ref `also`, if the forge has it."""
        self._create()
        try:
            self._fetch_all(url, config, also)
        except GitError as error:
            raise FetchError(_MADE_ANEW if self.discard_if_damaged() else str(error)) from None
        self.is_discarded = False

    def _fetch_all(self, url: str, config: GitConfig, also: str | None) -> None:
        with suppress(GitError):
            if also:
                self._fetch(url, [*_BRANCHES_AND_TAGS, also], config)
                return
        self._fetch(url, _BRANCHES_AND_TAGS, config)

    def obtain(self, sha: str, sources: list[tuple[str, str]], config: GitConfig) -> None:
        """Fetch each (url, ref) in turn until the commit is here. A forge's PR ref may be stale."""
        failure = ""
        for url, ref in sources:
            if self.has(sha):
                return
            try:
                self._fetch(url, [ref], config)
            except GitError as error:
                failure = f" ({error})"
        if not self.has(sha):
            with self.healing():
                raise GitError(f"the forge does not serve commit {sha}{failure}")

    def pin(self, sha: str) -> None:
        """Keeps a commit through force pushes and garbage collection."""
        if not self.has(sha):
            raise GitError(f"the mirror lacks commit {sha}")
        (self.path / _PINS).mkdir(exist_ok=True)
        (self.path / _PINS / sha).touch()

    def pins(self) -> list[str]:
        return [path.name for path in self.path.glob(f"{_PINS}/*")]

    def is_pinned(self, sha: str) -> bool:
        return (self.path / _PINS / sha).is_file()

    def recall(self, commits: Collection[str]) -> None:
        """Gets what other replicas have fetched, and these of the commits that they have pinned."""

    def tidy(self, wanted: Collection[str]) -> None:
        """Unpins all other commits. git keeps them for two weeks more."""
        if not self.exists:
            return
        for sha in self.pins():
            if sha not in wanted:
                (self.path / _PINS / sha).unlink(missing_ok=True)
        stamp = self.path / "collected"
        if not stamp.exists():
            stamp.touch()
        elif time.time() - stamp.stat().st_mtime > _COLLECTING_INTERVAL:
            with self.healing():
                self._collect_garbage(wanted)
            stamp.touch()

    def _collect_garbage(self, wanted: Collection[str]) -> None:
        """Meanwhile one ref leads to all pinned commits, as the parents of a commit without files."""
        lines = [f"tree {git(self.path, 'mktree')}"]
        lines += [f"parent {sha}" for sha in self._look_up({*wanted, *self.pins()})]
        lines += [f"{role} dgl-bot <dgl-bot@localhost> 0 +0000" for role in ("author", "committer")]
        text = "\n".join([*lines, "", "Pins", ""]).encode()
        keeper = git(self.path, "hash-object", "-w", "-t", "commit", "--stdin", given=[text])
        git(self.path, "update-ref", _KEEPING, keeper)
        try:
            # With no `repack` beside it, that could drop a pack which this one counts on.
            with self._packing:
                git(self.path, "gc", "--quiet", "--cruft", config=_PACKING)
        finally:
            git(self.path, "update-ref", "-d", _KEEPING)

    def has(self, sha: str) -> bool:
        return self.is_pinned(sha) or self._commit(sha) is not None

    def has_all(self, objects: Collection[str]) -> bool:
        return self.present(objects) == set(objects)

    def present(self, objects: Collection[str]) -> set[str]:
        pinned = set(filter(self.is_pinned, objects))
        with self.healing():
            return pinned | self._look_up(set(objects) - pinned)

    def _look_up(self, objects: Collection[str]) -> set[str]:
        """Those that git has."""
        if not objects or not self.exists:
            return set()
        lines = (f"{sha}\n".encode() for sha in objects)
        answers = git(self.path, "cat-file", "--batch-check=%(objectname)", given=lines).split("\n")
        return {answer for answer in answers if not answer.endswith(" missing")}

    def _commit(self, name: str) -> str | None:
        with suppress(GitError):
            return self.git("rev-parse", "--quiet", "--verify", f"{name}^{{commit}}")
        return None

    def _refs(self, prefix: str, below: str = "") -> dict[str, str]:
        """An empty mirror must not pass for a repository without that branch."""
        was_discarded = self.is_discarded
        with self.healing():
            found = refs(self.path, prefix, below)
        if was_discarded or self.is_discarded:
            raise FetchError(_MADE_ANEW)
        return found

    def branches(self, below: str = "") -> dict[str, str]:
        return self._refs("refs/heads/", below)

    def tip(self, branch: str) -> str | None:
        return self.branches(branch).get(branch)

    def tags(self) -> dict[str, str]:
        return self._refs("refs/tags/")

    def published_commit(self, name: str) -> str | None:
        """The commit that an abbreviated id stands for, if a branch or tag reaches it."""
        sha = self._commit(name) if re.fullmatch(r"[0-9a-fA-F]{7,40}", name) else None
        reached = sha and self.git("for-each-ref", "--count=1", "--contains", sha, "refs/heads", "refs/tags")
        return sha if reached else None

    def tree(self, sha: str) -> str:
        return self.git("rev-parse", f"{sha}^{{tree}}")

    def read(self, sha: str, name: str, limit: int) -> bytes | None:
        """A file at the top of a commit, or None. Raises `TooLargeError` past `limit` bytes."""
        entry = self.git("ls-tree", "--long", sha, "--", name).split()
        if not entry or entry[1] != "blob":
            return None
        if int(entry[3]) > limit:
            raise TooLargeError
        with self.healing():
            return git_bytes(self.path, "cat-file", "blob", entry[2])

    def changed_files(self, base: str, head: str) -> list[str]:
        """A renamed file counts under both names."""
        return self.git("diff", "--name-only", "--no-renames", "-z", base, head).split("\0")[:-1]

    def changed_files_and_submodules(self, base: str, head: str) -> tuple[list[str], list[str]]:
        """A submodule is in both lists."""
        options = ("--raw", "--no-renames", "--ignore-submodules=none", "-z")
        fields = self.git("diff", *options, base, head).split("\0")[:-1]
        entries = list(zip(fields[::2], fields[1::2], strict=True))
        return fields[1::2], [name for modes, name in entries if _SUBMODULE in modes.lstrip(":").split()[:2]]

    def changed_lines(self, base: str, head: str) -> dict[str, int]:
        """Lines added and removed in each text file. A move alone changes none."""
        fields = iter(self.git("diff", "--numstat", "-M", "-z", base, head).split("\0")[:-1])
        counts = {}
        for row in fields:
            added, removed, name = row.split("\t", 2)
            if not name:
                _, name = next(fields), next(fields)
            if added != "-":
                counts[name] = int(added) + int(removed)
        return counts

    def fork_point(self, base: str, head: str) -> str:
        try:
            return self.git("merge-base", base, head)
        except GitError as error:
            if not error.is_an_answer:
                raise
            raise MergeError("they share no history") from None

    def merge(self, base: str, head: str) -> str:
        """The same two commits always give the same merge commit."""
        if self.fork_point(base, head) == base:
            return head
        try:
            tree = self.git("merge-tree", "--write-tree", "--name-only", "--no-messages", "-z", base, head)
        except GitError as error:
            if error.is_an_answer:
                files = error.output.decode(errors="replace").split("\0")[1:-1]
                listed = ", ".join(f"`{name}`" for name in files[:10]) + (" and more" if files[10:] else "")
                raise MergeError(f"they conflict in {listed}" if files else "they conflict") from None
            raise
        newest = max(map(int, self.git("show", "--no-patch", "--format=%ct", base, head).split()))
        identity = {**_IDENTITY, "DATE": f"@{newest} +0000"}
        env = {
            f"GIT_{role}_{key}": value for role in ("AUTHOR", "COMMITTER") for key, value in identity.items()
        }
        arguments = (tree.rstrip("\0"), "-p", base, "-p", head, "-m", f"Merge {head} into {base}")
        return self.git("commit-tree", "--no-gpg-sign", *arguments, env=env)
