"""The local forge: a git repository on disk, with its pull requests and threads in the bot's database.

A pull request is a pair of branches, and is open for as long as both exist.
"""

from collections.abc import Callable, Iterable
from pathlib import Path

from sqlalchemy import delete, select, update

from dgl_bot.config.local import unusable
from dgl_bot.config.settings import RepositorySettings
from dgl_bot.forges.protocol import (
    NO_COMMIT,
    Commented,
    CommitStatus,
    NotFoundError,
    Permission,
    PullRequest,
    RefusedError,
    RepositoryInfo,
    UnavailableError,
)
from dgl_bot.git import GitError, git, refs
from dgl_bot.store import locks
from dgl_bot.store.database import Database
from dgl_bot.store.models import LocalComment, LocalPull


def default_branch(path: Path, given: str | None) -> str:
    """HEAD comes last: in a working copy it is merely the branch that someone has checked out."""
    branches = _branches(path)
    usual = next((name for name in ("main", "master") if name in branches), None)
    return given or usual or git(path, "branch", "--show-current")


def _branches(path: Path) -> dict[str, str]:
    try:
        return refs(path, "refs/heads/")
    except GitError as error:
        raise UnavailableError(f"{path} cannot be read: {error}") from None


class LocalForge:
    has_statuses = False
    """A commit's statuses here are its builds, which REST already serves."""
    has_issues = limits_writes = False

    def __init__(
        self, repo: str, settings: RepositorySettings, clock: Callable[[], float], db: Database, login: str
    ) -> None:
        assert settings.path
        self._repo = repo
        self.forge_id: str | None = repo
        self._path = settings.path
        self._default_branch = settings.default_branch
        self._clock = clock
        self._db = db
        self._login = login
        self._is_usable = False

    def branches(self) -> dict[str, str]:
        return _branches(self._path)

    def repository(self) -> RepositoryInfo:
        if not self._is_usable and (cause := unusable(self._path)):
            raise UnavailableError(cause)
        self._is_usable = True
        default = default_branch(self._path, self._default_branch)
        return RepositoryInfo(self._repo, self._repo, default, str(self._path))

    def git_config(self, url: str) -> dict[str, str]:
        return {}

    def pull_ref(self, number: int) -> str | None:
        """The head is a branch like any other."""
        return None

    def pull(self, number: int) -> PullRequest:
        for pull in self._pulls(number):
            return pull
        raise NotFoundError(f"{self._repo} has no pull request {number}")

    def open_pulls(self) -> list[PullRequest]:
        return [pull for pull in self._pulls(None) if pull.is_open]

    def _pulls(self, number: int | None) -> list[PullRequest]:
        query = select(LocalPull).where(LocalPull.repo == self._repo)
        with self._db.read() as session:
            rows = session.scalars(query if number is None else query.where(LocalPull.number == number)).all()
        tips = self.branches() if rows else {}
        return [
            PullRequest(
                number=row.number,
                title=row.title,
                author=row.author,
                url=None,
                is_open=row.head in tips and row.base in tips,
                is_draft=False,
                head_sha=tips.get(row.head, NO_COMMIT),
                head_ref=row.head,
                base_ref=row.base,
                created_at=row.created_at,
            )
            for row in rows
        ]

    def merged_pull(self, sha: str) -> PullRequest | None:
        """Nothing merges here but git itself."""
        return None

    def branch_tip(self, branch: str) -> str:
        if tip := self.branches().get(branch):
            return tip
        raise NotFoundError(f"{self._repo} has no branch {branch}")

    def merge_queue(self) -> dict[str, str]:
        return {}

    def comments_since(self, time: float) -> list[Commented]:
        """None is ever missed: a comment enters the thread and the inbox in one transaction."""
        return []

    def permission(self, login: str) -> Permission:
        """Only an admin token can post here."""
        return "admin"

    def find_comments(self, number: int, ending: str) -> list[int]:
        query = select(LocalComment.id).filter_by(repo=self._repo, number=number, author=self._login)
        query = query.where(LocalComment.body.endswith(f"\n{ending}", autoescape=True))
        with self._db.read() as session:
            return list(session.scalars(query.order_by(LocalComment.id)))

    def post_comment(self, number: int, body: str) -> int:
        now = self._clock()
        comment = LocalComment(repo=self._repo, number=number, author=self._login, body=body, created_at=now)
        with self._db.write(locks.pull(self._repo, number)) as session:
            session.add(comment)
        return comment.id

    def edit_comment(self, comment_id: int, body: str) -> None:
        with self._db.write(locks.ROWS) as session:
            session.execute(update(LocalComment).filter_by(id=comment_id).values(body=body))

    def delete_comment(self, comment_id: int) -> None:
        with self._db.write(locks.ROWS) as session:
            session.execute(delete(LocalComment).filter_by(id=comment_id))

    def find_issue(self, ending: str, since: float) -> int | None:
        return None

    def open_issue(self, title: str, body: str) -> int:
        raise RefusedError("the local forge has no issues")

    def acknowledge(self, comment_id: int) -> None:
        """The answer to the request that posted the comment is its receipt."""

    def set_status(self, status: CommitStatus) -> None:
        """It has none."""

    def count_writes(self, writes: Iterable[tuple[float, bool]]) -> None:
        """It has no limit."""

    def close(self) -> None:
        """Nothing is held open."""
