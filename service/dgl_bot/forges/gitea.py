"""Gitea."""

from collections.abc import Callable
from contextlib import suppress

from dgl_bot.config.settings import RepositorySettings
from dgl_bot.forges import payloads
from dgl_bot.forges.account import Account
from dgl_bot.forges.client import Client
from dgl_bot.forges.hosted import HostedForge
from dgl_bot.forges.payloads import read_delivery
from dgl_bot.forges.protocol import Permission, PullRequest, RefusedError, UnavailableError
from dgl_bot.forges.webhooks import Webhook, is_signature


class GiteaWebhook(Webhook):
    EVENT_HEADER, DELIVERY_HEADER = "x-gitea-event", "x-gitea-delivery"
    # Gitea signs the JSON inside a form, so a stranger's form is decoded too.
    MAX_FORM_BYTES = 2**20
    _read = staticmethod(read_delivery)

    def is_signed_with(self, secret: str) -> bool:
        given = self._headers.get("x-gitea-signature", self._headers.get("x-hub-signature-256", ""))
        return is_signature(given, secret, self._json)


class Gitea(HostedForge):
    def __init__(
        self, name: str, settings: RepositorySettings, clock: Callable[[], float], account: Account
    ) -> None:
        assert settings.api_url
        assert settings.token
        api_url = settings.api_url.removesuffix("/api/v1") + "/api/v1"
        super().__init__(Client(api_url, clock, {}, account), name, settings)
        self._secret = settings.token
        self._page_size = {"limit": 50}

    def _token(self) -> str:
        return self._secret.get_secret_value()

    def permission(self, login: str) -> Permission:
        if login.lower() == self.repository().name.partition("/")[0].lower():
            return "admin"
        try:
            stated = self._stated_permission(login)
        except UnavailableError as error:
            # Only an admin of the repository may ask about others.
            if not error.is_denial:
                raise
            stated = "none"
        return "write" if stated == "none" and self._is_listed_writer(login) else stated

    def merged_pull(self, sha: str) -> PullRequest | None:
        with suppress(RefusedError):
            return payloads.Pull.model_validate(self._get(f"/commits/{sha}/pull")).normalised(0)
        return None

    def _is_listed_writer(self, login: str) -> bool:
        """Gitea states `read` for a team member who can push, but lists them among the assignees.

        That list also holds the members of teams that can only read, so it counts only where all teams write.
        """
        if login.lower() not in (user["login"].lower() for user in self._get("/assignees")):
            return False
        try:
            teams = self._get("/teams")
        except RefusedError:
            return True  # a user's repository has no teams
        rights = ((team.get("units_map") or {}).get("repo.code") for team in teams)
        return all(right in ("write", "admin", "owner") for right in rights)
