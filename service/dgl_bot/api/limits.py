"""No request's body is read past a limit, and no answer is taken for another type than it states."""

import asyncio
from collections.abc import AsyncIterator
from dataclasses import dataclass
from functools import partial

import structlog
from fastapi import Request, Response
from starlette.datastructures import MutableHeaders
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from dgl_bot.api.errors import ApiError, reply_to
from dgl_bot.dispatch.source import CutShortError
from dgl_bot.messages.outages import is_outage

MAX_HEAD_BYTES = 64 * 1024
DEFAULT_BODY_BYTES = 2**20
BODY_SECONDS = 60
"""For the whole of a body that is held in memory, and for each piece of one that goes to disk."""
MAX_UNFINISHED_BYTES = 64 * 2**20
_OWN_BYTES = 2**16
"""So much of each body is not counted, so that strangers' large ones keep no usual request out."""
_CLOSE = {"Connection": "close"}
_HEADERS = {
    "x-content-type-options": "nosniff",
    "referrer-policy": "no-referrer",  # a signed link must not travel on
    "cache-control": "private, no-store",  # or Back would show it again after signing out
}
_PAGE_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
    "form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
)
# Whatever is not a page, such as a log or an artifact, gets no origin and runs nothing.
_DATA_POLICY = "default-src 'none'; sandbox; frame-ancestors 'none'"

log = structlog.get_logger()


@dataclass
class _Body:
    """One request's."""

    deadline: float
    limit: int = DEFAULT_BODY_BYTES
    size: int = 0
    is_whole: bool = False
    goes_to_disk: bool = False

    @property
    def held(self) -> int:
        """What it takes of the memory that all unfinished bodies share."""
        return 0 if self.goes_to_disk or self.is_whole else max(0, self.size - _OWN_BYTES)

    def check(self, size: int) -> None:
        if size > self.limit:
            raise ApiError(413, "too_large", f"The body is larger than {self.limit:,} bytes.")


def allow_body(request: Request, limit: int) -> None:
    """For a route that takes more than the default. Call it before reading."""
    body: _Body = request.scope["body"]
    body.limit = limit
    declared = request.headers.get("content-length", "")
    body.check(int(declared) if declared.isdecimal() else 0)


def stream_to_disk(request: Request, limit: int) -> AsyncIterator[bytes]:
    """For a caller who has shown a token. The body may take long, as long as it keeps coming."""
    allow_body(request, limit)
    request.scope["body"].goes_to_disk = True
    return request.stream()


def _head_size(scope: Scope) -> int:
    """The HTTP server refuses only a head that is still unfinished at the limit."""
    headers = sum(len(name) + len(value) for name, value in scope["headers"])
    return len(scope["path"]) + len(scope["query_string"]) + headers


def _long_head() -> Response:
    message = f"The address and the headers are larger than {MAX_HEAD_BYTES:,} bytes."
    return reply_to(ApiError(400, "too_large", message))


def _add_missing(headers: MutableHeaders) -> None:
    is_page = headers.get("content-type", "").startswith("text/html")
    headers.setdefault("content-security-policy", _PAGE_POLICY if is_page else _DATA_POLICY)
    for name, value in _HEADERS.items():
        headers.setdefault(name, value)


class Guards:
    def __init__(self, app: ASGIApp) -> None:
        self._app = app
        self._held = 0

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        body = scope["body"] = _Body(asyncio.get_running_loop().time() + BODY_SECONDS)
        has_begun = False

        async def with_headers(message: Message) -> None:
            nonlocal has_begun
            if message["type"] == "http.response.start":
                has_begun = True
                message.setdefault("headers", [])
                _add_missing(MutableHeaders(scope=message))
            await send(message)

        app = self._app if _head_size(scope) <= MAX_HEAD_BYTES else _long_head()
        try:
            await app(scope, partial(self._receive, body, receive), with_headers)
        except Exception as error:
            # Starlette wraps what it has a handler for, once it is too late for one.
            cause = error.__cause__ if isinstance(error, RuntimeError) and error.__cause__ else error
            if not has_begun or not (isinstance(cause, CutShortError) or is_outage(cause)):
                raise
            log.warning("an answer was cut short", error=str(cause))
        finally:
            self._held -= body.held

    async def _receive(self, body: _Body, receive: Receive) -> Message:
        if body.is_whole:
            return await receive()
        if body.goes_to_disk:
            body.deadline = asyncio.get_running_loop().time() + BODY_SECONDS
        try:
            async with asyncio.timeout_at(body.deadline):
                message = await receive()
        except TimeoutError:
            raise ApiError(
                408, "too_slow", f"The body did not come within {BODY_SECONDS} seconds.", _CLOSE
            ) from None
        self._held -= body.held
        body.size, body.is_whole = body.size + len(message.get("body", b"")), not message.get("more_body")
        self._held += body.held
        body.check(body.size)
        if body.held and self._held > MAX_UNFINISHED_BYTES:
            raise ApiError(
                503, "busy", "Too many large bodies are unfinished. Try again in a moment.", _CLOSE
            )
        return message
