"""The source of a running job, from this replica's mirror."""

import selectors
import tempfile
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from dgl_bot.bot import Bot
from dgl_bot.dispatch import attempts
from dgl_bot.git import GitError, git, git_bytes, git_pipe
from dgl_bot.mirrors.mirror import Mirror
from dgl_bot.planning.sources import fetch_again

_SILENCE = 1.0
_PIECE_BYTES = 2**18


class CutShortError(Exception):
    """The answer has begun and cannot be finished. The runner asks again once its connection breaks."""


@dataclass(frozen=True)
class Source:
    mirror: Mirror
    commits: list[str]
    """Those that the job checks out."""
    base: str | None = None
    """Named to the runner with any job, and so open to it as an archive."""

    def pack(self, known: Collection[str]) -> Iterator[bytes]:
        """The branches and tags, an empty line, and a pack of all that a repository with `known` lacks."""
        fields = "--format=%(objectname) %(refname)"
        with self.mirror.healing():
            listing = git_bytes(self.mirror.path, "for-each-ref", fields, "refs/heads", "refs/tags")
        wanted = {*self.commits, *(line.partition(b" ")[0].decode() for line in listing.splitlines())}
        shared = (wanted & {*known}) | self.mirror.present({*known} - wanted)
        revisions = [*(f"{sha}\n" for sha in wanted), *(f"^{sha}\n" for sha in shared)]
        return self._packing(listing, map(str.encode, revisions))

    def _packing(self, listing: bytes, revisions: Iterable[bytes]) -> Iterator[bytes]:
        """git may count for minutes before it writes. The signs of life keep proxies and runners patient."""
        command = ("pack-objects", "--revs", "--stdout", "--delta-base-offset", "--quiet")
        first = b""
        try:
            with (
                git_pipe(self.mirror.path, *command, given=revisions) as output,
                selectors.DefaultSelector() as waiting,
            ):
                waiting.register(output, selectors.EVENT_READ)
                while not waiting.select(_SILENCE):
                    yield b"#\n"
                if first := output.read(_PIECE_BYTES):
                    yield listing + b"\n" + first
                    yield from _pieces(output)
        except GitError as error:
            if self.mirror.discard_if_damaged() or self.mirror.is_discarded or first:
                raise CutShortError(str(error)) from None
            yield f"!{' '.join(str(error).split())}\n".encode()

    def archive(self, commit: str) -> Iterator[bytes]:
        """Through a repository of the moment, whose attributes overrule the commit's."""
        with tempfile.TemporaryDirectory() as name:
            git(Path(name), "init", "--quiet", "--bare", "--template=")
            Path(name, "info").mkdir()
            Path(name, "info", "attributes").write_text("* -export-ignore -export-subst\n")
            config = {"tar.umask": "022", "core.autocrlf": "false"}
            env = {"GIT_DIR": name, "GIT_OBJECT_DIRECTORY": str(self.mirror.path.absolute() / "objects")}
            command = ("archive", "--format=tar.gz", "-1", commit)
            try:
                with git_pipe(Path(name), *command, config=config, env=env) as output:
                    yield from _pieces(output)
            except GitError as error:
                self.mirror.discard_if_damaged()
                raise CutShortError(str(error)) from None


def _pieces(output: IO[bytes]) -> Iterator[bytes]:
    while piece := output.read(_PIECE_BYTES):
        yield piece


def source_for(bot: Bot, attempt_id: int) -> Source | None:
    """None if the repository is no longer in the settings. Raises ForgeError or GitError."""
    facts = attempts.facts(bot, attempt_id)
    if (mirror := bot.mirrors.get(facts.repo)) is None:
        return None
    is_comparison = facts.work["kind"] == "benchmarks"
    base = facts.base_commit or facts.base_sha
    needed = list(filter(None, [facts.commit, is_comparison and base]))
    # A bisection's jobs are on ancestors of its pinned head.
    pinned = [facts.commit, facts.sha, facts.base_sha] if is_comparison else [facts.commit]
    if facts.is_another_try:  # git passes packs on unread, so only a runner finds damage within one
        mirror.discard_if_damaged()
    mirror.recall(list(filter(None, pinned)))
    if mirror.is_discarded or not mirror.has_all(needed):
        with bot.db.read() as session:
            build = attempts.running(session, attempt_id).job.build
        fetch_again(bot, build, build.pull.number if build.pull else None)
    return Source(mirror, needed, base)
