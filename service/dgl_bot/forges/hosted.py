"""The calls that GitHub and Gitea answer alike."""

import base64
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from datetime import UTC, datetime
from typing import Any, TypeVar
from urllib.parse import quote

import structlog
from pydantic import BaseModel, ValidationError

from dgl_bot.config.settings import RepositorySettings
from dgl_bot.forges import payloads
from dgl_bot.forges.client import Client, forge_time, origin
from dgl_bot.forges.protocol import (
    Commented,
    CommitStatus,
    NotFoundError,
    OtherRepositoryError,
    Permission,
    PullRequest,
    RepositoryInfo,
    UnavailableError,
)
from dgl_runner.text import clip

Item = TypeVar("Item", bound=BaseModel)

log = structlog.get_logger()


class HostedForge(ABC):
    has_statuses, has_issues, limits_writes = True, True, False
    _page_size: Mapping[str, int]

    def __init__(self, client: Client, name: str, settings: RepositorySettings) -> None:
        self._client = client
        self._repo = self._name = name
        self._settings = settings
        self.forge_id = settings.repository_id
        self._info: RepositoryInfo | None = None

    @abstractmethod
    def _token(self) -> str: ...

    @abstractmethod
    def permission(self, login: str) -> Permission: ...

    @abstractmethod
    def merged_pull(self, sha: str) -> PullRequest | None: ...

    def count_writes(self, writes: Iterable[tuple[float, bool]]) -> None:  # noqa: B027
        """For a forge that `limits_writes`."""

    def pull_ref(self, number: int) -> str | None:
        return f"refs/pull/{number}/head"

    def _login(self) -> str:
        return payloads.User.model_validate(self._client.get("/user", self._token()).json()).login

    def _own(self, path: str) -> str:
        """The name may have gone to another repository while the service was down."""
        if self.forge_id and not self._info:
            self.repository()
        return f"/repos/{self._name}{path}"

    def _get(self, path: str) -> Any:
        return self._client.get(self._own(path), self._token()).json()

    def _list(self, model: type[Item], path: str, **params: str) -> Iterator[Item]:
        """One odd item must not hide the others."""
        for item in self._client.pages(self._own(path), self._token(), **params, **self._page_size):
            try:
                yield model.model_validate(item)
            except ValidationError as error:
                log.warning("skipped an item", repo=self._name, list=path, error=error.errors()[0]["loc"])

    def _write(self, method: str, path: str, **body: str) -> Any:
        response = self._client.send(method, self._own(path), self._token(), body or None)
        return response.json() if response.content else None

    def _create(self, path: str, **body: str) -> Any:
        """A token that has lost its access gets 404, and a result must outlast that."""
        try:
            return self._write("POST", path, **body)
        except NotFoundError as error:
            raise UnavailableError(str(error)) from None

    def repository(self) -> RepositoryInfo:
        given = self._settings.repository_id
        try:
            response = self._client.get(
                f"/repositories/{given}" if given else f"/repos/{self._name}", self._token()
            )
        except NotFoundError as error:
            raise UnavailableError(f"{error}; check the repository's name and the token's access") from None
        found = payloads.Repo.model_validate(response.json())
        self._check_identity(found)
        self._name, self.forge_id = found.full_name, str(found.id)
        clone_url = self._settings.clone_url or found.clone_url
        self._info = RepositoryInfo(
            self.forge_id, self._name, found.default_branch, clone_url, forge_time(response)
        )
        return self._info

    def _check_identity(self, found: payloads.Repo) -> None:
        """Another repository must not get this one's secrets, admins and builds."""
        if self.forge_id not in (None, str(found.id)):
            self._info = None
            raise OtherRepositoryError(
                f"{self._name} is now another repository, with the id {found.id} and not {self.forge_id}; "
                "set `repository_id` to that of the one to serve"
            )

    def git_config(self, url: str) -> dict[str, str]:
        own_url = (self._info or self.repository()).clone_url
        if not url.startswith(("http://", "https://")) or origin(url) != origin(own_url):
            return {}
        credentials = base64.b64encode(f"x-access-token:{self._token()}".encode()).decode()
        return {f"http.{origin(url)}/.extraHeader": f"Authorization: Basic {credentials}"}

    def pull(self, number: int) -> PullRequest:
        try:
            response = self._client.get(self._own(f"/pulls/{number}"), self._token())
        except NotFoundError:
            self.repository()  # a token without access gets 404 too, and that can be fixed
            raise
        pull = payloads.Pull.model_validate(response.json())
        if pull.base.repo:
            self._check_identity(pull.base.repo)
        return pull.normalised(forge_time(response))

    def open_pulls(self) -> list[PullRequest]:
        return [pull.normalised(0) for pull in self._list(payloads.Pull, "/pulls", state="open")]

    def branch_tip(self, branch: str) -> str:
        commit = self._get(f"/branches/{quote(branch)}")["commit"]
        return str(commit.get("sha") or commit["id"])

    def merge_queue(self) -> dict[str, str]:
        return {}

    def comments_since(self, time: float) -> list[Commented]:
        comments = self._list(payloads.Comment, "/issues/comments", since=_iso(time))
        events = [
            comment.event(comment.pull_number)
            for comment in comments
            if comment.pull_number and comment.updated_at in (None, comment.created_at)
        ]
        return sorted((e for e in events if e.written_at >= int(time)), key=lambda event: event.comment_id)

    def _stated_permission(self, login: str) -> Permission:
        try:
            level = self._get(f"/collaborators/{quote(login, safe='')}/permission")["permission"]
        except NotFoundError:
            return "none"
        return "admin" if level in ("admin", "owner") else "write" if level == "write" else "none"

    def find_comments(self, number: int, ending: str) -> list[int]:
        comments = (each.event(number) for each in self._list(payloads.Comment, f"/issues/{number}/comments"))
        marked = [comment for comment in comments if comment.body.rstrip().endswith(f"\n{ending}")]
        login = self._login().lower() if marked else None
        return sorted({comment.comment_id for comment in marked if comment.author.lower() == login})

    def post_comment(self, number: int, body: str) -> int:
        return int(self._create(f"/issues/{number}/comments", body=body)["id"])

    def edit_comment(self, comment_id: int, body: str) -> None:
        self._write("PATCH", f"/issues/comments/{comment_id}", body=body)

    def delete_comment(self, comment_id: int) -> None:
        self._write("DELETE", f"/issues/comments/{comment_id}")

    def find_issue(self, ending: str, since: float) -> int | None:
        issues = self._list(payloads.Issue, "/issues", state="all", since=_iso(since))
        marked = [issue for issue in issues if (issue.body or "").rstrip().endswith(f"\n{ending}")]
        login = self._login().lower() if marked else None
        return min(
            (each.number for each in marked if each.user and each.user.login.lower() == login), default=None
        )

    def open_issue(self, title: str, body: str) -> int:
        return int(self._create("/issues", title=clip(title, 250), body=body)["number"])

    def acknowledge(self, comment_id: int) -> None:
        self._write("POST", f"/issues/comments/{comment_id}/reactions", content="eyes")

    def set_status(self, status: CommitStatus) -> None:
        status = replace(status, description=_fit(status.description, 140), context=_fit(status.context, 255))
        self._create(
            f"/statuses/{status.sha}",
            state=status.state,
            context=status.context,
            description=status.description,
            target_url=status.url,
        )

    def close(self) -> None:
        self._client.close()


def _iso(time: float) -> str:
    return datetime.fromtimestamp(int(time), UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def _fit(text: str, limit: int) -> str:
    """GitHub refuses a status with too long a text, or with a character of four bytes such as an emoji."""
    text = "".join(character if ord(character) <= 0xFFFF else f"U+{ord(character):X}" for character in text)
    return clip(text, limit)
