"""A repository's commits and pipeline file, from its mirror."""

from contextlib import suppress
from typing import Any
from urllib.parse import urlsplit

from dgl_bot.bot import Bot
from dgl_bot.config import reader
from dgl_bot.config.pipeline import FILE_NAME, Pipeline, read_pipeline
from dgl_bot.forges.protocol import PullRequest
from dgl_bot.mirrors.mirror import MergeError, Mirror, TooLargeError
from dgl_bot.planning.errors import UnbuildableError
from dgl_bot.reports import causes
from dgl_bot.store.models import Build


class Sources:
    """One repository's mirror, which is brought up to date at its first use."""

    def __init__(self, bot: Bot, repo: str) -> None:
        self.repo = repo
        self._forge = bot.forges[repo]
        self.info = self._forge.repository()
        self._mirror, self._is_fresh = bot.mirrors[repo], False

    @property
    def mirror(self) -> Mirror:
        self._refresh()
        return self._mirror

    def _refresh(self, also: str | None = None) -> None:
        if not self._is_fresh:
            self._mirror.update(self.info.clone_url, self._forge.git_config, also)
            self._is_fresh = True

    def fetch_head(self, pull: PullRequest) -> None:
        self.fetch(pull.head_sha, pull.number, pull.fork_url)

    def fetch(self, sha: str, number: int | None = None, fork_url: str | None = None) -> None:
        url, ref = self.info.clone_url, None if number is None else self._forge.pull_ref(number)
        self._refresh(ref)
        sources = [(url, ref)] if ref else []
        sources += [(place, sha) for place in (url, fork_url) if place]
        self.mirror.obtain(sha, sources, self._forge.git_config)

    def new_build(self, **columns: Any) -> Build:
        url = urlsplit(self.info.clone_url)
        without_credentials = url._replace(netloc=url.netloc.rpartition("@")[2]).geturl()
        origin = without_credentials if url.scheme in ("http", "https") else self.info.clone_url
        return Build(repo=self.repo, origin=origin, default_branch=self.info.default_branch, **columns)

    def tip(self, branch: str) -> str:
        if sha := self.mirror.tip(branch):
            return sha
        raise UnbuildableError("no_base", causes.no_base(branch))

    def is_on(self, branch: str, sha: str) -> bool:
        """A commit that was forced off the default branch must not get that branch's secrets and caches."""
        tip = self.mirror.tip(branch)
        with suppress(MergeError):
            return tip == sha or (
                tip is not None and self.mirror.has(sha) and self.mirror.fork_point(tip, sha) == sha
            )
        return False

    def may_yet_reach(self, branch: str, sha: str) -> bool:
        """Whether a commit that is not on the branch could be ahead of it, and not have been forced off."""
        tip = self.mirror.tip(branch)
        with suppress(MergeError):
            return tip is None or not self.mirror.has(sha) or self.mirror.fork_point(tip, sha) == tip
        return False

    def merge(self, branch: str, tip: str, head: str) -> str:
        try:
            return self.mirror.merge(tip, head)
        except MergeError as error:
            raise UnbuildableError("merge_conflict", causes.cannot_merge(branch, str(error))) from None

    def pipeline(self, sha: str) -> Pipeline:
        try:
            if (data := self.mirror.read(sha, FILE_NAME, reader.MAX_BYTES)) is None:
                raise UnbuildableError("no_pipeline", causes.no_pipeline(FILE_NAME, sha))
            return read_pipeline(data)
        except TooLargeError:
            cause = f"{FILE_NAME}: {reader.TOO_LARGE}"
        except reader.FileError as error:
            cause = str(error)
        raise UnbuildableError("bad_pipeline", causes.bad_pipeline(sha, cause))

    def usable_pipeline(self, sha: str) -> Pipeline | None:
        """A push's CI build says what is wrong with one that cannot be read."""
        with suppress(UnbuildableError):
            return self.pipeline(sha)
        return None

    def at(self, sha: str) -> dict[str, str]:
        """The columns that tie a job to a commit."""
        self.mirror.pin(sha)
        return {"commit": sha, "tree": self.mirror.tree(sha)}


def fetch_again(bot: Bot, build: Build, number: int | None, fork_url: str | None = None) -> None:
    """The mirror is a cache. If it has lost a build's commits, fetch them, and make the same merge again."""
    sources = Sources(bot, build.repo)
    sources.fetch(build.sha, number, fork_url)
    if build.base_sha and (build.tested_sha != build.sha or build.traits.compares):
        sources.fetch(build.base_sha)
        sources.mirror.pin(build.base_sha)
        if build.tested_sha != build.sha:
            sources.merge(build.base_ref, build.base_sha, build.sha)
    sources.mirror.pin(build.tested_sha or build.sha)
