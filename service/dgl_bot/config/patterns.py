"""Values that must have a shape."""

import re
from typing import Annotated
from urllib.parse import urlsplit

from pydantic import AfterValidator


def shaped(pattern: str, expected: str) -> AfterValidator:
    """Pydantic's own `pattern` would show the user a regular expression."""

    def check(given: str) -> str:
        if not re.fullmatch(pattern, given.strip(), re.ASCII):
            raise ValueError(f"expected {expected}")
        return given.strip()

    return AfterValidator(check)


def _url(given: str) -> str:
    parts = urlsplit(given.strip())
    if parts.scheme not in ("http", "https") or not parts.hostname or parts.query or parts.port == 0:
        raise ValueError("expected an address such as https://ci.example.org")
    return parts.geturl().rstrip("/")


Url = Annotated[str, AfterValidator(_url)]
