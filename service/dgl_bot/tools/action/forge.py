"""The forge, as a workflow's own token may use it."""

import time
from collections.abc import Iterator
from typing import IO, Any

import httpx

from dgl_bot.config.settings import RepositorySettings
from dgl_bot.forges.account import Account
from dgl_bot.forges.github import GitHub
from dgl_bot.forges.protocol import RefusedError, UnavailableError
from dgl_bot.messages.outbox import ending_of
from dgl_bot.tools.action.workflow import ActionError, Workflow, digest

_WORKFLOWS_OWN = "github-actions[bot]"


class Forge(GitHub):
    def __init__(self, workflow: Workflow) -> None:
        if not workflow.token:
            raise ActionError("The input `token` is empty.")
        keys = {"forge": "github", "api_url": workflow.api, "token": workflow.token}
        super().__init__(
            workflow.repository, RepositorySettings.model_validate(keys), time.time, Account(time.time)
        )

    def _login(self) -> str:
        try:
            return super()._login()
        except UnavailableError as error:
            if not error.is_denial:
                raise
            return _WORKFLOWS_OWN  # That token belongs to no user, and may not ask.

    def keep_comment(self, number: int, workflow: str, artifact: str, body: str) -> None:
        """Each job of a workflow has one comment on a pull request."""
        ending = ending_of(digest(workflow, artifact))
        if earlier := self.find_comments(number, ending):
            self.edit_comment(earlier[0], f"{body}\n\n{ending}")
        else:
            self.post_comment(number, f"{body}\n\n{ending}")

    def artifacts(self, run_id: int) -> Iterator[dict[str, Any]]:
        listing = self._client.get(
            self._own(f"/actions/runs/{run_id}/artifacts"), self._token(), per_page=100
        )
        yield from (each for each in listing.json()["artifacts"] if not each["expired"])

    def download(self, artifact_id: int, file: IO[bytes], limit: int) -> None:
        """The answer leads to another host, to which httpx does not send the token."""
        url = self._client.api_url + self._own(f"/actions/artifacts/{artifact_id}/zip")
        headers = {"Authorization": f"Bearer {self._token()}", "User-Agent": "dgl-bot"}
        try:
            with httpx.stream("GET", url, headers=headers, follow_redirects=True, timeout=60) as answer:
                if answer.is_error:
                    raise RefusedError(f"The artifact cannot be downloaded: {answer.status_code}.")
                for piece in answer.iter_bytes():
                    file.write(piece)
                    if file.tell() > limit:
                        raise ActionError(f"An artifact is at most {limit // 2**20} MiB.")
        except httpx.HTTPError as error:
            raise UnavailableError(f"The artifact cannot be downloaded: {type(error).__name__}.") from None
