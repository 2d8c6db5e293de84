"""Checking and opening a signed delivery. Each forge's module has a subclass of `Webhook`."""

import hashlib
import hmac
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar
from urllib.parse import unquote_to_bytes

from pydantic import ValidationError
from pydantic_core import from_json

from dgl_bot.forges.protocol import Event

MAX_BODY_BYTES = 25 * 2**20


class MalformedError(Exception):
    pass


class FormTooLargeError(Exception):
    pass


@dataclass(frozen=True)
class Opened:
    key: str
    forge_id: str
    """The repository's, which outlives a rename."""
    repository: str
    event: Event


class Webhook(ABC):
    EVENT_HEADER: ClassVar[str]
    DELIVERY_HEADER: ClassVar[str]
    MAX_FORM_BYTES: ClassVar[int]
    """Decoding a form takes up to 180 times its size in memory."""

    def __init__(self, headers: Mapping[str, str], body: bytes) -> None:
        self._headers = headers
        self._body = body

    @abstractmethod
    def is_signed_with(self, secret: str) -> bool:
        """Raises `FormTooLargeError`."""

    @abstractmethod
    def _read(self, kind: str, payload: dict[str, Any]) -> tuple[str, str, Event] | None:
        """The repository's id and name, and the event. Raises pydantic's `ValidationError`."""

    @cached_property
    def _json(self) -> bytes:
        # Tools such as curl call any body a form, so the body itself decides.
        if not self._body.startswith(b"payload="):
            return self._body
        if len(self._body) > self.MAX_FORM_BYTES:
            raise FormTooLargeError(
                f"A form is at most {self.MAX_FORM_BYTES // 2**20} MiB. "
                "Set the webhook's content type to application/json."
            )
        return unquote_to_bytes(self._body.removeprefix(b"payload=").partition(b"&")[0].replace(b"+", b" "))

    def open(self) -> Opened | None:
        """None for a delivery that asks nothing of the bot. Raises `MalformedError`, `FormTooLargeError`."""
        try:
            payload = from_json(self._json)
        except ValueError as error:
            raise MalformedError(f"The body is not valid JSON: {error}.") from None
        if not isinstance(payload, dict):
            raise MalformedError("The body is JSON, but not an object.")
        if not (kind := self._headers.get(self.EVENT_HEADER)):
            raise MalformedError(f"The header {self.EVENT_HEADER} is missing.")
        try:
            found = self._read(kind, payload)
        except ValidationError as error:
            first = error.errors()[0]
            place = ".".join(map(str, first["loc"])) or "repository"
            raise MalformedError(f"The payload does not fit its event, at {place}: {first['msg']}.") from None
        if found is None:
            return None
        key = self._headers.get(self.DELIVERY_HEADER) or hashlib.sha256(self._json).hexdigest()
        return Opened(key[:200], *found)


def is_signature(given: str, secret: str, signed: bytes) -> bool:
    """Whether `given` is the HMAC-SHA256 of those bytes, with or without `sha256=` before it."""
    expected = hmac.new(secret.encode(), signed, hashlib.sha256).hexdigest()
    return hmac.compare_digest(given.removeprefix("sha256=").encode(), expected.encode())
