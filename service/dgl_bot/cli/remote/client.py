"""Calling a running service's REST API, for the command line."""

import math
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import httpx
from httpx_sse import EventSource

Json = dict[str, Any]

_PAGE_SIZE = 1000
_PATIENCE = 300
"""Seconds for which a stream that was working is tried again: enough for the service to restart."""
_PAUSE = 1
_PUSH_SHOWS = 15
"""Within so many seconds, a forge shows a pull request's new head."""
_TIMEOUT = httpx.Timeout(60, connect=10)
_PLANNING = httpx.Timeout(30 * 60, connect=10)
"""Starting a build may have to clone its repository first."""


class ServiceError(Exception):
    """The service refused, or could not be reached. The message is for people."""


class _AwayError(ServiceError):
    """The same call may work later."""


class _NotYetError(ServiceError):
    """The forge may not yet show a push."""


class Client:
    def __init__(self, url: str, token: str | None = None, key: str | None = None) -> None:
        """`key` is that of a signed link."""
        self.url = url.strip().rstrip("/")
        try:
            address = httpx.URL(self.url)
        except httpx.InvalidURL:
            address = httpx.URL()
        if address.scheme not in ("http", "https") or not address.host:
            raise ServiceError(f"{url!r} is not an address such as https://ci.example.org.")
        if token and not (token.isascii() and token.isprintable()):
            raise ServiceError("The token has unusual characters; copy it again.")
        self.key = key
        self.deadline = math.inf
        """By the monotonic clock. Nothing waits past it."""
        self._heard_at: float | None = None
        """When a stream was last open. From then on, reading waits for a service that is away."""
        headers = {"Authorization": f"Bearer {token}"} if token else {}
        self._http = httpx.Client(base_url=f"{self.url}/api/v1", headers=headers, timeout=_TIMEOUT)

    def close(self) -> None:
        self._http.close()

    def get(self, path: str, **params: object) -> Json:
        while True:
            with self._patiently(), self._call("GET", path, params) as response:
                return self._json(response)

    def post(self, path: str, **body: object) -> Json:
        give_up_at = time.monotonic() + _PUSH_SHOWS
        while True:
            try:
                with self._call("POST", path, {}, json=_given(body), timeout=_PLANNING) as response:
                    return self._json(response)
            except _NotYetError:
                if not body.get("sha") or time.monotonic() > give_up_at:
                    raise
                time.sleep(_PAUSE / 2)

    def items(self, path: str, most: int | None = None, **params: object) -> list[Json]:
        """A list's items, over as many pages as that takes."""
        found: list[Json] = []
        cursor = None
        while True:
            limit = min(_PAGE_SIZE, most - len(found)) if most else _PAGE_SIZE
            page = self.get(path, **params, cursor=cursor, limit=limit)
            found += page["items"]
            if not (cursor := page["next"]) or len(found) == most:
                return found

    def download(self, path: str, **params: object) -> Iterator[bytes]:
        with self._call("GET", path, params) as response:
            yield from response.iter_bytes()

    def events(self, path: str, follow: bool = True, last_id: str = "", **params: object) -> Iterator[Json]:
        """The data of each event from `last_id` to `end`, each once. Without `follow`, only those so far."""
        params |= {} if follow else {"wait": 0}
        while True:
            if (left := self.deadline - time.monotonic()) < 0:
                raise ServiceError("The build has not ended within the --timeout. It goes on.")
            params |= {"wait": min(math.ceil(left), _PATIENCE)} if follow and left < math.inf else {}
            with self._patiently():
                with self._call("GET", path, params, headers={"Last-Event-ID": last_id}) as response:
                    try:
                        for event in EventSource(response).iter_sse():
                            self._heard_at = time.monotonic()
                            if event.event == "end":
                                return
                            if event.data:
                                last_id = event.id
                                yield event.json()
                    finally:
                        self._heard_at = time.monotonic()
                if not follow:
                    return
                time.sleep(_PAUSE)

    @contextmanager
    def _patiently(self) -> Iterator[None]:
        """Swallows a failure that is worth another try."""
        try:
            yield
        except _AwayError:
            if self._heard_at is None or time.monotonic() > min(self._heard_at + _PATIENCE, self.deadline):
                raise
            time.sleep(_PAUSE)

    @contextmanager
    def _call(self, method: str, path: str, params: Json, **options: Any) -> Iterator[httpx.Response]:
        try:
            with self._http.stream(
                method, path, params=_given({**params, "key": self.key}), **options
            ) as response:
                if not response.is_success:
                    raise self._refusal(response)
                yield response
        except httpx.HTTPError as error:
            cause = str(error) or type(error).__name__
            raise _AwayError(
                f"No answer from {self.url}: {cause}. Is it running? --url names another."
            ) from None

    def _json(self, response: httpx.Response) -> Json:
        response.read()
        with suppress(ValueError):
            if isinstance(found := response.json(), dict):
                return found
        raise ServiceError(
            f"{self.url} answers {response.status_code}, but not as dgl-bot does; check --url."
        )

    def _refusal(self, response: httpx.Response) -> ServiceError:
        if response.has_redirect_location:
            return ServiceError(f"{self.url} redirects to {response.headers['location']}; check --url.")
        try:
            problem = self._json(response)["error"]
            code, message = problem["code"], problem["message"]
        except (ServiceError, KeyError, TypeError):
            code, message = (
                "",
                f"{self.url} answers {response.status_code} {response.reason_phrase}; check --url.",
            )
        if code == "no_token":
            message = (
                "This needs a token, in DGL_BOT_TOKEN or --token-file. `dgl-bot token create` makes one."
            )
        if response.status_code == 409 and "retry-after" in response.headers:
            return _NotYetError(message)
        return (_AwayError if response.is_server_error else ServiceError)(message)


def _given(values: Json) -> Json:
    return {name: value for name, value in values.items() if value is not None}
