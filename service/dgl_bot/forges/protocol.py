"""What the rest of the service knows of any forge."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Literal, Protocol

NO_COMMIT = "0" * 40
QUEUE_PREFIX = "gh-readonly-queue"

Permission = Literal["admin", "write", "none"]
StatusState = Literal["pending", "success", "failure", "error"]


@dataclass(frozen=True)
class PullChanged:
    """Something happened to a pull request. Events come late and out of order, so the forge is asked what."""

    number: int
    head_sha: str | None = None
    previous_sha: str | None = None
    """The head before this push."""
    updated_at: float = 0
    is_in_passing: bool = False
    """It is of a label or an approval, which is no reason to greet an old pull request or to test it."""


@dataclass(frozen=True)
class Commented:
    number: int
    comment_id: int
    author: str
    body: str
    written_at: float


@dataclass(frozen=True)
class Pushed:
    branch: str
    """Or the tag."""
    sha: str
    is_default: bool = True
    is_tag: bool = False


@dataclass(frozen=True)
class QueueChanged:
    """The merge queue has made or deleted a branch for a pull request."""

    number: int
    sha: str | None = None
    """Of the one that it has made."""


Event = PullChanged | Commented | Pushed | QueueChanged


def queued_pull(branch: str) -> int | None:
    """The number of the pull request that a merge queue's branch is for."""
    found = re.fullmatch(rf"{QUEUE_PREFIX}/.+/pr-([0-9]{{1,9}})-[0-9a-f]+", branch)
    return int(found[1]) if found else None


@dataclass(frozen=True)
class RepositoryInfo:
    forge_id: str
    name: str
    """The present name, which a rename makes differ from the one in the settings."""
    default_branch: str
    clone_url: str
    seen_at: float = field(default=0, compare=False)
    """The forge's own clock when it answered."""


@dataclass(frozen=True)
class PullRequest:
    number: int
    title: str
    author: str
    url: str | None
    is_open: bool
    is_draft: bool
    head_sha: str
    base_ref: str
    created_at: float
    fork_owner: str | None = None
    """None when the branch is in the repository itself; empty when the fork is gone."""
    fork_url: str | None = None
    fork_pushed_at: float = 0
    """The last push to any branch of the fork, by the forge's clock. It tells of a head that came back."""
    head_ref: str = ""
    labels: tuple[str, ...] = ()
    """In lower case, and sorted."""
    updated_at: float = 0
    seen_at: float = field(default=0, compare=False)
    """The forge's own clock when it answered."""


@dataclass(frozen=True)
class CommitStatus:
    sha: str
    context: str
    state: StatusState
    description: str
    url: str


class ForgeError(Exception):
    pass


class UnavailableError(ForgeError):
    """The same call may work later: an outage, a rate limit, or a token that the operator can fix."""

    def __init__(self, message: str, retry_after: float | None = None, is_denial: bool = False) -> None:
        super().__init__(message)
        self.retry_after = retry_after
        self.is_denial = is_denial
        """The token is valid, and lacks the right."""


class OtherRepositoryError(UnavailableError):
    """The name in the settings no longer leads to the repository that the bot has served."""


class LaggingError(ForgeError):
    """It does not yet show what its webhook has told of. That passes within seconds, or never."""


class RefusedError(ForgeError):
    """The same call will never work."""


class NotFoundError(RefusedError):
    pass


class Forge(Protocol):
    """One repository on one forge."""

    forge_id: str | None
    """The repository's, once it is known. Another that takes its name is refused."""
    has_statuses: bool
    has_issues: bool
    limits_writes: bool
    """If so, only one replica at a time may write, since it keeps the count."""

    def count_writes(self, writes: Iterable[tuple[float, bool]]) -> None:
        """Starts that count from the times of earlier writes, oldest first, and whether each was a status."""

    def pull_ref(self, number: int) -> str | None:
        """The ref under which the repository serves a pull request's head, if there is one."""

    def repository(self) -> RepositoryInfo: ...

    def git_config(self, url: str) -> dict[str, str]:
        """What git needs to fetch from `url`."""

    def pull(self, number: int) -> PullRequest: ...

    def open_pulls(self) -> list[PullRequest]: ...

    def merged_pull(self, sha: str) -> PullRequest | None:
        """The one whose merge has put this commit on a branch."""

    def branch_tip(self, branch: str) -> str: ...

    def merge_queue(self) -> dict[str, str]:
        """The commit of each of its branches."""

    def comments_since(self, time: float) -> list[Commented]:
        """The comments on pull requests written at or after `time` and never edited, oldest first."""

    def permission(self, login: str) -> Permission: ...

    def find_comments(self, number: int, ending: str) -> list[int]:
        """The bot's own comments whose last line is `ending`, oldest first."""

    def post_comment(self, number: int, body: str) -> int: ...

    def edit_comment(self, comment_id: int, body: str) -> None: ...

    def delete_comment(self, comment_id: int) -> None: ...

    def find_issue(self, ending: str, since: float) -> int | None:
        """The number of the bot's own issue whose last line is `ending`."""

    def open_issue(self, title: str, body: str) -> int: ...

    def acknowledge(self, comment_id: int) -> None: ...

    def set_status(self, status: CommitStatus) -> None: ...

    def close(self) -> None: ...
