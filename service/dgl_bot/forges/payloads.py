"""The parts of GitHub's and Gitea's JSON that the bot reads. The two agree on all of these."""

import re
from datetime import datetime
from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, Field

from dgl_bot.commands.parser import MAX_COMMENT_CHARS
from dgl_bot.forges.protocol import (
    NO_COMMIT,
    Commented,
    Event,
    PullChanged,
    PullRequest,
    Pushed,
    QueueChanged,
    queued_pull,
)

Sha = Annotated[str, Field(pattern=r"^[0-9a-f]{40}$")]
Number = Annotated[int, Field(ge=0, lt=2**31)]

_PULL_ACTIONS = {
    *("opened", "reopened", "closed", "edited", "converted_to_draft", "ready_for_review"),
    *("synchronize", "synchronized"),
}
_LABEL_ACTIONS = {"labeled", "unlabeled", "label_updated", "label_cleared"}


def _seconds(time: datetime | None) -> float:
    return time.timestamp() if time else 0


class User(BaseModel):
    login: str = Field(max_length=255)


class Repo(BaseModel):
    id: int
    full_name: str
    default_branch: str = ""
    clone_url: str = ""


class _Fork(Repo):
    pushed_at: datetime | None = None
    updated_at: datetime | None = None
    """Gitea has no `pushed_at`, and moves this on a push."""


class _Target(BaseModel):
    ref: str
    repo: Repo | None = None


class _Source(BaseModel):
    # Gitea gives no sha once the branch of a closed pull request is gone.
    sha: Annotated[Sha, BeforeValidator(lambda sha: sha or NO_COMMIT)]
    ref: str = ""
    repo: _Fork | None = None


class _Label(BaseModel):
    name: str


class Pull(BaseModel):
    number: Number
    title: str = ""
    user: User | None = None
    html_url: str | None = None
    state: str
    draft: bool = False
    head: _Source
    base: _Target
    labels: list[_Label] | None = None
    merged_at: datetime | None = None
    created_at: datetime | None = None
    updated_at: datetime | None = None

    def normalised(self, seen_at: float) -> PullRequest:
        source, target = self.head.repo, self.base.repo
        in_repository = source is not None and target is not None and source.id == target.id
        pushed_at = (source.pushed_at or source.updated_at) if source else None
        return PullRequest(
            number=self.number,
            title=self.title,
            author=self.user.login if self.user else "ghost",
            url=self.html_url,
            is_open=self.state == "open",
            is_draft=self.draft,
            head_sha=self.head.sha,
            base_ref=self.base.ref,
            created_at=_seconds(self.created_at),
            updated_at=_seconds(self.updated_at),
            fork_owner=None if in_repository else source.full_name.partition("/")[0] if source else "",
            fork_url=source.clone_url if source and not in_repository else None,
            fork_pushed_at=_seconds(pushed_at),
            head_ref=self.head.ref,
            labels=tuple(sorted({label.name.strip().casefold() for label in self.labels or ()})),
            seen_at=seen_at,
        )


class Comment(BaseModel):
    id: int = Field(ge=0, lt=2**63)
    user: User | None = None
    body: str | None = None
    html_url: str = ""
    created_at: datetime
    updated_at: datetime | None = None

    @property
    def pull_number(self) -> int | None:
        found = re.search(r"/pulls?/([0-9]+)#[^/]*$", self.html_url)
        return int(found[1]) if found else None

    def event(self, number: int) -> Commented:
        author = self.user.login if self.user else "ghost"
        # Gitea has no limit of its own. One character more lets the parser see that it was too long.
        body = (self.body or "")[: MAX_COMMENT_CHARS + 1]
        return Commented(number, self.id, author, body, self.created_at.timestamp())


class Issue(BaseModel):
    number: Number
    user: User | None = None
    body: str | None = None


class _Issue(BaseModel):
    number: Number
    pull_request: Any = None


class _CommentHook(BaseModel):
    issue: _Issue
    comment: Comment


class _Head(BaseModel):
    sha: str | None = None


class _PullSummary(BaseModel):
    number: Number
    head: _Head = _Head()
    updated_at: datetime | None = None


class _PullHook(BaseModel):
    pull_request: _PullSummary
    before: str | None = None


class _Group(BaseModel):
    head_ref: str
    head_sha: Sha


class _GroupHook(BaseModel):
    merge_group: _Group


class _PushHook(BaseModel):
    ref: str
    before: Sha
    after: Sha
    repository: Repo


def read_delivery(kind: str, payload: dict[str, Any]) -> tuple[str, str, Event] | None:
    """The repository's id and name, and the event."""
    if (event := event_of(kind, payload)) is None:
        return None
    repository = Repo.model_validate(payload.get("repository"))
    return str(repository.id), repository.full_name, event


def event_of(kind: str, payload: dict[str, Any]) -> Event | None:
    """The event in a delivery, or None if it asks nothing of the bot. Raises pydantic's ValidationError."""
    action = str(payload.get("action"))
    if kind == "pull_request" and action in _PULL_ACTIONS | _LABEL_ACTIONS:
        changed = _PullHook.model_validate(payload)
        pull = changed.pull_request
        time = _seconds(pull.updated_at)
        return PullChanged(pull.number, pull.head.sha, changed.before, time, action in _LABEL_ACTIONS)
    if kind == "merge_group":
        group = _GroupHook.model_validate(payload).merge_group
        return _of_queue(group.head_ref, group.head_sha if action == "checks_requested" else NO_COMMIT)
    if kind == "issue_comment" and action == "created":
        hook = _CommentHook.model_validate(payload)
        # Gitea sends the key for plain issues too, as null.
        return None if hook.issue.pull_request is None else hook.comment.event(hook.issue.number)
    if kind == "push":
        push = _PushHook.model_validate(payload)
        found = re.fullmatch(r"refs/(heads|tags)/([^\0]{1,1000})", push.ref)
        # A deletion ends at all zeros, and Gitea's test delivery ends where it began.
        if (queued := _of_queue(push.ref, push.after)) or not found or push.after in (push.before, NO_COMMIT):
            return queued
        is_default = push.ref == f"refs/heads/{push.repository.default_branch}"
        return Pushed(found[2], push.after, is_default, is_tag=found[1] == "tags")
    return None


def _of_queue(ref: str, sha: str) -> QueueChanged | None:
    number = queued_pull(ref.removeprefix("refs/heads/"))
    return None if number is None else QueueChanged(number, None if sha == NO_COMMIT else sha)
