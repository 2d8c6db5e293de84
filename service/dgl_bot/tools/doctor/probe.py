"""The questions that only `doctor` asks of a forge, where GitHub and Gitea answer alike."""

import base64
from abc import abstractmethod
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

from dgl_bot.config.pipeline import FILE_NAME
from dgl_bot.config.settings import RepositorySettings
from dgl_bot.forges.hosted import HostedForge
from dgl_bot.forges.protocol import NotFoundError, RefusedError, UnavailableError
from dgl_bot.tools.doctor.findings import Check, Finding


@dataclass(frozen=True)
class Hook:
    url: str
    is_active: bool
    events: list[str]
    has_secret: bool | None = None
    """None where the forge does not say."""
    branch_filter: str | None = None
    last_failure: str | None = None


class Probe(HostedForge):
    EVENTS: ClassVar[Mapping[str, str]]
    """Those that the bot needs, each with its name in the forge's form."""
    NEW_TOKEN: ClassVar[str]
    NEW_HOOK: ClassVar[str]
    UNDELIVERED: ClassVar[str]

    @abstractmethod
    def rights(self, check: Check) -> Iterator[Finding]: ...

    @abstractmethod
    def _hook(self, listed: dict[str, Any]) -> Hook: ...

    def check_ranks(self, check: Check, settings: RepositorySettings) -> Iterator[Finding]:
        """For a forge that does not tell every token who may do what."""
        yield from ()

    def check_name(self, check: Check, name: str) -> Iterator[Finding]:
        """For a forge on which the name may be a stranger's."""
        yield from ()

    def hooks(self, token: str | None) -> list[Hook] | None:
        """None if the token may not see them, which takes an admin of the repository."""
        try:
            listed = self._client.pages(
                f"/repos/{self._name}/hooks", token or self._token(), **self._page_size
            )
            return [self._hook(item) for item in listed]
        except NotFoundError:
            return None
        except UnavailableError as error:
            if error.is_denial:
                return None
            raise

    def pipeline_file(self, branch: str) -> bytes | None:
        try:
            found = self._client.get(
                f"/repos/{self._name}/contents/{FILE_NAME}", self._token(), ref=branch
            ).json()
        except NotFoundError:
            return None
        return base64.b64decode(found.get("content") or "") if isinstance(found, dict) else None

    def _has_rights(self, check: Check) -> Finding:
        return check.ok(f"`{self._login()}` can comment and set commit statuses.")

    def _is_no_writer(self, check: Check) -> Finding:
        return check.problem(
            "Its account may not write to the repository, so it cannot set commit statuses.",
            "Under the repository's Settings > Collaborators, give the account Write.",
        )

    def _is_denied(self, method: str, path: str, body: Mapping[str, Any] | None = None) -> bool:
        """A write is asked for in a form that cannot succeed: a forge looks at the token before the form."""
        try:
            self._client.send(method, path, self._token(), body)
        except RefusedError:
            return False
        except UnavailableError as error:
            if error.is_denial:
                return True
            raise
        return False
