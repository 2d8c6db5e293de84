"""GitHub and GitHub Enterprise Server, with a token or as an App."""

import threading
from collections.abc import Callable, Iterable
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from typing import Any

import httpx

from dgl_bot.config.reader import FileError
from dgl_bot.config.settings import RepositorySettings, read_file
from dgl_bot.forges import payloads
from dgl_bot.forges.account import Account, Ration
from dgl_bot.forges.client import Client
from dgl_bot.forges.hosted import HostedForge
from dgl_bot.forges.payloads import read_delivery
from dgl_bot.forges.protocol import (
    QUEUE_PREFIX,
    NotFoundError,
    Permission,
    PullRequest,
    RefusedError,
    UnavailableError,
)
from dgl_bot.forges.webhooks import Webhook, is_signature

# Without `X-GitHub-Api-Version`, GitHub answers in the oldest version that it supports. A version that is
# named would end one day, and the bot with it.
_HEADERS = {"Accept": "application/vnd.github+json"}
RATIONS = [Ration(20, 20), Ration(16, 20, of_statuses=True), Ration(490, 3600, of_statuses=False)]
"""GitHub asks for one write a second where there are many, and allows 500 pieces of content an hour.
Statuses get only a share, so that a pipeline of many stages cannot hold a reply up."""
_TOKEN_SPREADS = 10
"""For so many seconds a new token may be refused, until all of GitHub's servers know it."""


def _api_url(given: str | None) -> str:
    """An Enterprise Server's bare address stands for its API."""
    url = httpx.URL(given or "https://api.github.com")
    is_bare = url.scheme == "https" and url.path == "/" and not url.host.startswith("api.")
    if url.host == "github.com":
        return "https://api.github.com"
    if url.host.endswith(".ghe.com"):
        return f"https://api.{url.host.removeprefix('api.')}"
    return str(url).rstrip("/") + ("/api/v3" if is_bare else "")


class GitHubWebhook(Webhook):
    EVENT_HEADER, DELIVERY_HEADER = "x-github-event", "x-github-delivery"
    MAX_FORM_BYTES = 4 * 2**20
    _read = staticmethod(read_delivery)

    def is_signed_with(self, secret: str) -> bool:
        return is_signature(self._headers.get("x-hub-signature-256", ""), secret, self._body)


class GitHub(HostedForge):
    limits_writes = True

    def __init__(
        self, name: str, settings: RepositorySettings, clock: Callable[[], float], account: Account
    ) -> None:
        super().__init__(Client(_api_url(settings.api_url), clock, _HEADERS, account), name, settings)
        self._page_size = {"per_page": 100}
        self._secret = settings.token
        self._app = None
        if settings.app_id and settings.private_key_file:
            self._app = _App(self._client, settings.app_id, settings.private_key_file, clock)

    def count_writes(self, writes: Iterable[tuple[float, bool]]) -> None:
        self._client.account.recount(self._repo, writes)

    def _token(self) -> str:
        if self._app:
            return self._app.installation_token(self._name)
        assert self._secret
        return self._secret.get_secret_value()

    def _login(self) -> str:
        return self._app.login() if self._app else super()._login()

    def _write(self, method: str, path: str, **body: str) -> Any:
        self._client.account.spend(self._repo, path.startswith("/statuses/"), RATIONS)
        return super()._write(method, path, **body)

    def permission(self, login: str) -> Permission:
        return self._stated_permission(login)

    def merged_pull(self, sha: str) -> PullRequest | None:
        with suppress(RefusedError):
            pulls = self._list(payloads.Pull, f"/commits/{sha}/pulls")
            return next((pull.normalised(0) for pull in pulls if pull.merged_at), None)
        return None

    def merge_queue(self) -> dict[str, str]:
        found = self._get(f"/git/matching-refs/heads/{QUEUE_PREFIX}")
        return {ref["ref"].removeprefix("refs/heads/"): ref["object"]["sha"] for ref in found}


class _App:
    def __init__(self, client: Client, app_id: str, key_file: Path, clock: Callable[[], float]) -> None:
        self._client = client
        self._app_id = app_id
        self._key = read_file(key_file).decode("utf-8-sig", "replace")
        self._clock = clock
        self._lock = threading.Lock()
        self._token = ""
        self._renew_at = self._made_at = 0.0
        try:
            self._jwt()
        except Exception:  # PyJWT and cryptography raise several kinds for a bad key
            raise FileError(f"{key_file}: expected the App's private key, as GitHub's .pem file") from None
        client.on_unauthorized = self._forget_token

    def _jwt(self) -> str:
        import jwt

        # Dated a minute back, and short of the ten minutes allowed, in case the clocks differ.
        now = int(self._clock())
        return jwt.encode({"iat": now - 60, "exp": now + 480, "iss": self._app_id}, self._key, "RS256")

    def _forget_token(self) -> None:
        if not 0 <= self._clock() - self._made_at < _TOKEN_SPREADS:
            self._renew_at = 0

    def get(self, path: str) -> Any:
        """As the App itself, and not as one of its installations."""
        return self._client.get(path, self._jwt()).json()

    def login(self) -> str:
        return f"{self.get('/app')['slug']}[bot]"

    def installation_token(self, repository: str) -> str:
        with self._lock:
            if self._clock() >= self._renew_at:
                try:
                    found = self.get(f"/repos/{repository}/installation")
                except NotFoundError:
                    raise UnavailableError(f"the App is not installed on {repository}") from None
                path = f"/app/installations/{found['id']}/access_tokens"
                granted = self._client.send("POST", path, self._jwt()).json()
                self._token, self._made_at = granted["token"], self._clock()
                self._renew_at = datetime.fromisoformat(granted["expires_at"]).timestamp() - 300
            return self._token
