"""HTTP to a forge: redirects, paging, conditional requests, and which failures are worth another try."""

import re
import threading
from collections import OrderedDict
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from email.utils import parsedate_to_datetime
from functools import cache
from typing import Any

import httpx

from dgl_bot.forges.account import Account
from dgl_bot.forges.protocol import NotFoundError, RefusedError, UnavailableError

_MAX_REDIRECTS = 3
_MAX_PAGES = 200
_CACHED_ANSWERS = 64
_TOO_FAST = re.compile(r"rate limit|abuse|too quickly|spammed", re.IGNORECASE)
_LOCKED = re.compile(r"\bis locked\b", re.IGNORECASE)


# Loading the certificates takes longer than all the rest of a repository's start.
_tls = cache(httpx.create_ssl_context)


def origin(url: str | httpx.URL) -> str:
    parts = httpx.URL(url)
    return f"{parts.scheme}://{parts.netloc.decode()}"


def forge_time(response: httpx.Response) -> float:
    """The forge's clock when it answered, or 0 if it did not say."""
    with suppress(KeyError, ValueError):
        return parsedate_to_datetime(response.headers["date"]).timestamp()
    return 0


class Client:
    def __init__(
        self, api_url: str, clock: Callable[[], float], headers: Mapping[str, str], account: Account
    ) -> None:
        self.api_url, self.account = api_url, account
        self.on_unauthorized: Callable[[], None] | None = None
        self._clock = clock
        self._http = httpx.Client(headers={"User-Agent": "dgl-bot", **headers}, timeout=30, verify=_tls())
        self._lock = threading.Lock()
        self._cache: OrderedDict[str, httpx.Response] = OrderedDict()

    def close(self) -> None:
        self._http.close()

    def send(
        self, method: str, path: str, token: str, body: Mapping[str, Any] | None = None
    ) -> httpx.Response:
        return self._exchange(method, httpx.URL(self.api_url + path), token, body, {})

    def get(self, path: str, token: str, **params: str | int) -> httpx.Response:
        return self._get(httpx.URL(self.api_url + path, params=params), token)

    def pages(self, path: str, token: str, **params: str | int) -> Iterator[Any]:
        """Every item of a list. The forges' links to the next page are patchy, so their totals count too.

        A full page is never taken for the last: "not modified" covers its items, and not that link.
        """
        seen, full = 0, params.get("per_page") or params.get("limit")
        for page in range(1, _MAX_PAGES + 1):
            response = self.get(path, token, **params, page=page)
            items = response.json() or []
            yield from items
            seen += len(items)
            has_more = "next" in response.links or seen < _number(response, "x-total-count")
            if not items or not (has_more or len(items) == full):
                return

    def _get(self, url: httpx.URL, token: str) -> httpx.Response:
        """Asks with the last answer's ETag, since a 304 does not count against GitHub's rate limit."""
        with self._lock:
            known = self._cache.pop(str(url), None)
        response = self._exchange(
            "GET", url, token, None, {"If-None-Match": known.headers["etag"]} if known else {}
        )
        if known and response.status_code == 304:
            known.headers["date"] = response.headers.get("date", "")
            response = known
        if "etag" in response.headers:
            with self._lock:
                self._cache[str(url)] = response
                if len(self._cache) > _CACHED_ANSWERS:
                    self._cache.popitem(last=False)
        return response

    def _exchange(
        self, method: str, url: httpx.URL, token: str, body: Mapping[str, Any] | None, headers: dict[str, str]
    ) -> httpx.Response:
        self.account.check_not_paused()
        # A renamed repository redirects. httpx would turn a POST that meets a 301 into a GET.
        for _ in range(_MAX_REDIRECTS):
            try:
                response = self._http.request(
                    method, url, json=body, headers={"Authorization": f"Bearer {token}", **headers}
                )
            except httpx.HTTPError as error:
                raise UnavailableError(f"{method} {url.path}: {type(error).__name__}: {error}") from None
            if not response.has_redirect_location:
                self._check(response)
                return response
            url = url.join(response.headers["location"])
            if origin(url) != origin(self.api_url):
                break
        raise UnavailableError(f"{self.api_url} redirects to {origin(url)}; check `api_url`")

    def _check(self, response: httpx.Response) -> None:
        status = response.status_code
        if status < 400:
            return
        message = f"{response.request.method} {response.url.path}: {status} {response.text[:300].strip()}"
        if status == 401 and self.on_unauthorized:
            self.on_unauthorized()
        if status in (404, 410):
            raise NotFoundError(message)
        asked = self._asked_wait(response)
        if status == 429 or (status in (403, 422) and (asked or _TOO_FAST.search(response.text))):
            raise UnavailableError(message, self.account.pause(asked))
        if status in (401, 408) or status >= 500 or (status == 403 and not _LOCKED.search(response.text)):
            raise UnavailableError(message, _number(response, "retry-after") or None, is_denial=status == 403)
        raise RefusedError(message)

    def _asked_wait(self, response: httpx.Response) -> float | None:
        if asked := _number(response, "retry-after"):
            return asked
        if response.headers.get("x-ratelimit-remaining") == "0":
            now = forge_time(response) or self._clock()
            return max(1, _number(response, "x-ratelimit-reset") - now + 1)
        return None


def _number(response: httpx.Response, header: str) -> int:
    text: str = response.headers.get(header, "")
    return int(text) if text.isdecimal() else 0
