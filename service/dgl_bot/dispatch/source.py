"""The source of a running job, from this replica's mirror."""

import selectors
import subprocess
import tempfile
from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from dgl_bot.bot import Bot
from dgl_bot.dispatch import attempts
from dgl_bot.git import git, git_bytes, git_environment
from dgl_bot.mirrors.mirror import Mirror
from dgl_bot.planning.sources import fetch_again

_SILENCE = 1.0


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
        listing = git_bytes(self.mirror.path, "for-each-ref", fields, "refs/heads", "refs/tags")
        wanted = {*self.commits, *(line.partition(b" ")[0].decode() for line in listing.splitlines())}
        shared = (wanted & {*known}) | self.mirror.present({*known} - wanted)
        revisions = "".join([*(f"{sha}\n" for sha in wanted), *(f"^{sha}\n" for sha in shared)]).encode()
        command = ["pack-objects", "--revs", "--stdout", "--delta-base-offset", "--quiet"]
        env = git_environment({}) | {"GIT_DIR": str(self.mirror.path)}
        return _packing(listing, command, env, revisions)

    def archive(self, commit: str) -> Iterator[bytes]:
        """Through a repository of the moment, whose attributes overrule the commit's."""
        with tempfile.TemporaryDirectory() as name:
            git(Path(name), "init", "--quiet", "--bare", "--template=")
            Path(name, "info").mkdir()
            Path(name, "info", "attributes").write_text("* -export-ignore -export-subst\n")
            env = git_environment({"tar.umask": "022", "core.autocrlf": "false"})
            env |= {"GIT_DIR": name, "GIT_OBJECT_DIRECTORY": str(self.mirror.path.absolute() / "objects")}
            command = ["git", "archive", "--format=tar.gz", "-1", commit]
            with subprocess.Popen(command, stdout=subprocess.PIPE, env=env) as process:
                yield from _pieces(process)


def _pieces(process: subprocess.Popen[bytes]) -> Iterator[bytes]:
    assert process.stdout
    while piece := process.stdout.read(2**18):
        yield piece


def _packing(listing: bytes, arguments: list[str], env: dict[str, str], given: bytes) -> Iterator[bytes]:
    """git may count for minutes before it writes. The signs of life keep proxies and runners patient."""
    pipe = subprocess.PIPE
    with (
        tempfile.TemporaryFile() as errors,
        subprocess.Popen(["git", *arguments], stdin=pipe, stdout=pipe, stderr=errors, env=env) as process,
        selectors.DefaultSelector() as output,
    ):
        assert process.stdin
        assert process.stdout
        try:
            with suppress(BrokenPipeError), process.stdin:
                process.stdin.write(given)
            output.register(process.stdout, selectors.EVENT_READ)
            while not output.select(_SILENCE):
                yield b"#\n"
            pieces = _pieces(process)
            if first := next(pieces, None):
                yield listing + b"\n" + first
                yield from pieces
            else:
                process.wait()
                errors.seek(0)
                yield b"!git pack-objects failed: " + b" ".join(errors.read(1000).split()) + b"\n"
        finally:
            process.kill()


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
    mirror.recall(list(filter(None, pinned)))
    if not mirror.has_all(needed):
        with bot.db.read() as session:
            build = attempts.running(session, attempt_id).job.build
        fetch_again(bot, build, build.pull.number if build.pull else None)
    return Source(mirror, needed, base)
